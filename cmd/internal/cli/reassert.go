package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/resize"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/render"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

type reassertFlags struct {
	nodeFlags
	selection selectionFlags
	output    outputFlags
	timeout   time.Duration
	yes       bool
}

func (a *app) reassertCommand() *cobra.Command {
	var f reassertFlags
	cmd := &cobra.Command{
		Use:   "reassert " + targetsUse,
		Short: "Repair the cgroups of pods, with no restart",
		Long: `Have the allocated values written to the cgroups of pods again, and check that it worked.
Without --yes this is a dry run. The exit status is 1 while a fault remains.

As "kubectl actuary", or with --remote, it makes a small resize and takes it back, with your own right to patch
pods/resize. That mends a KernelMismatch, a RuntimeMismatch and a PodCgroupMismatch. It refuses where it would restart
or kill a container, fight a known writer, or not help.

With root on a node, it has the runtime apply its own record again, which mends a KernelMismatch.

` + kindsHelp,
		Example: `  kubectl actuary reassert deploy/web -n shop
  kubectl actuary reassert web-0 -n shop --yes
  sudo actuary reassert shop/web-0 --yes`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.asksCluster() {
				return a.reassertByResize(cmd.Context(), &f)
			}
			return a.reassertByRuntime(cmd.Context(), &f)
		},
	}
	f.register(a, cmd)
	f.selection.registerForWriting(a, cmd)
	f.output.register(cmd)
	cmd.Flags().BoolVar(&f.yes, "yes", false, "make the repairs")
	cmd.Flags().DurationVar(&f.timeout, "timeout", defaultWaitTimeout, "how long to wait for each small resize")
	return cmd
}

func (a *app) reassertByRuntime(ctx context.Context, f *reassertFlags) error {
	filter, err := a.filter(&f.selection)
	if err != nil {
		return err
	}
	repairs, last, err := agent.Reassert(ctx, a.thisNode(&f.nodeFlags), filter.Keeps, !f.yes)
	if err != nil {
		return err
	}
	if err := errNoMatch(last, filter); err != nil && len(last.Pods) == 0 {
		return err
	}
	a.warnUnreadable(last)
	a.warnIfNoNode(last)
	var status error
	switch {
	case slices.ContainsFunc(repairs, func(repair report.Repair) bool { return repair.Outcome != report.Repaired }):
		status = exitDrift
	case last.State == actuals.Unknown:
		status = exitUnknown
	}
	if !f.output.isForPeople() {
		return cmp.Or(printList(a.stdout, &f.output, repairs, namesOf(repairs, func(repair report.Repair) string { return "pod/" + repair.Pod })), status)
	}
	page := a.page(&f.output)
	page.Repairs(repairs, last)
	return cmp.Or(page.Err(), status)
}

func (a *app) reassertByResize(ctx context.Context, f *reassertFlags) error {
	if f.selection.isEmpty() && f.node.Name == "" {
		return errNoTarget
	}
	if f.timeout <= 0 {
		return errNoTimeout
	}
	node := f.node.Name
	if len(f.selection.args) > 0 {
		// A pod's name says where it is.
		node = ""
	}
	selected, err := a.selectedOn(ctx, f.selection, node)
	if err != nil {
		return err
	}
	plan, err := resize.PlanRepairs(ctx, selected)
	if err != nil {
		return err
	}
	page := a.pageBeside(&f.output)
	progress := render.NewProgress(a.stderr, terminalOf(a.stderr))
	resizer := &resize.Resizer{Cluster: selected.Cluster, Timeout: f.timeout, Progress: progress.Say}
	hasFailed := false
	for _, repair := range plan.Repairs {
		switch {
		case !f.yes || repair.Outcome != report.Planned:
		case hasFailed:
			repair.Message = "it was not tried, as the repair of another pod has failed"
		default:
			page.RepairAhead(repair, a.connectionFlags())
			resizer.Reassert(ctx, repair)
			progress.Clear()
			hasFailed = repair.Outcome == report.Failed
		}
		page.Repair(repair.Repair)
	}
	status := concludeRepairs(page, plan)
	if f.output.isForPeople() {
		return cmp.Or(page.Err(), status)
	}
	return cmp.Or(printList(a.stdout, &f.output, plan.Repairs, namesOf(plan.Repairs, func(repair *resize.Repair) string { return "pod/" + repair.Pod })), status)
}

// concludeRepairs names the pods that lack their size for another reason than a wrong value, and returns how the command ends.
func concludeRepairs(page *render.Page, plan resize.RepairPlan) error {
	unproved := slices.DeleteFunc(slices.Clone(plan.Others), func(pod verdict.PodResult) bool { return pod.Answer == verdict.Enforced })
	switch {
	case len(unproved) > 0:
		page.Say(fmt.Sprintf("Not known to be enforced, and with no wrong value that a resize could mend: %s.", units.Count(len(unproved), "pod")))
		page.Pods(verdict.ResultOf(unproved), render.Listed)
	case len(plan.Repairs) == 0:
		page.Say("Found nothing to repair in " + units.Count(len(plan.Others), "pod") + ".")
	}
	isLeft := func(repair *resize.Repair) bool { return repair.Outcome != report.Repaired }
	lacksSize := func(pod verdict.PodResult) bool { return pod.Answer != verdict.CannotTell }
	switch {
	case slices.ContainsFunc(plan.Repairs, isLeft), slices.ContainsFunc(unproved, lacksSize):
		return exitDrift
	case len(unproved) > 0:
		return exitUnknown
	default:
		return nil
	}
}
