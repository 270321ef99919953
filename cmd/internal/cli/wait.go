package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/cmd/internal/render"
	"github.com/kube-actuary/actuary/cmd/internal/workload"
)

const defaultWaitTimeout = 2 * time.Minute

type waitFlags struct {
	selection      selectionFlags
	output         format
	timeout        time.Duration
	agentNamespace string
}

func (a *app) waitCommand() *cobra.Command {
	var f waitFlags
	cmd := &cobra.Command{
		Use:   "wait (TYPE/NAME | -l SELECTOR)",
		Short: "Wait until the kernel enforces the present spec of some pods",
		Long: `Wait until the kernel enforces the present spec of all the selected pods, as after a resize.

The exit status is 0 once it does. It is 1 if the time runs out while a pod lacks its size, and at once if a
resize cannot succeed. It is 2 if there is no way to tell, as when no agent has checked a pod.

It needs only the right to read those pods. If you may also exec into the agents, it has them check the pods
that they have not reported on.

` + kindsHelp,
		Example: `  kubectl actuary wait deploy/web -n shop
  kubectl actuary wait -l app=web --timeout 5m -o json`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.wait(cmd.Context(), &f) },
	}
	f.selection.register(cmd)
	f.output.register(cmd)
	cmd.Flags().DurationVar(&f.timeout, "timeout", defaultWaitTimeout, "how long to wait; 0 looks once")
	registerAgentNamespace(cmd, &f.agentNamespace)
	return cmd
}

func (a *app) wait(ctx context.Context, f *waitFlags) error {
	if err := f.selection.requireTarget(); err != nil {
		return err
	}
	if f.timeout < 0 {
		return errors.New("--timeout must not be negative")
	}
	connection, selection, err := a.connect(&f.selection, f.agentNamespace)
	if err != nil {
		return err
	}
	progress := render.NewProgress(a.stderr, terminalOf(a.stderr))
	waiter := workload.Waiter{Cluster: connection, Selection: selection, Timeout: f.timeout, Progress: progress.Show}
	outcome, result, err := waiter.Wait(ctx)
	progress.Clear()
	if err != nil {
		return err
	}
	switch outcome {
	case workload.Enforced:
		a.status = exitOK
	case workload.NotEnforced:
		a.status = exitDrift
	default:
		a.status = exitUnknown
	}
	if f.output != tableFormat {
		return encodeResult(a.stdout, f.output, result)
	}
	page := a.page()
	page.Waited(result)
	return page.Err()
}
