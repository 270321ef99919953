package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/cmd/internal/units"
)

func (a *app) pruneCommand() *cobra.Command {
	var wait time.Duration
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove Actuary's annotations and holds from all nodes",
		Long: `Remove Actuary's annotations and holds from all nodes, and print the name of each node that had any.
It refuses while agents exist, as they would put them back. Uninstalling the Helm chart runs it.`,
		Example: `  kubectl delete -k deploy && kubectl actuary prune --wait 2m`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.prune(cmd.Context(), wait, dryRun) },
	}
	cmd.Flags().DurationVar(&wait, "wait", 0, "how long to wait for agents to go")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list the nodes")
	return cmd
}

func (a *app) prune(ctx context.Context, wait time.Duration, dryRun bool) error {
	connection, err := a.cluster()
	if err != nil {
		return err
	}
	summary := "would prune %s"
	if !dryRun {
		if summary, err = "pruned %s", connection.AwaitNoAgents(ctx, wait); err != nil {
			return err
		}
	}
	count := 0
	err = connection.Prune(ctx, dryRun, func(node string) {
		count++
		_, _ = fmt.Fprintln(a.stdout, node)
	})
	a.warn(fmt.Sprintf(summary, units.Count(count, "node")))
	return err
}
