package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

type verifyFlags struct {
	source     sourceFlags
	remote     remoteFlags
	filter     podFilter
	output     format
	all, watch bool
}

func (a *app) verifyCommand() *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check a node, or a recorded one",
		Long: `Compare what kubelet allocated with the runtime's records and the kernel's cgroups.

A difference is reported only once it has lasted, so a live check can take 15 seconds.
The exit status is 0 for OK or Resizing, 1 for Drift, and 2 for Unknown or an error.

As "kubectl actuary", or with --remote, it runs in the agent on the node that --node or --pod names.
That needs the right to exec into the agent's pod, which amounts to root on the node.`,
		Example: `  actuary verify --demo
  sudo actuary verify -n shop -l app=web
  sudo actuary verify --pod shop/web-0 --watch
  actuary verify --snapshot node.tar.gz -o json
  kubectl actuary verify --node node-1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.verify(cmd.Context(), &f) },
	}
	f.source.register(cmd)
	f.remote.register(cmd, a.isRemote())
	f.filter.register(cmd)
	f.output.register(cmd)
	cmd.Flags().BoolVar(&f.all, "all", false, "list expected differences too, such as rounding")
	cmd.Flags().BoolVarP(&f.watch, "watch", "w", false, "go on to print each change, layer by layer")
	cmd.MarkFlagsMutuallyExclusive("watch", "snapshot")
	cmd.MarkFlagsMutuallyExclusive("watch", "demo")
	return cmd
}

func (a *app) verify(ctx context.Context, f *verifyFlags) error {
	keep, err := f.filter.compile()
	if err != nil {
		return err
	}
	var result *report.Report
	switch {
	case f.source.isLive() && f.remote.applies(&f.source.nodeFlags):
		result, keep, err = a.verifyRemotely(ctx, f)
	case f.watch:
		return a.watch(ctx, f, keep)
	default:
		result, err = a.check(ctx, &f.source)
	}
	if err != nil {
		return err
	}
	result = result.Filter(keep)
	if err := f.filter.checkMatched(result); err != nil {
		return err
	}
	a.exitWith(result.State)
	return a.printReport(f, result)
}

// verifyRemotely returns the report of the agent on the node that the flags name, and the filter for it.
func (a *app) verifyRemotely(ctx context.Context, f *verifyFlags) (*report.Report, func(*report.Pod) bool, error) {
	connection, node, err := a.findNode(ctx, &f.remote, f.source.node.Name, &f.filter)
	if err != nil {
		return nil, nil, err
	}
	if f.watch {
		return nil, nil, errRunInAgent(ctx, connection, node, "-it", "verify --watch")
	}
	keep, err := f.filter.compile()
	if err != nil {
		return nil, nil, err
	}
	result, err := connection.CheckNode(ctx, node)
	return result, keep, err
}

func (a *app) printReport(f *verifyFlags, result *report.Report) error {
	if f.output != tableFormat {
		a.warnUnreadable(result)
		return encode(a.stdout, f.output, result)
	}
	page := a.page()
	page.Findings(result, render.Detail(f.all))
	return page.Err()
}

// watch prints a report, and then what changes. As JSON or YAML it prints a whole report for each change.
func (a *app) watch(ctx context.Context, f *verifyFlags, keep func(*report.Pod) bool) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.exitWith(actuals.Unknown)
	var last *report.Report
	watchErr := agent.Watch(ctx, f.source.resolve(a.credentials.OnNode), func(result *report.Report) {
		result = result.Filter(keep)
		if err = a.printChange(f, last, result); err != nil {
			cancel()
		}
		a.exitWith(result.State)
		last = result
	})
	return errors.Join(watchErr, err)
}

func (a *app) printChange(f *verifyFlags, last, result *report.Report) error {
	switch {
	case last == nil:
		if err := f.filter.checkMatched(result); err != nil {
			a.warn(err.Error() + "; waiting for one")
		}
		return a.printReport(f, result)
	case f.output == tableFormat:
		page := a.page()
		page.Changes(last, result)
		return page.Err()
	case len(result.Changes) == 0 && last.State == result.State:
		return nil
	case f.output == yamlFormat:
		if _, err := fmt.Fprintln(a.stdout, "---"); err != nil {
			return err
		}
	}
	return encode(a.stdout, f.output, result)
}
