package workload

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/cluster"
)

// Cluster is what this package asks of a cluster.Cluster.
type Cluster interface {
	Resolve(ctx context.Context, selection cluster.Selection) (cluster.Scope, error)
	EachPod(ctx context.Context, scope cluster.Scope, visit func(*corev1.Pod) error) (version string, err error)
	WatchPods(ctx context.Context, scope cluster.Scope, version string, changed func(cluster.PodChange) bool) error
	Node(ctx context.Context, name string) (*corev1.Node, error)
	EachNode(ctx context.Context, selector string, visit func(*corev1.Node) error) error
	CheckNode(ctx context.Context, node string) (*report.Report, error)
}

// List returns the verdict on each selected pod, from what the API server has.
func List(ctx context.Context, source Cluster, selection cluster.Selection) (Result, error) {
	var pods []Pod
	err := each(ctx, source, selection, func(_ *corev1.Pod, pod Pod) { pods = append(pods, pod) })
	return ResultOf(pods), err
}

// each visits the selected pods, with the verdict on each.
func each(ctx context.Context, source Cluster, selection cluster.Selection, visit func(*corev1.Pod, Pod)) error {
	scope, err := source.Resolve(ctx, selection)
	if err != nil {
		return err
	}
	nodes := newNodeCache(source)
	_, err = source.EachPod(ctx, scope, func(object *corev1.Pod) error {
		pod, err := nodes.judge(ctx, object)
		if err == nil {
			visit(object, pod)
		}
		return err
	})
	return err
}
