package evidence

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// This file chooses each node's source. kubelet is for a node with no agent's pod. It never stands in for an agent that is
// installed and silent, as that would hide the silence.

// route is the way to one node's values.
type route struct {
	// agentErr says why the agent is not worth asking.
	agentErr error
	// isKubelet says that kubelet is asked. node is then the Node, or nil if it has yet to be read.
	isKubelet bool
	node      *corev1.Node
}

// MayUseKubelet reports whether a node's kubelet could turn out to be its source. It makes no request.
func (g *Gatherer) MayUseKubelet(node verdict.NodeStatus) bool {
	source := g.source.Asking().Source
	isWatched := node.Annotation != nil || node.Liveness == actuals.Checked || node.Liveness == actuals.CheckedWithoutConditions
	return source == cluster.KubeletSource || (source == cluster.BestSource && !isWatched && !g.nodes.isForbidden)
}

// findRoutes chooses the source of each node that has none yet, with a few requests for all of them.
func (g *Gatherer) findRoutes(ctx context.Context, nodes []string, mayUseKubelet bool) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return node == "" || g.routes[node] != nil })
	if len(nodes) == 0 {
		return
	}
	for _, node := range nodes {
		g.routes[node] = &route{}
	}
	if mayUseKubelet && g.source.Asking().Source == cluster.KubeletSource {
		g.routeToKubelets(ctx, nodes)
		return
	}
	agentless, err := g.source.FindAgents(ctx, nodes)
	if err != nil {
		agentless = nodes
	}
	for _, node := range agentless {
		g.routes[node].agentErr = err
		if err == nil {
			g.routes[node].agentErr = g.source.NoAgentOn(node)
		}
	}
	if mayUseKubelet && (err == nil || errors.Is(err, cluster.ErrMayNotConsult)) {
		g.routeToKubelets(ctx, g.mayAsk(ctx, g.surelyAgentless(ctx, agentless)))
	}
}

// surelyAgentless leaves out the nodes whose agent may be in another namespace than the one that was looked in.
func (g *Gatherer) surelyAgentless(ctx context.Context, nodes []string) []string {
	var sure, doubtful []string
	for _, name := range nodes {
		switch node, err := g.nodes.of(ctx, name); {
		case err != nil || !g.MayUseKubelet(node):
		case node.HasAnnotation || node.Liveness != "":
			doubtful = append(doubtful, name)
		default:
			sure = append(sure, name)
		}
	}
	if len(doubtful) > 0 {
		// A list that fails shows no node to be without an agent.
		without, _ := g.source.NodesWithNoAgentAnywhere(ctx, doubtful)
		sure = append(sure, without...)
	}
	return sure
}

// mayAsk returns the nodes, or none if the user may not ask their kubelets.
func (g *Gatherer) mayAsk(ctx context.Context, nodes []string) []string {
	if len(nodes) == 0 {
		return nil
	}
	// A right can be given for single nodes.
	name := ""
	if len(nodes) == 1 {
		name = nodes[0]
	}
	// If there is no telling, the kubelets' own answers say what is wrong.
	if may, err := g.source.MayAskKubelet(ctx, name); !may && (err == nil || apierrors.IsForbidden(err)) {
		return nil
	}
	return nodes
}

func (g *Gatherer) routeToKubelets(ctx context.Context, nodes []string) {
	for _, node := range nodes {
		g.routes[node].isKubelet = true
	}
	if len(nodes) <= mostNodeReads {
		return
	}
	// If the list fails, the Nodes are still read one by one.
	_ = g.source.EachWholeNode(ctx, func(node *corev1.Node) error {
		if way := g.routes[node.Name]; way != nil && way.isKubelet {
			way.node = &corev1.Node{Status: node.Status}
			way.node.Name = node.Name
			way.node.Status.Images = nil
		}
		return nil
	})
}

// UsesKubelet reports whether a node that has been asked was asked through its kubelet.
func (g *Gatherer) UsesKubelet(node string) bool {
	return g.routes[node] != nil && g.routes[node].isKubelet
}
