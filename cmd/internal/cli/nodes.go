package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/cmd/internal/cluster"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

func (a *app) nodesCommand() *cobra.Command {
	var output format
	var selector string
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List what the agents have published about each node",
		Long: `List each node's state, the age of its figures, its requests as the scheduler counts them and as
corrected, and its worst finding. A node whose annotation is missing or has expired is Unknown.`,
		Example: `  kubectl actuary nodes
  kubectl actuary nodes -l karpenter.sh/nodepool=default -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.nodes(cmd.Context(), selector, output) },
	}
	output.register(cmd)
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "only the nodes that match this label selector")
	cmd.Flags().StringP("namespace", "n", "", "ignored, as by kubectl get nodes")
	return cmd
}

func (a *app) cluster() (*cluster.Cluster, error) {
	config, err := a.credentials.User()
	if err != nil {
		return nil, err
	}
	return cluster.New(config)
}

func (a *app) nodes(ctx context.Context, selector string, output format) error {
	connection, err := a.cluster()
	if err != nil {
		return err
	}
	now, nodes := time.Now(), []render.Node{}
	err = connection.EachNode(ctx, selector, func(node *corev1.Node) error {
		nodes = append(nodes, render.NodeOf(node, now))
		return nil
	})
	switch {
	case err != nil:
		return err
	case output != tableFormat:
		return encode(a.stdout, output, nodes)
	case len(nodes) == 0:
		a.warn("no nodes found")
		return nil
	}
	page := a.page()
	page.Nodes(nodes, now)
	return page.Err()
}
