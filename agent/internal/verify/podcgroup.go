package verify

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// checkCgroup compares the pod's own cgroup with the allocation. kubelet writes it and never looks again.
func (p *podCheck) checkCgroup() {
	group := p.cgroup.Group
	// The runtime's records lack the pod's overhead and pod-level resources. A pod that is being deleted
	// has its weight lowered once it is empty.
	if p.node.standIn || p.pod.DeletionTimestamp != nil && group.Occupancy == cgroup.Empty {
		return
	}
	if finding, unreadable := unreadableGroup(group); unreadable {
		p.raise(finding)
	}
	if weight, ok := group.CPUWeight.Get(); ok {
		p.checkWeight(weight)
	}
	if finding, ok := p.uncapped(); ok && lacksQuota(group, p.entry.Allocated) {
		p.add(withoutQuota(finding, p.entry.Allocated))
	} else if !group.CPUMax.Quota.IsAbsent() {
		checkPodLimit(p, cpuLimit)
	}
	if !group.MemoryMax.IsAbsent() {
		checkPodLimit(p, memoryLimit)
	}
}

func (p *podCheck) checkWeight(weight cgroup.Weight) {
	pick := func(size kubelet.Size) actuals.Value[actuals.Millicores] { return size.Pod.Requests.CPU }
	allocated := pick(p.expected.allocated)
	request, known := allocated.Get()
	// kubelet gives a BestEffort pod the least weight whatever its overhead.
	if p.pod.Status.QOSClass == corev1.PodQOSBestEffort {
		request = 0
	}
	wanted := kubelet.Linear.Weight(kubelet.Shares(request))
	if known && (weight == wanted || kubelet.KeepsPodWeight(weight, request)) {
		p.entry.Kernel.Requests.CPU = allocated
		if weight != wanted {
			p.add(rounded(report.CPURequest, allocated, allocated, fmt.Sprintf(
				"%s -> weight %d, but kubelet read the old weight of %d back as the same shares and left it", request, wanted, weight)))
		}
		return
	}

	rules := []kubelet.WeightRule{kubelet.Linear}
	held := requestOf(weight, rules, pick(p.size((*containerCheck).inRuntime)), pick(p.expected.status))
	p.entry.Kernel.Requests.CPU = held.value
	lowest, _ := spanOf(append(p.sizes(), p.expected.runtime), pick).low.Get()
	// Status and the runtime show any request up to 2m as 2m.
	lowest -= kubelet.Request(kubelet.MinShares) * actuals.Millicores(len(p.containers))
	hasPodLevel := !kubelet.PodLevel(p.pod).Requests.CPU.IsAbsent()
	switch {
	case p.resize.IsMoving() && (!known || hasPodLevel || weight >= kubelet.Linear.Weight(kubelet.Shares(lowest))):
	case !known:
		p.unverifiable(report.CPURequest, "while the resize is pending, the API does not show which request kubelet allocated to the pod")
	default:
		p.raise(held.mismatch(actuals.PodCgroupMismatch, allocated, kubelet.Linear))
	}
}
