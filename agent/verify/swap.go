package verify

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// Swap is checked only on a node that has some.

func (c *containerCheck) checkSwap() {
	if c.pod.node.swap == 0 {
		return
	}
	if c.isSizeInDoubt() {
		c.markUnseen(report.MemorySwap)
		return
	}
	expected := c.expectedSwap()
	allowance, _ := expected.Get()
	c.pod.result.Demand.Swap += allowance
	c.listFile(swapMax, expected)
	c.compareFile(swapMax, expected)
}

// limitedSwap returns what the swapBehavior of that name gives the container.
func (c *containerCheck) limitedSwap() memoryValue {
	own := c.entry.Allocated
	if !c.hasOwnMemoryLimit() {
		own.Limits.Memory = memoryValue{}
	}
	memory := kubelet.AmountsOf(c.pod.node.capacity).Memory
	return actuals.Of(kubelet.LimitedSwap(c.pod.pod.Status.QOSClass, own, memory, c.pod.node.swap))
}

// expectedSwap accepts none at all for any container: that is kubelet's default, and its rule for critical pods.
func (c *containerCheck) expectedSwap() memoryValue {
	none := actuals.Of[actuals.Bytes](0)
	if record := c.unifiedRecord(); record != nil {
		asked := recordedIn(*record, swapMax)
		if kubelet.IsLimit(asked) && c.pod.wasResized() && !c.pod.asksForSwap() {
			return c.limitedSwap()
		}
		return c.orByRule(swapMax, asked, c.limitedSwap())
	}
	held := swapMax.value(*c.group)
	switch {
	case held == none:
		return none
	case held.IsUnlimited() && c.entry.Allocated.Limits.Memory.IsUnlimited():
		// A runtime that ignores the files that kubelet sets by name, as cri-dockerd does, limits swap only with memory.
		return memoryValue{}
	case held.IsUnlimited() && c.pod.hasOwnSwapLimit(), c.pod.asksForSwap():
		return memoryValue{}
	case c.pod.node.limitsSwap:
		return c.limitedSwap()
	default:
		return none
	}
}

func (c *containerCheck) swapClues() []Clue {
	allowance := c.limitedSwap()
	if kubelet.IsLimit(allowance) && swapMax.holds(c.pod.node, *c.group, allowance) {
		return []Clue{{kind: hasLimitedSwap}}
	}
	return nil
}

// hasOwnSwapLimit reports whether kubelet limits the pod's swap, and lets its containers with no request share that.
func (p *Check) hasOwnSwapLimit() bool {
	return p.pod.Spec.Resources != nil && p.node.Kubelet.Has(kubelet.LimitsPodSwap)
}

// asksForSwap reports whether the spec has a swap limit, which the alpha gate WorkloadControlledSwap allows.
func (p *Check) asksForSwap() bool {
	const swap corev1.ResourceName = "swap"
	asks := func(resources corev1.ResourceRequirements) bool {
		_, isSet := resources.Limits[swap]
		return isSet
	}
	return asks(ptr.Deref(p.pod.Spec.Resources, corev1.ResourceRequirements{})) ||
		slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return asks(c.Spec) })
}

// checkSwap is for the pod's cgroup. A limit there matters only if it is below what the containers may use.
func (p *Check) checkSwap() {
	if p.node.swap == 0 {
		return
	}
	var allowed actuals.Bytes
	for _, c := range p.containers {
		if c.group != nil && !c.isSizeInDoubt() {
			allowance, _ := c.expectedSwap().Get()
			allowed += allowance
		}
	}
	held := swapMax.value(p.cgroup.Group)
	if p.hasOwnSwapLimit() {
		p.listFile(swapMax, held)
	} else {
		p.listFile(swapMax, noMemoryLimit())
	}
	if held.Less(actuals.Of(allowed)) && !p.asksForSwap() {
		p.compareFile(swapMax, actuals.Of(allowed))
	}
}
