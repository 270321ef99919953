package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/resize"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

var errNoTimeout = errors.New("--timeout must be above zero")

type resizeFlags struct {
	selection selectionFlags
	request   resize.Request
	output    outputFlags
	timeout   time.Duration
	dryRun    dryRunFlag
}

func (a *app) resizeCommand() *cobra.Command {
	var f resizeFlags
	cmd := &cobra.Command{
		Use:   "resize " + targetsUse,
		Short: "Resize pods in place: predict it, apply it, and prove it in the kernel",
		Long: `Change the requests and limits of running pods, with your own right to patch pods/resize.

It first says what the API server will store, and what that will do to each pod. It changes nothing if a resize would
fail, could kill a container, or would take a pod down while its workload cannot spare one. Otherwise it resizes one pod
at a time, waits until the kernel enforces the new size, and stops at the first that it cannot prove. It does not change
a workload's template.

The exit status is 0 if every pod is proved to have the size, 1 for a refusal or a failure, and 2 for an error or if
there is no verdict. Only where nothing can ask the kernel does it go by kubelet's word, and it then says so.

` + kindsHelp,
		Example: `  kubectl actuary resize deploy/web --limits memory=512Mi --dry-run
  kubectl actuary resize deploy/web -c app --requests cpu=200m --limits cpu=1,memory=512Mi
  kubectl actuary resize sts/db --to-template --or-evict`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.resize(cmd.Context(), &f) },
	}
	f.selection.registerForWriting(a, cmd)
	f.output.register(cmd)
	flags := cmd.Flags()
	flags.Var(valuesFlag{values: &f.request.Size.Requests, takesZero: true}, "requests", "the new requests, such as cpu=100m,memory=256Mi")
	flags.Var(valuesFlag{values: &f.request.Size.Limits}, "limits", "the new limits, such as cpu=1,memory=512Mi")
	flags.StringVarP(&f.request.Containers, "containers", "c", "*", "the containers to resize, as a name or a pattern; * is all but init containers and sidecars")
	flags.BoolVar(&f.request.IsPodLevel, "pod-level", false, "resize the pod's own spec.resources, and not its containers")
	flags.BoolVar(&f.request.ToTemplate, "to-template", false, "give each pod the sizes in its workload's template")
	flags.BoolVar(&f.request.OrEvict, "or-evict", false, "evict a pod that cannot be resized, where its replacement is known to get the wanted size")
	flags.VarPF(&f.dryRun, "dry-run", "", "only predict; with client, send no dry run to the API server either").NoOptDefVal = string(serverDryRun)
	flags.BoolVar(&f.request.Force, "force", false, "overrule the refusals that allow it; never one for a kill, or for the workload's availability")
	flags.BoolVar(&f.request.IgnoreNotFound, "ignore-not-found", false, "skip a pod that has gone")
	flags.DurationVar(&f.timeout, "timeout", defaultWaitTimeout, "how long to wait for each pod")
	for _, name := range []string{"requests", "limits", "containers", "pod-level"} {
		cmd.MarkFlagsMutuallyExclusive("to-template", name)
	}
	cmd.MarkFlagsMutuallyExclusive("pod-level", "containers")
	return cmd
}

// dryRunFlag has kubectl's values. It is empty for a real run.
type dryRunFlag string

const (
	serverDryRun dryRunFlag = "server"
	clientDryRun dryRunFlag = "client"
)

func (*dryRunFlag) String() string { return "" }
func (*dryRunFlag) Type() string   { return "strategy" }

func (f *dryRunFlag) Set(text string) error {
	value, isKnown := map[string]dryRunFlag{"server": serverDryRun, "true": serverDryRun, "client": clientDryRun, "none": "", "false": ""}[text]
	if !isKnown {
		return errors.New("use server, client or none")
	}
	*f = value
	return nil
}

func (f *resizeFlags) validate() error {
	_, patternErr := path.Match(f.request.Containers, "")
	switch {
	case f.selection.isEmpty():
		return errNoTarget
	case !f.request.ToTemplate && f.request.Size == actuals.Resources{}:
		return errors.New("give the new size with --requests and --limits, or pass --to-template")
	case patternErr != nil:
		return fmt.Errorf("--containers: %w", patternErr)
	case f.timeout <= 0:
		return errNoTimeout
	default:
		return nil
	}
}

func (a *app) resize(ctx context.Context, f *resizeFlags) error {
	if err := f.validate(); err != nil {
		return err
	}
	selected, err := a.selected(ctx, &f.selection)
	if err != nil {
		return err
	}
	plan, err := f.plan(ctx, selected)
	if err != nil {
		return err
	}
	page := a.pageBeside(&f.output)
	page.Plan(plan, f.request.Force)
	status := a.carryOut(ctx, f, selected.Cluster, plan, page)
	if f.output.isForPeople() {
		return cmp.Or(page.Err(), status)
	}
	return cmp.Or(printData(a.stdout, &f.output, plan, namesOf(plan.Pods, func(step *resize.Step) string { return "pod/" + step.Name })), status)
}

func (f *resizeFlags) plan(ctx context.Context, selected *cluster.Selected) (*resize.Plan, error) {
	f.request.IsClientDryRun = f.dryRun == clientDryRun
	if !f.request.IgnoreNotFound {
		return resize.PlanFor(ctx, selected, f.request)
	}
	empty := &resize.Plan{Pods: []*resize.Step{}}
	if isAnyLeft, err := selected.DropMissingPods(ctx); !isAnyLeft {
		return empty, err
	}
	plan, err := resize.PlanFor(ctx, selected, f.request)
	if errors.Is(err, resize.ErrNoPods) {
		return empty, nil
	}
	return plan, err
}

// pageBeside returns the page of a command that tells people what it does. That is standard error when standard output is for a program.
func (a *app) pageBeside(output *outputFlags) *render.Page {
	if output.isForPeople() {
		return a.page(output)
	}
	return render.NewPage(a.stderr, terminalOf(a.stderr))
}

// carryOut applies a plan unless something speaks against that, and returns how the command ends.
func (a *app) carryOut(ctx context.Context, f *resizeFlags, connection *cluster.Cluster, plan *resize.Plan, page *render.Page) error {
	switch {
	case plan.MissingRight() != nil:
		return plan.MissingRight()
	case len(plan.Pods) == 0:
		page.Say("Nothing was changed, as none of the pods is left.")
		return nil
	case len(plan.Refused(f.request.Force)) > 0:
		page.Refused(plan, f.request.Force)
		return exitDrift
	case f.dryRun != "":
		page.Say("Nothing was changed, as this is a dry run.")
		return nil
	}
	page.UndoAhead(plan, a.connectionFlags())
	progress := render.NewProgress(a.stderr, terminalOf(a.stderr))
	resizer := &resize.Resizer{Cluster: connection, Timeout: f.timeout, Progress: progress.Say}
	resizer.Apply(ctx, plan, func(step *resize.Step) {
		progress.Clear()
		page.Resized(step, slices.Index(plan.Pods, step)+1, len(plan.Pods))
	})
	if !slices.ContainsFunc(plan.Pods, func(step *resize.Step) bool { return !step.Result.IsProved() }) {
		return nil
	}
	page.Stopped(plan, a.connectionFlags())
	if slices.ContainsFunc(plan.Pods, func(step *resize.Step) bool { return step.Result == resize.Failed }) {
		return exitDrift
	}
	return exitUnknown
}
