package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/cmd/internal/render"
	"github.com/kube-actuary/actuary/cmd/internal/workload"
)

type podsFlags struct {
	selection     selectionFlags
	output        format
	all, exitCode bool
}

func (a *app) podsCommand() *cobra.Command {
	var f podsFlags
	cmd := &cobra.Command{
		Use:   "pods [TYPE/NAME]",
		Short: "List the pods whose spec the kernel does not enforce",
		Long: `List the pods that differ from their spec, or that could not be checked, worst first.

It needs only the right to read those pods. If you may also get Nodes, it knows how severe each finding is,
and notices an agent that has gone silent.

` + kindsHelp,
		Example: `  kubectl actuary pods -n shop
  kubectl actuary pods deploy/web --all
  kubectl actuary pods -A -l team=checkout -o json`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.pods(cmd.Context(), &f) },
	}
	f.selection.register(cmd)
	f.output.register(cmd)
	cmd.Flags().BoolVar(&f.all, "all", false, "also list the pods that do not differ")
	registerExitCode(cmd, &f.exitCode)
	return cmd
}

func registerExitCode(cmd *cobra.Command, exitCode *bool) {
	cmd.Flags().BoolVar(exitCode, "exit-code", false, "exit with 1 if any state is Drift; otherwise with 2 if any is Unknown, or if nothing is found")
}

func (a *app) pods(ctx context.Context, f *podsFlags) error {
	connection, selection, err := a.connect(&f.selection, "")
	if err != nil {
		return err
	}
	result, err := workload.List(ctx, connection, selection)
	if err != nil {
		return err
	}
	if f.exitCode {
		a.exitWith(result.State)
	}
	if len(result.Pods) == 0 {
		a.warn("found no pod for " + selection.String())
	}
	if f.output == tableFormat {
		page := a.page()
		page.Pods(result, render.Detail(f.all))
		return page.Err()
	}
	if !f.all {
		result.Pods = slices.DeleteFunc(result.Pods, func(pod workload.Pod) bool { return !pod.Differs() })
	}
	return encodeResult(a.stdout, f.output, result)
}
