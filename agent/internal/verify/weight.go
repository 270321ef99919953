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

type cpuValue = actuals.Value[actuals.Millicores]

func bothRules() []kubelet.WeightRule { return []kubelet.WeightRule{kubelet.Quadratic, kubelet.Linear} }

// learnWeightRules finds each runtime handler's rule by majority. Accepting either rule everywhere would hide
// faults: weight 59 is 500m under one and 1500m under the other.
func learnWeightRules(votes counts[ballot]) map[string]kubelet.WeightRule {
	rules := map[string]kubelet.WeightRule{}
	for cast := range votes {
		// Runtimes are upgraded towards the quadratic rule, so it takes a tie.
		rules[cast.handler] = kubelet.Quadratic
		if votes[ballot{cast.handler, kubelet.Linear}] > votes[ballot{cast.handler, kubelet.Quadratic}] {
			rules[cast.handler] = kubelet.Linear
		}
	}
	return rules
}

// vote returns the rule that alone explains the container's weight.
func (c *containerCheck) vote() (kubelet.WeightRule, bool) {
	if c.group == nil || c.isHidden() {
		return "", false
	}
	weight, _ := c.group.CPUWeight.Get()
	asked := sharesOf(c.wantedRequests()...)
	if record := c.record(); record != nil {
		asked = []cri.Shares{record.Shares}
	}
	for _, rule := range bothRules() {
		if gives(rule, weight, asked...) && !gives(rule.Other(), weight, append(c.previousShares(), asked...)...) {
			return rule, true
		}
	}
	return "", false
}

func gives(rule kubelet.WeightRule, weight cgroup.Weight, shares ...cri.Shares) bool {
	return slices.ContainsFunc(shares, func(s cri.Shares) bool { return rule.Weight(s) == weight })
}

func sharesOf(requests ...cpuValue) []cri.Shares {
	var shares []cri.Shares
	for _, request := range requests {
		if amount, ok := request.Get(); ok {
			shares = append(shares, kubelet.Shares(amount))
		}
	}
	return shares
}

// wantedRequests returns the CPU requests that kubelet may have meant. A container with none starts with
// shares from its limit, and drops to the least when it is resized.
func (c *containerCheck) wantedRequests() []cpuValue {
	allocated := c.allocation()
	if !allocated.Requests.CPU.IsAbsent() {
		return []cpuValue{allocated.Requests.CPU}
	}
	// An ephemeral container's shares come from the pod's limit when it started, which its quota may not show.
	if record := c.record(); record != nil && c.Kind == report.Ephemeral && kubelet.IsLimit(kubelet.PodLevel(c.pod.pod).Limits.CPU) {
		return []cpuValue{actuals.Of(kubelet.Request(record.Shares))}
	}
	if kubelet.IsLimit(allocated.Limits.CPU) {
		return []cpuValue{allocated.Limits.CPU, actuals.Of[actuals.Millicores](0)}
	}
	return []cpuValue{actuals.Of[actuals.Millicores](0)}
}

// previousShares returns the container's earlier allocations, as far as they are known.
func (c *containerCheck) previousShares() []cri.Shares {
	shares := sharesOf(c.pod.node.options.PastRequests[c.ID()].Previous(c.allocation().Requests.CPU))
	if c.runtime != nil && c.runtime.CreationShares > 0 {
		shares = append(shares, c.runtime.CreationShares)
	}
	return shares
}

// heldRequest is the CPU request that a weight stands for.
type heldRequest struct {
	value  cpuValue
	weight cgroup.Weight
	// within is nil if a known request gives the weight.
	within *report.Range
}

// requestOf returns the first known request that gives a weight. Only if none does is the weight inverted.
func requestOf(weight cgroup.Weight, rules []kubelet.WeightRule, known ...cpuValue) heldRequest {
	for _, request := range known {
		for _, rule := range rules {
			if gives(rule, weight, sharesOf(request)...) {
				return heldRequest{value: request, weight: weight}
			}
		}
	}
	var within report.Range
	for i, rule := range rules {
		lowest, highest := rule.Requests(weight)
		if i == 0 || lowest < within.Min {
			within.Min = lowest
		}
		within.Max = max(within.Max, highest)
	}
	return heldRequest{value: actuals.Of(within.Max), weight: weight, within: &within}
}

func (h heldRequest) mismatch(reason actuals.Reason, allocated cpuValue, rule kubelet.WeightRule) report.Finding {
	finding := mismatch(reason, report.CPURequest, allocated.String(), h.value.String())
	shares := sharesOf(allocated)[0]
	finding.ActualRange = h.within
	finding.Arithmetic = fmt.Sprintf("%s -> %d shares -> weight %d by the %s rule, but cpu.weight is %d", allocated, shares, rule.Weight(shares), rule, h.weight)
	if h.within == nil {
		finding.Message += fmt.Sprintf(" (weight %d)", h.weight)
	} else {
		finding.Message += fmt.Sprintf(" at most (weight %d is %s to %s)", h.weight, h.within.Min, h.within.Max)
	}
	return finding
}
