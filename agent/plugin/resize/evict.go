package resize

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
)

// replace evicts a pod, and waits until a new one is ready in its place.
func (r *Resizer) replace(ctx context.Context, pod *Pod) (Result, string) {
	old := pod.input.Before
	before, err := r.Cluster.Siblings(ctx, old)
	if err != nil {
		return Failed, err.Error()
	}
	err = r.until(ctx, r.Timeout, old.Name, func() (string, error) {
		err := r.Cluster.Evict(ctx, old)
		if apierrors.IsTooManyRequests(err) {
			return "a PodDisruptionBudget does not allow its eviction", nil
		}
		return "", err
	})
	if err != nil {
		return Failed, "it was not evicted: " + err.Error()
	}
	pod.IsChanged = false
	var replacement *corev1.Pod
	err = r.until(ctx, r.Timeout, old.Name, func() (string, error) {
		now, err := r.Cluster.Siblings(ctx, old)
		i := slices.IndexFunc(now, func(sibling *corev1.Pod) bool {
			isNew := !slices.ContainsFunc(before, func(known *corev1.Pod) bool { return known.UID == sibling.UID })
			return isNew && cluster.IsReady(sibling)
		})
		if i < 0 {
			return "no replacement is ready", err
		}
		replacement = now[i]
		return "", nil
	})
	switch {
	case err != nil:
		return Failed, "it was evicted, but " + err.Error()
	case !hasSizes(replacement, pod.Changes):
		return Failed, fmt.Sprintf("it was evicted, but its replacement %s has another size, as when a webhook or a VPA sets it", replacement.Name)
	default:
		return Replaced, fmt.Sprintf("it was evicted, and %s is ready at the new size", replacement.Name)
	}
}

func hasSizes(pod *corev1.Pod, changes []Change) bool {
	sizes := map[string]actuals.Resources{"": kubelet.PodLevel(pod)}
	for _, container := range kubelet.Containers(pod) {
		sizes[container.Name] = kubelet.ResourcesOf(&container.Spec)
	}
	return !slices.ContainsFunc(changes, func(change Change) bool { return sizes[change.Container] != change.To })
}
