package verify

import (
	"cmp"
	"slices"

	"github.com/kube-actuary/actuary/agent/kubelet"
)

// Clue is one thing that a pod shows about how its node is set up. No API tells that, and the agent may not read
// kubelet's configuration.
type Clue struct {
	kind clueKind
	// Each of the rest belongs to one kind.
	handler     string
	rule        kubelet.WeightRule
	factor      kubelet.ThrottlingFactor
	reservation kubelet.Reservation
	cpu         int
}

type clueKind int

const (
	podFound clueKind = iota
	podNotFound
	hasQuota
	hasLimitedSwap
	weightRule
	throttlingFactor
	reservationPolicy
	exclusiveCPU
)

// Clues returns what the pod shows about its node.
func (p *Check) Clues() []Clue {
	if p.pod == nil {
		return nil
	}
	var clues []Clue
	switch {
	case !p.shouldHaveCgroup():
		// A pod that is not running shows nothing about where the cgroups are.
	case p.cgroup == nil && p.layers.Runtime != nil && p.layers.Runtime.IsStale:
		// Nor does one that may have just exited.
	case p.cgroup == nil:
		clues = append(clues, Clue{kind: podNotFound})
	default:
		clues = append(clues, Clue{kind: podFound})
	}
	if p.hasAllocatedQuota() {
		clues = append(clues, Clue{kind: hasQuota})
	}
	for _, c := range p.containers {
		if c.group != nil && !c.isHidden() {
			clues = slices.Concat(clues, c.weightClues(), c.throttlingClues(), c.reservationClues(), c.swapClues(), c.cpuClues())
		}
	}
	return clues
}

// Clues counts the clues of all the node's pods. It has no zeros.
type Clues map[Clue]int

// Add counts the clues of a pod.
func (c Clues) Add(clues []Clue) {
	for _, clue := range clues {
		c[clue]++
	}
}

// Remove undoes Add.
func (c Clues) Remove(clues []Clue) {
	for _, clue := range clues {
		c[clue]--
		if c[clue] == 0 {
			delete(c, clue)
		}
	}
}

// commonest returns the clue of a kind that most containers give. A tie goes to the higher value.
func (c Clues) commonest(kind clueKind) (best Clue, found bool) {
	for clue, count := range c {
		if clue.kind != kind {
			continue
		}
		order := cmp.Or(cmp.Compare(count, c[best]), cmp.Compare(clue.factor, best.factor), cmp.Compare(clue.reservation, best.reservation))
		if !found || order > 0 {
			best = clue
			found = true
		}
	}
	return best, found
}

// weightRuleOf finds a runtime handler's rule by majority. Accepting either rule everywhere would hide faults:
// weight 59 is 500m under one and 1500m under the other.
func (c Clues) weightRuleOf(handler string) kubelet.WeightRule {
	linear := c[Clue{kind: weightRule, handler: handler, rule: kubelet.Linear}]
	quadratic := c[Clue{kind: weightRule, handler: handler, rule: kubelet.Quadratic}]
	// Runtimes are upgraded towards the quadratic rule, so it takes a tie.
	if linear > quadratic {
		return kubelet.Linear
	}
	return kubelet.Quadratic
}
