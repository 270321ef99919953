package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/fleet"
)

type nodesFlags struct {
	output                   format
	selector, agentNamespace string
	states                   []string
	exitCode                 bool
}

func (a *app) nodesCommand() *cobra.Command {
	var f nodesFlags
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List what the agents have published about each node",
		Long: `List the nodes worst first, then the holds against autoscalers, and then the cluster's totals.

Each node has its state, the age of its figures, how many of its running containers were checked, and its worst
finding. Its requests are summed three ways: as the scheduler counts them, as corrected for what the kernel
holds, and as its pods would ask if they were replaced.

A node whose annotation is missing or has expired is Unknown. A node on which no agent is meant to run, such
as a Windows node, is listed last as Excluded, and does not count for --exit-code.`,
		Example: `  kubectl actuary nodes
  kubectl actuary nodes --state Drift,Unknown
  kubectl actuary nodes -l karpenter.sh/nodepool=default --exit-code -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.nodes(cmd.Context(), &f) },
	}
	f.output.register(cmd)
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "only the nodes that match this label selector")
	cmd.Flags().StringSliceVar(&f.states, "state", nil, "list only the nodes in these states: Drift, Unknown, Resizing, OK")
	cmd.Flags().StringP("namespace", "n", "", "ignored, as by kubectl get nodes")
	registerExitCode(cmd, &f.exitCode)
	registerAgentNamespace(cmd, &f.agentNamespace)
	return cmd
}

func parseStates(names []string) ([]actuals.State, error) {
	var states []actuals.State
	for _, name := range names {
		i := slices.IndexFunc(fleet.States(), func(state actuals.State) bool { return strings.EqualFold(string(state), name) })
		if i < 0 {
			return nil, fmt.Errorf("--state takes Drift, Unknown, Resizing and OK, not %q", name)
		}
		states = append(states, fleet.States()[i])
	}
	return states, nil
}

func (a *app) nodes(ctx context.Context, f *nodesFlags) error {
	states, err := parseStates(f.states)
	if err != nil {
		return err
	}
	connection, err := a.cluster(f.agentNamespace)
	if err != nil {
		return err
	}
	all, err := fleet.Read(ctx, connection, f.selector, time.Now())
	if err != nil {
		return err
	}
	totals := all.Totals()
	if f.exitCode {
		a.exitWith(totals.States.Worst())
	}
	if f.output != tableFormat {
		return encodeList(a.stdout, f.output, all.Only(states).Nodes())
	}
	if len(all.Entries) == 0 {
		a.warn("no nodes found")
		return nil
	}
	page := a.page()
	page.Nodes(all.Only(states), totals)
	return page.Err()
}
