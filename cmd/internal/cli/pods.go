package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

type podsFlags struct {
	selection            selectionFlags
	output               outputFlags
	all, exitCode, watch bool
}

func (a *app) podsCommand() *cobra.Command {
	var f podsFlags
	cmd := &cobra.Command{
		Use:   "pods [TYPE/NAME...]",
		Short: "List the pods whose spec the kernel does not enforce",
		Long: `List the pods that differ from their spec, or that could not be checked, worst first.

It needs only the right to read those pods. If you may also get Nodes, it knows how severe each finding is.
A node with no agent is read through its kubelet, if you may get nodes/proxy.
-o wide adds each container's requests and limits.

` + kindsHelp,
		Example: `  kubectl actuary pods -n shop
  kubectl actuary pods deploy/web --all
  kubectl actuary pods -A -l team=checkout -o json`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.pods(cmd.Context(), &f) },
	}
	f.selection.register(a, cmd)
	f.output.registerList(cmd)
	cmd.Flags().BoolVarP(&f.watch, "watch", "w", false, "go on to print each pod whose state changes")
	cmd.Flags().BoolVar(&f.all, "all", false, "also list the pods that do not differ")
	registerExitCode(cmd, &f.exitCode)
	return cmd
}

func registerExitCode(cmd *cobra.Command, exitCode *bool) {
	cmd.Flags().BoolVar(exitCode, "exit-code", false, "exit with 1 if any state is Drift; otherwise with 2 if any is Unknown, or if nothing is found")
}

func (a *app) pods(ctx context.Context, f *podsFlags) error {
	a.asking.showsProgress = true
	selected, err := a.selected(ctx, &f.selection)
	if err != nil {
		return err
	}
	sizes := query.Sizes(f.output.format == wideFormat)
	if f.watch {
		return a.followPods(ctx, f, selected, sizes)
	}
	result, err := query.List(ctx, selected, sizes)
	if err != nil {
		return err
	}
	if len(result.Pods) == 0 {
		a.warn("found no pod for " + selected.String())
	}
	if err := a.printPods(f, result); err != nil || !f.exitCode {
		return err
	}
	return exitFor(result.State)
}

func (a *app) printPods(f *podsFlags, result verdict.Result) error {
	if f.output.isForPeople() {
		page := a.page(&f.output)
		page.Pods(result, render.Detail(f.all))
		return page.Err()
	}
	if !f.all {
		result.Pods = slices.DeleteFunc(result.Pods, func(pod verdict.PodResult) bool { return !pod.Differs() })
	}
	if f.watch {
		return printNext(a.stdout, &f.output, result, podNames(result.Pods))
	}
	return printData(a.stdout, &f.output, result, podNames(result.Pods))
}

// followPods prints each later change, also to OK: that is what a watcher waits for.
func (a *app) followPods(ctx context.Context, f *podsFlags, selected query.Cluster, sizes query.Sizes) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var printErr error
	show := func(result verdict.Result) {
		if printErr = a.printPods(f, result); printErr != nil {
			cancel()
		}
		a.noteKubelet()
		f.all = true
		f.output.noHeaders = true
	}
	err := query.Follow(ctx, selected, sizes, show, func(pod verdict.PodResult) { show(verdict.ResultOf([]verdict.PodResult{pod})) })
	return cmp.Or(printErr, err)
}
