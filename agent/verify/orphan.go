package verify

import (
	"cmp"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// mirrorGrace is how long kubelet gets to create a static pod's mirror.
const mirrorGrace = 5 * time.Minute

// judgeOrphan judges a pod that the API does not have.
func (p *Check) judgeOrphan() *PodResult {
	if p.cgroup == nil || !p.node.Sees.API || !p.node.Sees.Kernel {
		return nil
	}
	ref := p.layers.Ref()
	p.entry = report.Pod{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID, Cgroup: describe(p.cgroup.Group)}
	p.result.NotChecked = unverifiable("", PodGone)
	switch {
	case p.layers.HasProcesses():
		p.checkOrphan()
		p.entry.Kernel.Limits = limitsIn(p.cgroup.Group)
		p.result.Ceiling = p.node.ceiling(p.cgroup)
		if weight, ok := p.cgroup.CPUWeight.Get(); ok {
			p.entry.Kernel.Requests.CPU = requestOf(weight, []kubelet.WeightRule{kubelet.Linear}).value
		}
	case p.cgroup.Occupancy == cgroup.OccupancyUnknown && !p.node.Sees.Runtime:
		finding := kernelUnreadable(MayBeOrphan, p.cgroup.Path)
		finding.Settling = InFlux
		p.add(finding)
	default:
		return nil
	}
	return p.verdict()
}

func (p *Check) checkOrphan() {
	orphan := candidate(actuals.Orphan, actuals.Warning, HasNoPod)
	orphan.Path = p.cgroup.Path
	orphan.Settling = InFlux
	since := p.past.Orphaned.Since
	if p.layers.MayBeStatic() {
		sandbox, _ := p.layers.Sandbox()
		if p.hasOutlasted(p.now.Sub(cmp.Or(since, sandbox.CreatedAt, p.now)), mirrorGrace) {
			p.add(orphan)
		}
		return
	}
	// A force-deleted Pod goes from the API at once, and kubelet then gives its containers their grace period.
	stopping := candidate(actuals.Orphan, actuals.Info, MayBeStopping)
	stopping.Path = p.cgroup.Path
	orphan.Meanwhile = stopping
	switch {
	case since.IsZero():
		p.add(orphan)
	case p.hasOutlasted(p.now.Sub(since), stopGrace):
		// The minute has outlasted every race, and only the fresh read remains.
		orphan.Settling = AtRest
		p.add(orphan)
	default:
		p.add(stopping)
	}
}
