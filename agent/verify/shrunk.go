package verify

import (
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// checkReplacement notes a pod that would come back larger than it is, and one for which that is not known.
func (p *Check) checkReplacement() {
	if p.node.RuntimeStandsIn {
		return
	}
	p.entry.ReplacementUnknown = p.past.Replacement.IsUnknown
	created := p.past.Replacement.Requests
	// The scheduler's sum is costly, and can only be higher.
	current := p.entry.Allocated.Requests.Or(p.entry.Spec.Requests).Amounts()
	if current.Max(created) == current {
		return
	}
	if current = current.Max(kubelet.SchedulerRequests(p.pod)); current.Max(created) != current {
		p.add(candidate(actuals.Shrunk, actuals.Info, ComesBackLarger))
	}
}
