package cli

import (
	"context"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

type reassertFlags struct {
	nodeFlags
	remote remoteFlags
	filter podFilter
	output format
	yes    bool
}

func (a *app) reassertCommand() *cobra.Command {
	var f reassertFlags
	cmd := &cobra.Command{
		Use:   "reassert [[NAMESPACE/]POD]",
		Short: "Have the runtime apply a container's resources again, to repair a KernelMismatch",
		Long: `Ask the runtime to apply its own record again to each container with a KernelMismatch, and check that it
worked. Without --yes this is a dry run. The exit status is 1 while a KernelMismatch remains.

As "kubectl actuary", or with --remote, it runs in the agent on the pod's node, or on the node that --node
names. That needs the right to exec into the agent's pod, which amounts to root on the node.`,
		Example: `  sudo actuary reassert
  sudo actuary reassert shop/web-0 --yes
  kubectl actuary reassert web-0 -n shop --yes`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if f.filter.pod = args[0]; args[0] == "" {
					return errNoPod
				}
			}
			return a.reassert(cmd.Context(), &f)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f.register(cmd)
	f.remote.register(cmd, a.isRemote())
	f.output.register(cmd)
	cmd.Flags().StringVarP(&f.filter.namespace, "namespace", "n", "", "only the pods in this namespace")
	cmd.Flags().BoolVar(&f.yes, "yes", false, "make the repairs")
	return cmd
}

func (a *app) reassert(ctx context.Context, f *reassertFlags) error {
	keep, err := f.filter.compile()
	if err != nil {
		return err
	}
	if f.remote.applies(&f.nodeFlags) {
		return a.reassertRemotely(ctx, f)
	}
	repairs, last, err := agent.Reassert(ctx, f.resolve(a.credentials.OnNode), keep, !f.yes)
	if err != nil {
		return err
	}
	if err := f.filter.checkMatched(last); err != nil {
		return err
	}
	a.warnUnreadable(last)
	a.warnIfNoNode(last)
	switch {
	case slices.ContainsFunc(repairs, func(repair report.Repair) bool { return repair.Outcome != report.Repaired }):
		a.exitWith(actuals.Drift)
	case last.State == actuals.Unknown:
		a.exitWith(actuals.Unknown)
	}
	if f.output != tableFormat {
		return encode(a.stdout, f.output, append([]report.Repair{}, repairs...))
	}
	page := a.page()
	page.Repairs(repairs, last)
	return page.Err()
}

// reassertRemotely runs the same command in the agent's pod, and passes on what it prints.
func (a *app) reassertRemotely(ctx context.Context, f *reassertFlags) error {
	connection, node, err := a.findNode(ctx, &f.remote, f.node.Name, &f.filter)
	if err != nil {
		return err
	}
	args := []string{"reassert", "--output=" + string(f.output), "--namespace=" + f.filter.namespace, "--yes=" + strconv.FormatBool(f.yes)}
	if f.filter.pod != "" {
		args = append(args, "--", f.filter.pod)
	}
	output, err := connection.RunOn(ctx, node, args...)
	if err != nil {
		return err
	}
	a.status = output.Status
	page := a.page()
	page.Text(output.Stdout)
	render.NewPage(a.stderr, render.Terminal{}).Text(output.Stderr)
	return page.Err()
}
