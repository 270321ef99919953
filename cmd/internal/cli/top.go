package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/plugin/top"
)

type topFlags struct {
	source    sourceFlags
	selection selectionFlags
	output    outputFlags
	watch     bool
}

func (a *app) topCommand() *cobra.Command {
	var f topFlags
	cmd := &cobra.Command{
		Use:   "top [TYPE/NAME...]",
		Short: "Show what each container has in the kernel, and how it fares",
		Long: `Show the containers of a namespace, a workload or a node, worst first.

CPU and MEMORY are the request and the limit that the kernel enforces, each followed by what is in use. For memory that
is what the kernel cannot drop, with a bar for its part of the limit. THROTTLED is the part of the last few seconds'
periods in which the container ran out of quota. WAITING is the part of that time in which it had work to do and none
of it ran. OOM counts its OOM kills. NOTE has a fault, and what the workload's template has instead.

It reads each node twice, 3 seconds apart through an agent and 21 through kubelet. If you may ask neither, it shows the
sizes that kubelet reports, and the usage that the metrics API has.

` + kindsHelp,
		Example: `  kubectl actuary top -n shop
  kubectl actuary top deploy/web -w
  kubectl actuary top node/node-1
  actuary top --demo`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.top(cmd.Context(), &f) },
	}
	f.source.register(a, cmd)
	f.selection.register(a, cmd)
	f.output.registerList(cmd)
	cmd.Flags().BoolVarP(&f.watch, "watch", "w", false, "show it anew every 5 seconds, or through kubelet every 15")
	cmd.MarkFlagsMutuallyExclusive("watch", "snapshot")
	cmd.MarkFlagsMutuallyExclusive("watch", "demo")
	return cmd
}

func (a *app) top(ctx context.Context, f *topFlags) error {
	show := func(frame top.Frame) error { return a.showFrame(f, frame) }
	if !f.source.asksCluster() {
		return a.topOnNode(ctx, f, show)
	}
	a.asking.showsProgress = true
	selected, err := a.selectedOn(ctx, f.selection, f.source.node.Name)
	if err != nil {
		return err
	}
	if f.watch {
		return top.Follow(ctx, selected, show)
	}
	frame, err := top.Of(ctx, selected)
	if err != nil {
		return err
	}
	return show(frame)
}

func (a *app) topOnNode(ctx context.Context, f *topFlags, show func(top.Frame) error) error {
	const interval = 5 * time.Second
	filter, err := a.filter(&f.selection)
	if err != nil {
		return err
	}
	var meter evidence.CPUMeter
	err = wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		node, err := a.measure(ctx, &f.source, &meter)
		if err != nil {
			return false, err
		}
		a.warnUnreadable(node)
		frame := top.Frame{Top: top.OfReport(node, filter)}
		if err := errNoMatch(node, filter); err != nil && !f.watch && len(query.FromReport(node, filter).Pods) == 0 {
			return false, err
		}
		return !f.watch, show(frame)
	})
	if f.watch && ctx.Err() != nil {
		return nil //nolint:nilerr // An interrupt is how following ends.
	}
	return err
}

func (a *app) showFrame(f *topFlags, frame top.Frame) error {
	if err := a.printTop(f, frame.Top); err != nil {
		return err
	}
	a.warnNotAsked(frame.AskErr)
	if len(frame.Containers) == 0 {
		a.warn("found no container")
	}
	if frame.IsTooWide {
		a.warn(fmt.Sprintf("the figures for the CPU take two readings, so for more than %d nodes they come only with --watch", evidence.MostMeasuredNodes))
	}
	a.noteKubelet()
	return nil
}

func (a *app) printTop(f *topFlags, table top.Top) error {
	names := namesOf(table.Containers, func(usage top.Usage) string { return "pod/" + usage.Pod })
	switch {
	case f.output.isForPeople():
		page := a.page(&f.output)
		if f.watch {
			page.Clear()
		}
		page.Top(table)
		return page.Err()
	case f.watch:
		return printNext(a.stdout, &f.output, table, names)
	default:
		return printData(a.stdout, &f.output, table, names)
	}
}
