package verify

import (
	"cmp"
	"slices"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// From Kubernetes 1.36 an init container can be resized. If it has finished, kubelet leaves the pod's cgroup as it
// is, until a resize of another container makes it work out the sum again. So the pod's cgroup can have the init
// container at any size that it ever had. That does no harm while the containers that still run have room.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/kuberuntime/kuberuntime_manager.go

const finishedInitWasResized = "an init container may have been resized after it finished, and kubelet then leaves the pod's cgroup as it is"

// sizeWithoutResizedInit returns the least that the pod's cgroup must give. It reports false unless a finished init
// container may have been resized.
func (p *podCheck) sizeWithoutResizedInit() (kubelet.Size, bool) {
	if !slices.ContainsFunc(p.containers, (*containerCheck).mayBeResizedInit) {
		return kubelet.Size{}, false
	}
	var running []kubelet.Container
	for _, c := range p.containers {
		if !c.mayBeResizedInit() {
			running = append(running, c.Container)
		}
	}
	size := kubelet.SizeOf(p.pod, running)
	size.Pod.Limits = size.PodLimitsBefore137
	return size, true
}

func (c *containerCheck) mayBeResizedInit() bool {
	hasFinished := c.Kind == report.Init && c.Status.State.Terminated != nil
	if !hasFinished || !c.pod.wasResized() || !c.pod.node.kubelet.ResizesInitContainers() {
		return false
	}
	record := c.record()
	if record == nil {
		return true
	}
	spec := c.pod.expected.spec.Containers[c.Name]
	sameShares := spec.Requests.CPU.IsAbsent() || slices.Contains(sharesOf(spec.Requests.CPU), record.Shares)
	sameQuota := record.Period == 0 || kubelet.CPULimit{}.IsRightRecord(spec.Limits.CPU, *record)
	sameMemory := kubelet.MemoryLimit{}.IsRightRecord(spec.Limits.Memory, *record)
	protected := cmp.Or(limitOnly(recordedIn(*record, memoryMin)), limitOnly(recordedIn(*record, memoryLow)))
	sameRequest := protected.IsAbsent() || protected == spec.Requests.Memory
	// A container with no size of its own cannot be resized. What differs is what it inherited from the pod.
	hasOwnSize := len(c.Spec.Requests) > 0 || len(c.Spec.Limits) > 0
	sameSize := sameShares && sameQuota && sameMemory && sameRequest
	return hasOwnSize && !sameSize
}

// limitOnly returns a value that is above zero, and makes any other absent.
func limitOnly(value memoryValue) memoryValue {
	if kubelet.IsLimit(value) {
		return value
	}
	return memoryValue{}
}
