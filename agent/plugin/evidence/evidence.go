// Package evidence gathers the best that can be had about some pods: what the API server has, and what their nodes say.
package evidence

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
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
	Now() time.Time
}

// Selection is some pods, as a cluster.Selected has them.
type Selection interface {
	EachPod(ctx context.Context, visit func(*corev1.Pod) error) (cluster.Listing, error)
}

// Gatherer gathers the evidence for one look at some pods. It reads the watchdog's status and each Node only once, so a
// later look needs a new one.
type Gatherer struct {
	source Cluster
	nodes  nodeCache
}

// NewGatherer returns a Gatherer that has read nothing yet.
func NewGatherer(source Cluster) *Gatherer {
	return &Gatherer{source: source, nodes: nodeCache{source: source}}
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
