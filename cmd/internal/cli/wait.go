package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

const defaultWaitTimeout = 2 * time.Minute

type waitFlags struct {
	selection selectionFlags
	output    outputFlags
	timeout   time.Duration
}

func (a *app) waitCommand() *cobra.Command {
	var f waitFlags
	cmd := &cobra.Command{
		Use:   "wait " + targetsUse,
		Short: "Wait until the kernel enforces the present spec of some pods",
		Long: `Wait until the kernel enforces the present spec of all the selected pods, as after a resize.

The exit status is 0 once it does. It is 1 if the time runs out while a pod lacks its size, and at once if a
resize cannot succeed. It is 2 if there is no way to tell, as when no agent is known to be watching a pod.

It needs only the right to read those pods. With the Role actuary-diagnose it also asks the agents about the pods
that they have not reported on.

` + kindsHelp,
		Example: `  kubectl actuary wait deploy/web -n shop
  kubectl actuary wait -l app=web --timeout 5m -o json`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.wait(cmd.Context(), &f) },
	}
	f.selection.register(a, cmd)
	f.output.register(cmd)
	cmd.Flags().DurationVar(&f.timeout, "timeout", defaultWaitTimeout, "how long to wait; 0 looks once")
	return cmd
}

func (a *app) wait(ctx context.Context, f *waitFlags) error {
	if f.selection.isEmpty() {
		return errNoTarget
	}
	if f.timeout < 0 {
		return errors.New("--timeout must not be negative")
	}
	selected, err := a.selected(ctx, &f.selection)
	if err != nil {
		return err
	}
	progress := render.NewProgress(a.stderr, terminalOf(a.stderr))
	waiter := query.Waiter{Cluster: selected, Timeout: f.timeout, Progress: progress.Show}
	outcome, result, err := waiter.Wait(ctx)
	progress.Clear()
	if err != nil {
		return err
	}
	status := map[verdict.Answer]error{verdict.NotEnforced: exitDrift, verdict.CannotTell: exitUnknown}[outcome]
	if !f.output.isForPeople() {
		return cmp.Or(printData(a.stdout, &f.output, result, podNames(result.Pods)), status)
	}
	page := a.page(&f.output)
	page.Waited(result)
	return cmp.Or(page.Err(), status)
}
