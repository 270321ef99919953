package verify

import (
	"fmt"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// checkWeight compares a container's CPU request through every layer.
func (c *containerCheck) checkWeight(weight cgroup.Weight) {
	wanted, rules := c.wantedRequests(), c.pod.weightRules()
	if held := requestOf(weight, rules, wanted...); held.within == nil {
		c.entry.Kernel.Requests.CPU = held.value
		c.checkRequestEchoes(wanted)
		return
	}
	recorded := c.recordedRequests()
	held := requestOf(weight, rules, recorded...)
	if other := requestOf(weight, bothRules(), wanted...); held.within != nil && other.within == nil && !gives(rules[0], weight, c.previousShares()...) {
		c.entry.Kernel.Requests.CPU = other.value
		c.add(rounded(report.CPURequest, other.value, other.value, fmt.Sprintf(
			"%s -> weight %d by the %s rule, where this node's other containers follow the %s one, as after an upgrade of the runtime",
			other.value, weight, rules[0].Other(), rules[0])))
		c.checkRequestEchoes(wanted)
		return
	}
	if other := requestOf(weight, bothRules(), recorded...); held.within != nil && other.within == nil && !slices.Contains(sharesOf(wanted...), sharesOf(other.value)[0]) {
		held = other
	}
	c.entry.Kernel.Requests.CPU = held.value

	fromLimit := c.entry.Allocated.Requests.CPU.IsAbsent() && !c.entry.Allocated.Limits.CPU.IsUnlimited()
	switch {
	case c.pod.resize.IsMoving() && (fromLimit || c.Status.Resources == nil || c.isWeightInResize(weight)):
	case fromLimit && c.entry.Allocated.Limits.CPU.IsAbsent():
		c.unverifiable(report.CPURequest, "the shares come from a limit that the API does not show")
	case held.within == nil:
		c.raiseMismatch(held.mismatch(actuals.RuntimeMismatch, wanted[0], rules[0]))
	default:
		c.raiseMismatch(held.mismatch(c.blame(func(r cri.Resources) bool { return gives(rules[0], weight, r.Shares) }), wanted[0], rules[0]))
	}
}

// weightRules returns the rule of the pod's runtime handler, or both if no container shows which it is.
func (p *podCheck) weightRules() []kubelet.WeightRule {
	if rule, ok := p.node.weightRules[p.handler()]; ok {
		return []kubelet.WeightRule{rule}
	}
	return bothRules()
}

func (c *containerCheck) recordedRequests() []cpuValue {
	var requests []cpuValue
	for _, record := range c.records() {
		requests = append(requests, kubelet.FromRecord(record).Requests.CPU)
	}
	return requests
}

// isWeightInResize accepts what lies between the old and the new request. The old weight may be by either rule.
func (c *containerCheck) isWeightInResize(weight cgroup.Weight) bool {
	between := spanOf(c.pod.sizes(), func(size kubelet.Size) cpuValue {
		request, _ := size.Containers[c.Name].Requests.CPU.Get()
		return actuals.Of(request)
	})
	ends := sharesOf(between.low, between.high)
	return slices.ContainsFunc(c.pod.weightRules(), func(rule kubelet.WeightRule) bool {
		return rule.Weight(ends[0]) <= weight && weight <= rule.Weight(ends[1]) || gives(rule.Other(), weight, ends...)
	})
}

// checkRequestEchoes compares the layers that only repeat the request, once the kernel is known to be right.
func (c *containerCheck) checkRequestEchoes(wanted []cpuValue) {
	shares, status := sharesOf(wanted...), c.entry.Status.Requests.CPU
	switch record := c.record(); {
	case record != nil && record.Shares > 0 && !slices.Contains(shares, record.Shares):
		c.raiseEcho(report.CPURequest, inRecord, wanted[0], c.entry.Runtime.Requests.CPU)
	case !status.IsAbsent() && !slices.Contains(shares, sharesOf(status)[0]):
		c.raiseEcho(report.CPURequest, inStatus, wanted[0], status)
	}
}
