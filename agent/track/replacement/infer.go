package replacement

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/track/state"
	"github.com/kube-actuary/actuary/agent/vpa"
	"github.com/kube-actuary/actuary/cri"
)

// longestBoost is how long after a pod's creation its first resize may be the end of a start-up boost.
const longestBoost = time.Hour

// Infer notes the size at creation of a pod that was resized before any agent saw it. It reports whether that is new.
//
// containerd keeps what kubelet asked for when it created each container. That has the CPU request and the memory limit.
func (s Sizes) Infer(pod *corev1.Pod, records []cri.Container) (changed bool) {
	if _, isKnown := s[pod.UID]; isKnown || !isRescheduled(pod) || resourcehelper.IsPodLevelResourcesSet(pod) {
		return false
	}
	created := pod.DeepCopy()
	var creation state.Creation
	for _, container := range kubelet.Containers(created) {
		if !container.RunsThroughout() {
			continue
		}
		i := slices.IndexFunc(records, func(record cri.Container) bool { return record.ID == container.ID() })
		if i < 0 || records[i].Creation == nil {
			return false
		}
		isExact := restoreRequests(container.Spec, *records[i].Creation, kubelet.KeptItsMemoryRequests(pod))
		creation.IsPartial = creation.IsPartial || !isExact || !predatesResizes(container, pod)
	}
	creation.Requests = kubelet.Requests(created, resourcehelper.PodResourcesOptions{})
	// VPA takes its mark off when it ends a boost. Taking a lower recommendation for one costs a hold, and not the loop.
	now := kubelet.Requests(pod, resourcehelper.PodResourcesOptions{})
	mayHaveBeenBoost := pod.Generation > 2 || kubelet.LastResize(pod).Sub(pod.CreationTimestamp.Time) < longestBoost
	creation.Boosted = vpa.Resized(pod) && mayHaveBeenBoost && creation.Requests.CPU > now.CPU
	if creation.Boosted {
		creation.UnboostedCPU = now.CPU
	}
	s[pod.UID] = creation
	return true
}

// predatesResizes reports whether a container was created at the pod's first size, as far as the Pod shows.
func predatesResizes(container kubelet.Container, pod *corev1.Pod) bool {
	startedEarlier := container.IsRunning() && !container.Status.State.Running.StartedAt.After(kubelet.LastResize(pod))
	return startedEarlier && (container.Status.RestartCount == 0 || pod.Generation == 2)
}

// restoreRequests changes the requests in a container's spec to those of its creation. It reports false if one is not known.
func restoreRequests(spec corev1.ResourceRequirements, record cri.Resources, keptMemoryRequest bool) bool {
	requests := kubelet.AmountsOf(spec.Requests)
	if requests.CPU > 0 && kubelet.Shares(requests.CPU) != record.Shares {
		spec.Requests[corev1.ResourceCPU] = kubelet.Request(record.Shares).Quantity()
	}
	if requests.Memory == 0 || keptMemoryRequest {
		return true
	}
	// The runtime is not told the memory request. VPA keeps its ratio to the limit, and so must a Guaranteed pod.
	limit := kubelet.AmountsOf(spec.Limits).Memory
	createdLimit := actuals.Bytes(record.MemoryLimit)
	if limit == 0 || createdLimit <= 0 || createdLimit == limit {
		return requests.Memory == limit
	}
	spec.Requests[corev1.ResourceMemory] = actuals.Bytes(float64(requests.Memory) / float64(limit) * float64(createdLimit)).Quantity()
	return true
}
