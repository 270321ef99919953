package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/cmd/internal/units"
)

type pruneFlags struct {
	wait   time.Duration
	dryRun bool
}

func (a *app) pruneCommand() *cobra.Command {
	var f pruneFlags
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove what Actuary has left on nodes and pods",
		Long: `Remove Actuary's annotations and holds from all nodes, and its condition from all pods, and delete the
controller's placeholder pods, the watchdog's ConfigMap and the pod of "helm test".
It prints the name of each node that had an annotation.

It refuses while an agent, the watchdog or the controller exists, as they would put these back. Uninstalling the Helm chart runs it.`,
		Example: `  kubectl delete -k deploy && kubectl actuary prune --wait 2m`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.prune(cmd.Context(), &f) },
	}
	cmd.Flags().DurationVar(&f.wait, "wait", 0, "how long to wait for agents to go")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only say what would be removed")
	return cmd
}

func (a *app) prune(ctx context.Context, f *pruneFlags) error {
	connection, err := a.cluster()
	if err != nil {
		return err
	}
	verb := "would prune"
	if !f.dryRun {
		verb = "pruned"
		if err := connection.AwaitNoAgents(ctx, f.wait); err != nil {
			return err
		}
	}
	pruned, err := connection.Prune(ctx, f.dryRun)
	for _, node := range pruned.Nodes {
		_, _ = fmt.Fprintln(a.stdout, node)
	}
	a.warn(fmt.Sprintf("%s %s, %s and %s", verb,
		units.Count(len(pruned.Nodes), "node"), units.Count(pruned.Conditions, "pod condition"), units.Count(pruned.Placeholders, "placeholder")))
	return err
}
