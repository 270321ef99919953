package verify

import (
	"fmt"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// checkWeight compares a container's CPU request through every layer.
func (c *containerCheck) checkWeight() {
	weight, wasRead := c.group.CPUWeight.Get()
	if !wasRead {
		return
	}
	if c.group.CPUIdle {
		c.add(unverifiable(report.CPURequest, Idle))
		return
	}
	wanted := c.wantedRequests()
	rules := c.pod.weightRules()
	if held := requestOf(weight, rules, wanted...); held.isKnown() {
		c.entry.Kernel.Requests.CPU = held.value
		c.checkReportedRequest(wanted)
		return
	}

	// runc 1.3.2 changed how shares become weights. Containers started before an upgrade keep the old weight; that
	// is not a fault. But a weight that also fits the runtime's record, or an earlier size, is more likely that.
	byOtherRule := requestOf(weight, bothRules(), wanted...)
	fitsTheRecord := requestOf(weight, rules, c.recordedRequests()...).isKnown()
	fitsAnEarlierSize := gives(rules[0], weight, c.previousShares()...)
	if byOtherRule.isKnown() && !fitsTheRecord && !fitsAnEarlierSize {
		c.entry.Kernel.Requests.CPU = byOtherRule.value
		c.add(rounded(report.CPURequest, ofCPU(byOtherRule.value), ofCPU(byOtherRule.value), fmt.Sprintf(
			"%s -> weight %d by the %s rule, where this node's other containers follow the %s one, as after an upgrade of the runtime",
			byOtherRule.value, weight, rules[0].Other(), rules[0])))
		c.checkReportedRequest(wanted)
		return
	}
	c.raiseWrongWeight(weight)
}

// raiseWrongWeight is for a weight that no allocated request gives.
func (c *containerCheck) raiseWrongWeight(weight cgroup.Weight) {
	rule := c.pod.weightRules()[0]
	held := c.requestBehind(weight)
	c.entry.Kernel.Requests.CPU = held.value

	allocated := c.entry.Allocated
	sharesComeFromLimit := allocated.Requests.CPU.IsAbsent() && !allocated.Limits.CPU.IsUnlimited()
	oldRequestIsKnown := !sharesComeFromLimit && c.Status.Resources != nil
	switch {
	case c.pod.resize.IsMoving() && (!oldRequestIsKnown || c.isWeightInResize(weight)):
		// kubelet has not come to this request yet.
		c.markUnseen(report.CPURequest)
	case sharesComeFromLimit && allocated.Limits.CPU.IsAbsent():
		c.markUnseen(report.CPURequest)
		c.add(unverifiable(report.CPURequest, AllocationNotShown))
	case held.isKnown():
		c.raiseMismatch(held.mismatch(actuals.RuntimeMismatch, c.wantedRequests()[0], rule))
	default:
		why := c.blame(func(record cri.Resources) bool { return gives(rule, weight, record.Shares) })
		finding := held.mismatch(why, c.wantedRequests()[0], rule)
		// Without the records, the rule may have been learnt from a few weights that are wrong themselves.
		isRuleInDoubt := c.record() == nil && !c.pod.node.hasSureRule[c.pod.handler()]
		if isRuleInDoubt && isWeightNegligible(rule.Other().Weight(sharesOf(c.wantedRequests()...)[0]), weight) {
			finding.Severity = actuals.Info
		}
		c.raiseMismatch(finding)
	}
}

// requestBehind returns the request that a wrong weight stands for: one that the runtime has recorded, if any fits.
func (c *containerCheck) requestBehind(weight cgroup.Weight) heldRequest {
	recorded := c.recordedRequests()
	held := requestOf(weight, c.pod.weightRules(), recorded...)
	if held.isKnown() {
		return held
	}
	// A record that is itself wrong may have been applied before an upgrade of the runtime, by the other rule.
	byOtherRule := requestOf(weight, bothRules(), recorded...)
	if byOtherRule.isKnown() && !slices.Contains(sharesOf(c.wantedRequests()...), sharesOf(byOtherRule.value)[0]) {
		return byOtherRule
	}
	return held
}

// wantedRequests returns the CPU requests that may be meant. The first is kubelet's at creation.
func (c *containerCheck) wantedRequests() []cpuValue {
	wanted := c.kubeletsRequests()
	if c.byCRIO.Shares > 0 {
		wanted = append(wanted, actuals.Of(kubelet.Request(c.byCRIO.Shares)))
	}
	return wanted
}

// kubeletsRequests has more than one for a container with no request. That starts with shares from its limit, and
// drops to the least when it is resized.
func (c *containerCheck) kubeletsRequests() []cpuValue {
	allocated := c.entry.Allocated
	if !allocated.Requests.CPU.IsAbsent() {
		return []cpuValue{allocated.Requests.CPU}
	}
	// An ephemeral container's shares come from the pod's limit when it started, which its quota may not show.
	inheritedAtStart := c.Kind == report.Ephemeral && kubelet.IsLimit(kubelet.PodLevel(c.pod.pod).Limits.CPU)
	if record := c.record(); record != nil && inheritedAtStart {
		return []cpuValue{actuals.Of(kubelet.Request(record.Shares))}
	}
	none := actuals.Of[actuals.Millicores](0)
	if kubelet.IsLimit(allocated.Limits.CPU) {
		return []cpuValue{allocated.Limits.CPU, none}
	}
	return []cpuValue{none}
}

func (c *containerCheck) recordedRequests() []cpuValue {
	var requests []cpuValue
	for _, record := range c.records() {
		requests = append(requests, kubelet.FromRecord(record).Requests.CPU)
	}
	return requests
}

// previousShares returns the container's earlier allocations, as far as they are known.
func (c *containerCheck) previousShares() []cri.Shares {
	shares := sharesOf(c.pod.past.Requests[c.ID()].Previous(c.entry.Allocated.Requests.CPU))
	if c.runtime != nil && c.runtime.CreationShares > 0 {
		shares = append(shares, c.runtime.CreationShares)
	}
	return shares
}

// weightRules returns the rule of the pod's runtime handler, or both if no container shows which it is.
func (p *Check) weightRules() []kubelet.WeightRule {
	if rule, ok := p.node.weightRules[p.handler()]; ok {
		return []kubelet.WeightRule{rule}
	}
	return bothRules()
}

// weightClues names the rule that alone explains the container's weight.
func (c *containerCheck) weightClues() []Clue {
	weight, _ := c.group.CPUWeight.Get()
	asked := sharesOf(c.wantedRequests()...)
	if record := c.record(); record != nil {
		asked = []cri.Shares{record.Shares}
	}
	everAsked := append(c.previousShares(), asked...)
	for _, rule := range bothRules() {
		if !c.group.CPUIdle && gives(rule, weight, asked...) && !gives(rule.Other(), weight, everAsked...) {
			return []Clue{{kind: weightRule, handler: c.pod.handler(), rule: rule}}
		}
	}
	return nil
}

// isWeightInResize accepts what lies between the old and the new request. The old weight may be by either rule.
func (c *containerCheck) isWeightInResize(weight cgroup.Weight) bool {
	between := spanOf(c.pod.sizes(), func(size kubelet.Size) cpuValue {
		request, _ := size.Containers[c.Name].Requests.CPU.Get()
		return actuals.Of(request)
	})
	ends := sharesOf(between.low, between.high)
	return slices.ContainsFunc(c.pod.weightRules(), func(rule kubelet.WeightRule) bool {
		isBetween := rule.Weight(ends[0]) <= weight && weight <= rule.Weight(ends[1])
		return isBetween || gives(rule.Other(), weight, ends...)
	})
}

// checkReportedRequest compares the layers that only repeat the request, once the kernel is known to be right.
func (c *containerCheck) checkReportedRequest(wanted []cpuValue) {
	shares := sharesOf(wanted...)
	status := c.entry.Status.Requests.CPU
	switch record := c.record(); {
	case record != nil && record.Shares > 0 && !slices.Contains(shares, record.Shares):
		c.raiseWrongReport(report.CPURequest, report.InRuntime, ofCPU(wanted[0]), ofCPU(c.entry.Runtime.Requests.CPU))
	case !status.IsAbsent() && !slices.Contains(shares, sharesOf(status)[0]):
		c.raiseWrongReport(report.CPURequest, report.InStatus, ofCPU(wanted[0]), ofCPU(status))
	}
}
