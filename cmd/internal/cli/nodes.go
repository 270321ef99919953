package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
)

type nodesFlags struct {
	selection       cluster.NodeSelection
	output          outputFlags
	states          []string
	exitCode, watch bool
}

func (a *app) nodesCommand() *cobra.Command {
	var f nodesFlags
	cmd := &cobra.Command{
		Use:   "nodes [NAME...]",
		Short: "List the state of each node",
		Long: `List the nodes worst first, then the holds against autoscalers, and then the cluster's totals.

Each node has its state, the age of its figures, how many of its running containers were checked, and its worst
finding. Its requests are summed three ways: as the scheduler counts them, as corrected for what the kernel
holds, and as its pods would ask if they were replaced.

A node with no agent is read through its kubelet, if you may get nodes/proxy, and has "kubelet" for its age.
Any other node that no agent is known to be watching is Unknown. If no agent is meant to run there, as on a
Windows node, it is listed last as Excluded, and does not count for --exit-code.`,
		Example: `  kubectl actuary nodes
  kubectl actuary nodes --state Drift,Unknown
  kubectl actuary nodes -l karpenter.sh/nodepool=default --exit-code -o json`,
		ValidArgsFunction: a.completeType("nodes"),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.selection.Names = namesOf(args, func(arg string) string { return strings.TrimPrefix(arg, "node/") })
			return a.nodes(cmd.Context(), &f)
		},
	}
	f.output.registerList(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.selection.Labels, "selector", "l", "", "only the nodes that match this label selector")
	flags.StringVar(&f.selection.Fields, "field-selector", "", "only the nodes that match this field selector")
	flags.StringSliceVar(&f.states, "state", nil, "list only the nodes in these states: Drift, Unknown, Resizing, OK")
	flags.BoolVarP(&f.watch, "watch", "w", false, "go on to print each node whose state changes")
	registerExitCode(cmd, &f.exitCode)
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
	if len(f.selection.Names) > 0 && f.selection.Labels+f.selection.Fields != "" {
		return errors.New("name nodes or give a selector, not both")
	}
	connection, err := a.cluster()
	if err != nil {
		return err
	}
	all, err := fleet.Read(ctx, connection, f.selection)
	if err != nil {
		return err
	}
	a.asking.showsProgress = true
	all = all.Complete(ctx, throughKubelets(connection))
	totals := all.Totals()
	if len(all.Nodes) == 0 {
		a.warn("no nodes found")
	}
	if err := a.printNodes(ctx, connection, &f.output, all.Only(states), totals); err != nil {
		return err
	}
	if f.watch {
		return a.followNodes(ctx, connection, f, all)
	}
	if f.exitCode {
		return exitFor(totals.States.Worst())
	}
	return nil
}

func throughKubelets(connection *cluster.Cluster) fleet.Completer {
	return func(ctx context.Context, nodes []fleet.Node) {
		evidence.NewGatherer(connection).CompleteNodes(ctx, nodes)
	}
}

func (a *app) printNodes(ctx context.Context, connection *cluster.Cluster, output *outputFlags, listed fleet.Fleet, totals fleet.Totals) error {
	// Without a namespace, only the names of some pods are lost.
	namespace, _ := a.namespace()
	if output.format != nameFormat {
		fleet.NamePods(ctx, connection, listed.Nodes, namespace)
	}
	if !output.isForPeople() {
		return printList(a.stdout, output, listed.Nodes, namesOf(listed.Nodes, func(node fleet.Node) string { return "node/" + node.Name }))
	}
	page := a.page(output)
	if len(totals.States)+totals.Excluded > 0 {
		page.Nodes(listed, totals)
	}
	return page.Err()
}

func (a *app) followNodes(ctx context.Context, connection *cluster.Cluster, f *nodesFlags, first fleet.Fleet) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.noteKubelet()
	f.output.noHeaders = true
	var printErr error
	err := fleet.Follow(ctx, connection, f.selection, first, throughKubelets(connection), func(node fleet.Node) {
		one := fleet.Fleet{At: connection.Now(), Nodes: []fleet.Node{node}}
		if printErr = a.printNodes(ctx, connection, &f.output, one, one.Totals()); printErr != nil {
			cancel()
		}
	})
	return cmp.Or(printErr, err)
}
