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

// This file goes from a cpu.weight back to the CPU request that it stands for.

func bothRules() []kubelet.WeightRule { return []kubelet.WeightRule{kubelet.Quadratic, kubelet.Linear} }

func gives(rule kubelet.WeightRule, weight cgroup.Weight, shares ...cri.Shares) bool {
	return slices.ContainsFunc(shares, func(s cri.Shares) bool { return rule.Weight(s) == weight })
}

// sharesOf leaves out the requests that are absent.
func sharesOf(requests ...cpuValue) []cri.Shares {
	var shares []cri.Shares
	for _, request := range requests {
		if amount, ok := request.Get(); ok {
			shares = append(shares, kubelet.Shares(amount))
		}
	}
	return shares
}

// heldRequest is the CPU request that a weight stands for.
type heldRequest struct {
	value  cpuValue
	weight cgroup.Weight
	// within has all the requests that give the weight. It is nil if a known request does.
	within *report.Range
}

// isKnown reports whether one of the requests that requestOf was given leads to the weight.
func (h heldRequest) isKnown() bool { return h.within == nil }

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

func (h heldRequest) mismatch(why actuals.Reason, allocated cpuValue, rule kubelet.WeightRule) *Candidate {
	finding := mismatch(why, report.CPURequest, ofCPU(allocated), ofCPU(h.value))
	shares := sharesOf(allocated)[0]
	finding.ActualRange = h.within
	finding.Arithmetic = fmt.Sprintf("%s -> %d shares -> weight %d by the %s rule, but cpu.weight is %d", allocated, shares, rule.Weight(shares), rule, h.weight)
	finding.Weight = h.weight
	if isWeightNegligible(rule.Weight(shares), h.weight) {
		finding.Severity = actuals.Info
	}
	return finding
}
