package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/plugin/top"
)

// topInterval is the time between two pictures of top --watch. Each asks the agents on all the pods' nodes.
const topInterval = 5 * time.Second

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

CPU and MEMORY are the request and the limit that the kernel enforces. IN USE is the memory that the kernel cannot drop,
with a bar for its part of the limit. THROTTLED is the part of its CPU periods in which the container ran out of quota,
since it started. OOM counts its OOM kills. NOTE has a fault, and what the workload's template has instead.

Without the Role actuary-diagnose it shows the sizes that kubelet reports, and no usage.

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
	cmd.Flags().BoolVarP(&f.watch, "watch", "w", false, "show it anew every 5 seconds")
	cmd.MarkFlagsMutuallyExclusive("watch", "snapshot")
	cmd.MarkFlagsMutuallyExclusive("watch", "demo")
	return cmd
}

func (a *app) top(ctx context.Context, f *topFlags) error {
	read, err := a.topReader(ctx, f)
	if err != nil {
		return err
	}
	for {
		table, askErr, err := read()
		if f.watch && ctx.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how following ends.
		}
		if err != nil {
			return err
		}
		if err := a.printTop(f, table); err != nil {
			return err
		}
		a.warnNotAsked(askErr)
		if len(table.Containers) == 0 {
			a.warn("found no container")
		}
		if !f.watch || !sleep(ctx, topInterval) {
			return nil
		}
	}
}

// topReader returns how to read the containers. That also says why some agents were not asked.
func (a *app) topReader(ctx context.Context, f *topFlags) (func() (table top.Top, askErr, err error), error) {
	if f.source.asksCluster() {
		selected, err := a.selectedOn(ctx, f.selection, f.source.node.Name)
		return func() (top.Top, error, error) { return top.Of(ctx, selected) }, err
	}
	filter, err := a.filter(&f.selection)
	return func() (top.Top, error, error) {
		node, err := a.check(ctx, &f.source)
		if err != nil {
			return top.Top{}, nil, err
		}
		a.warnUnreadable(node)
		return top.OfReport(node, filter), nil, nil
	}, err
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
