package verify

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// checkWeight compares the weight of a pod's cgroup with the allocation.
func (p *Check) checkWeight() {
	weight, wasRead := p.cgroup.CPUWeight.Get()
	if !wasRead {
		return
	}
	if p.cgroup.CPUIdle {
		p.add(unverifiable(report.CPURequest, Idle))
		return
	}
	allocated := p.entry.Allocated.Requests.CPU
	request, isKnown := allocated.Get()
	// kubelet gives a BestEffort pod the least weight whatever its overhead. What its containers ask for still counts
	// here: 1.34 to 1.36 class a pod by an empty spec.resources alone, and that leaves it without its request.
	if p.pod.Status.QOSClass == corev1.PodQOSBestEffort {
		request = max(request-kubelet.AmountsOf(p.pod.Spec.Overhead).CPU, 0)
	}
	wanted := podWeight(request)
	if isKnown && (weight == wanted || kubelet.KeepsPodWeight(weight, request)) {
		p.entry.Kernel.Requests.CPU = allocated
		if weight != wanted {
			p.add(rounded(report.CPURequest, ofCPU(allocated), ofCPU(allocated), fmt.Sprintf(
				"%s -> weight %d, but kubelet read the old weight of %d back as the same shares and left it", request, wanted, weight)))
		}
		return
	}
	p.raiseWrongWeight(weight)
}

// podWeight is what kubelet writes to the cgroup of a pod, of a QoS class, and of all pods.
func podWeight(request actuals.Millicores) cgroup.Weight {
	return kubelet.Linear.Weight(kubelet.Shares(request))
}

func podRequest(size kubelet.Size) cpuValue { return size.Pod.Requests.CPU }

func (p *Check) raiseWrongWeight(weight cgroup.Weight) {
	allocated := p.entry.Allocated.Requests.CPU
	rules := []kubelet.WeightRule{kubelet.Linear}
	held := requestOf(weight, rules, podRequest(p.size((*containerCheck).inRuntime)), podRequest(p.expected.status))
	p.entry.Kernel.Requests.CPU = held.value

	hasPodLevelRequest := !kubelet.PodLevel(p.pod).Requests.CPU.IsAbsent()
	oldRequestIsKnown := !allocated.IsAbsent() && !hasPodLevelRequest
	switch {
	case p.resize.IsMoving() && (!oldRequestIsKnown || weight >= p.lowestWeightInResize()):
		// kubelet raises a pod before its containers and lowers it after them.
		p.markUnseen("", report.CPURequest)
	case allocated.IsAbsent():
		p.markUnseen("", report.CPURequest)
		p.add(unverifiable(report.CPURequest, AllocationNotShown))
	case p.mayLag(hasPodLevelRequest) && weight >= podWeight(p.runningSize().Requests.Amounts().CPU):
		p.add(unverifiable(report.CPURequest, NotYetApplied))
	default:
		p.raise(held.mismatch(actuals.PodCgroupMismatch, allocated, kubelet.Linear))
	}
}

func (p *Check) lowestWeightInResize() cgroup.Weight {
	lowest, _ := spanOf(append(p.sizes(), p.expected.runtime), podRequest).low.Get()
	// Status and the runtime show any request up to 2m as 2m.
	overstated := kubelet.Request(kubelet.MinShares) * actuals.Millicores(len(p.containers))
	return podWeight(lowest - overstated)
}
