// Package evidence gathers the best that can be had about some pods: what the API server has, and what their nodes say.
package evidence

import (
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cadvisor"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// Cluster is what this package asks of a cluster.Cluster.
type Cluster interface {
	Node(ctx context.Context, name string) (*corev1.Node, error)
	EachNode(ctx context.Context, selection cluster.NodeSelection, visit func(*corev1.Node) error) (string, error)
	Status(ctx context.Context) (*actuals.Status, error)
	Report(ctx context.Context, node string, pods ...types.UID) (*report.Report, error)
	Asking() cluster.Asking
	FindAgents(ctx context.Context, nodes []string) (without []string, err error)
	NodesWithNoAgentAnywhere(ctx context.Context, nodes []string) ([]string, error)
	NoAgentOn(node string) error
	MayAskKubelet(ctx context.Context, node string) (bool, error)
	EachWholeNode(ctx context.Context, visit func(*corev1.Node) error) error
	cadvisor.Cluster
}

// Selection is some pods, as a cluster.Selected has them.
type Selection interface {
	EachPod(ctx context.Context, visit func(*corev1.Pod) error) (cluster.Listing, error)
}

// Gatherer gathers the evidence for one look at some pods. It reads the watchdog's status and each Node only once, and
// chooses each node's source only once, so a later look needs a new one or Refresh.
type Gatherer struct {
	source Cluster
	nodes  nodeCache
	routes map[string]*route
	// turns has a value for each node that is being asked, which makes one request at a time.
	turns chan struct{}
}

// NewGatherer returns a Gatherer that has read nothing yet.
func NewGatherer(source Cluster) *Gatherer {
	return &Gatherer{source: source, nodes: nodeCache{source: source}, routes: map[string]*route{}, turns: make(chan struct{}, cluster.MostAtOnce)}
}

// Refresh reads the watchdog's status again, for a command that keeps looking. It forgets what it knows of each node of
// which the watchdog now says something else, or whose agent could not be looked up.
func (g *Gatherer) Refresh(ctx context.Context) error {
	changed, err := g.nodes.refresh(ctx)
	for _, node := range changed {
		delete(g.routes, node)
	}
	maps.DeleteFunc(g.routes, func(_ string, way *route) bool {
		return way.agentErr != nil && !errors.Is(way.agentErr, cluster.ErrNoAgent) && !errors.Is(way.agentErr, cluster.ErrMayNotConsult)
	})
	return err
}

// FromAPI returns what the API server has about a pod.
func (g *Gatherer) FromAPI(ctx context.Context, pod *corev1.Pod) (verdict.Evidence, error) {
	node, err := g.nodes.of(ctx, pod.Spec.NodeName)
	return verdict.Evidence{Pod: pod, Node: node, Now: g.source.Now()}, err
}

// Selected returns what the API server has about each selected pod.
func (g *Gatherer) Selected(ctx context.Context, selection Selection) ([]*verdict.Evidence, error) {
	var all []*verdict.Evidence
	_, err := selection.EachPod(ctx, func(pod *corev1.Pod) error {
		known, err := g.FromAPI(ctx, pod)
		all = append(all, &known)
		return err
	})
	return all, err
}
