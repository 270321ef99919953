package verify

import (
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// kubelet's message has the figures of its last try, which can be 3 minutes old. So a resize that lacked room is
// judged by the room that there is now.

func (p *Check) checkDeferral(step *kubelet.Step) {
	deferral := func(detail Detail, severity actuals.Severity) *Candidate {
		finding := ofResize(actuals.ResizeDeferred, detail, step)
		finding.Severity = severity
		return finding
	}
	warnAfter := func(wait Settling, detail Detail) {
		finding := deferral(detail, actuals.Warning)
		finding.Settling = wait
		finding.Meanwhile = deferral(detail, actuals.Info)
		p.add(finding)
	}
	if step.Obstacle() != kubelet.NodeLacksRoom {
		p.add(deferral(Deferred, actuals.Warning))
		return
	}
	neighbours := p.past.Neighbours
	schedulerPreempts := p.node.Kubelet.Has(kubelet.SchedulerPreempts)
	switch {
	case kubelet.SchedulerFoundRoom(p.pod), p.fitsBeside(step, neighbours.Requested):
		warnAfter(NextAdmission, FitsNow)
	case schedulerPreempts && p.fitsBeside(step, less(neighbours.Requested, neighbours.Preempted)):
		p.add(deferral(Preempting, actuals.Info))
	case schedulerPreempts:
		// The scheduler takes a moment to choose the pods to evict.
		warnAfter(InFlux, Deferred)
	default:
		p.add(deferral(Deferred, actuals.Warning))
	}
}

// fitsBeside reports whether the new size fits beside some requests. It is false where kubelet lacked something other
// than CPU or memory, or counted more for the pod than its spec shows.
func (p *Check) fitsBeside(step *kubelet.Step, others actuals.Amounts) bool {
	short, hasFigures := step.Shortage()
	if !hasFigures || !p.past.Neighbours.KnowsRequests || !p.node.Sees.Node {
		return false
	}
	free := less(p.node.Allocatable, others)
	asked := p.expected.spec.Pod.Requests.Amounts()
	return free.Max(asked) == free && short.Requested <= short.Of(asked)
}
