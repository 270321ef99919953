package verify

import (
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// sign says whether to add or to take away.
type sign int

const (
	plus  sign = 1
	minus sign = -1
)

// tally is a pod's part of the node's figures, or the sum of such parts.
type tally struct {
	totals             actuals.Totals
	limits             actuals.Limits
	rounding           actuals.Amounts
	coverage           report.Coverage
	replacementUnknown int
}

func (t *tally) amounts() [8]*actuals.Amounts {
	return [...]*actuals.Amounts{
		&t.totals.Spec, &t.totals.Scheduler, &t.totals.Actual, &t.totals.Corrected, &t.totals.Replacement,
		&t.limits.Allocated, &t.limits.Enforced, &t.rounding,
	}
}

func (t *tally) counts() [5]*int {
	return [...]*int{&t.limits.Unlimited.CPU, &t.limits.Unlimited.Memory, &t.coverage.Running, &t.coverage.Checked, &t.replacementUnknown}
}

func (t *tally) add(s sign, part tally) {
	amounts, counts := t.amounts(), t.counts()
	for i, amount := range part.amounts() {
		amounts[i].CPU += actuals.Millicores(s) * amount.CPU
		amounts[i].Memory += actuals.Bytes(s) * amount.Memory
	}
	for i, count := range part.counts() {
		*counts[i] += int(s) * *count
	}
}

// traits is what pods show about their node, which bears on how each of them is judged.
type traits struct {
	// found counts the running pods whose cgroup was found, and withQuota those with the CPU quota that was allocated.
	found, withQuota int
	// votes counts the containers whose weight only one rule explains.
	votes counts[ballot]
}

type ballot struct {
	handler string
	rule    kubelet.WeightRule
}

func (t *traits) add(s sign, part traits) {
	t.found += int(s) * part.found
	t.withQuota += int(s) * part.withQuota
	t.votes.add(s, part.votes)
}

func (p *podCheck) showTraits() traits {
	var shown traits
	if p.cgroup != nil && p.shouldHaveCgroup() {
		shown.found = 1
	}
	if p.hasAllocatedQuota() {
		shown.withQuota = 1
	}
	for _, c := range p.containers {
		if rule, ok := c.vote(); ok {
			shown.votes.add(plus, counts[ballot]{{p.handler(), rule}: 1})
		}
	}
	return shown
}

// counts has no zeros. It may be nil.
type counts[K comparable] map[K]int

func (c *counts[K]) add(s sign, part counts[K]) {
	for key, count := range part {
		if *c == nil {
			*c = counts[K]{}
		}
		if (*c)[key] += int(s) * count; (*c)[key] == 0 {
			delete(*c, key)
		}
	}
}
