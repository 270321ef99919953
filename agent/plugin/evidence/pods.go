package evidence

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
)

// Pods holds Pods until their node's turn comes. Each is cut to what a verdict takes and kept as protobuf, in under 1 KiB
// where the object has over 10. The zero Pods is empty.
type Pods struct {
	byNode map[string]map[types.UID][]byte
}

// Put adds a pod, or replaces it.
func (p *Pods) Put(pod *corev1.Pod) error {
	kept := allowlist.Pod(pod)
	const hash = appsv1.DefaultDeploymentUniqueLabelKey
	kept.Labels = map[string]string{hash: pod.Labels[hash]}
	for _, entry := range pod.ManagedFields {
		if entry.Subresource == "status" {
			kept.ManagedFields = append(kept.ManagedFields, metav1.ManagedFieldsEntry{Subresource: entry.Subresource, Time: entry.Time})
		}
	}
	kept.Status.Conditions = slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(condition corev1.PodCondition) bool {
		used := []corev1.PodConditionType{corev1.PodReady, corev1.PodResizePending, corev1.PodResizeInProgress, actuals.EnforcedCondition}
		return !slices.Contains(used, condition.Type)
	})
	packed, err := kept.Marshal()
	if err != nil {
		return err
	}
	node := pod.Spec.NodeName
	if p.byNode == nil {
		p.byNode = map[string]map[types.UID][]byte{}
	}
	if p.byNode[node] == nil {
		p.byNode[node] = map[types.UID][]byte{}
	}
	p.Remove(pod)
	p.byNode[node][pod.UID] = packed
	return nil
}

// Remove forgets a pod, also from before it had a node.
func (p *Pods) Remove(pod *corev1.Pod) {
	delete(p.byNode[""], pod.UID)
	delete(p.byNode[pod.Spec.NodeName], pod.UID)
}

// Nodes returns the names of the pods' nodes in order, with "" for the pods that have none.
func (p *Pods) Nodes() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.byNode)), func(node string) bool { return len(p.byNode[node]) == 0 })
}

func (p *Pods) on(node string) ([]*corev1.Pod, error) {
	pods := make([]*corev1.Pod, 0, len(p.byNode[node]))
	for _, packed := range p.byNode[node] {
		pod := &corev1.Pod{}
		if err := pod.Unmarshal(packed); err != nil {
			return nil, err
		}
		pods = append(pods, pod)
	}
	return pods, nil
}
