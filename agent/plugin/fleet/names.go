package fleet

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
)

// mostNamedNodes bounds the lists that NamePods makes, which is one for each node.
const mostNamedNodes = 100

// NamePods adds to the annotations of the first nodes the names of their pods, which they have only by UID. A user who
// may not list the pods of all namespaces gets those of one. A pod that cannot be read keeps only its UID.
func NamePods(ctx context.Context, source *cluster.Cluster, nodes []Node, namespace string) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node Node) bool {
		published := node.Actuals
		if published == nil {
			return true
		}
		hasUnnamedPods := len(published.Pods) > 0 && node.Source == ""
		return !hasUnnamedPods && published.Hold == nil && !strings.HasPrefix(published.Message, "pod ")
	})
	var isConfined atomic.Bool
	var listing errgroup.Group
	listing.SetLimit(cluster.MostAtOnce)
	for _, node := range nodes[:min(len(nodes), mostNamedNodes)] {
		listing.Go(func() error {
			var pods []*corev1.Pod
			if !isConfined.Load() {
				var err error
				if pods, err = source.PodsOn(ctx, node.Name, corev1.NamespaceAll); apierrors.IsForbidden(err) {
					isConfined.Store(true)
				}
			}
			if pods == nil && isConfined.Load() {
				pods, _ = source.PodsOn(ctx, node.Name, namespace)
			}
			for _, pod := range pods {
				name(node.Actuals, pod)
			}
			return nil
		})
	}
	_ = listing.Wait()
}

func name(published *actuals.Actuals, pod *corev1.Pod) {
	published.Message = strings.Replace(published.Message, "pod "+string(pod.UID), "pod "+pod.Namespace+"/"+pod.Name, 1)
	for i := range published.Pods {
		if listed := &published.Pods[i]; listed.UID == pod.UID {
			listed.Namespace = pod.Namespace
			listed.Name = pod.Name
		}
	}
	if published.Hold == nil {
		return
	}
	for i, cause := range published.Hold.Pods {
		if cause.UID == pod.UID {
			published.Hold.Pods[i] = actuals.PodName{UID: pod.UID, Namespace: pod.Namespace, Name: pod.Name}
		}
	}
}
