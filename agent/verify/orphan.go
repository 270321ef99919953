package verify

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// mirrorGrace is how long kubelet gets to create a static pod's mirror.
const mirrorGrace = 5 * time.Minute

// judgeOrphan judges a pod that the API does not have. Its processes count in the totals at once, as they take room.
func judgeOrphan(layers *observation.Pod, facts *Facts, past Past, now time.Time) *Pod {
	if layers.Cgroup == nil || !facts.Sees.API || !facts.Sees.Kernel {
		return nil
	}
	ref := layers.Ref()
	p := &podCheck{findingList: findingList{past: past, now: now, subject: ref}, node: facts, layers: layers, cgroup: layers.Cgroup}
	p.entry = report.Pod{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID, Cgroup: describe(p.cgroup.Group)}
	p.notChecked = "the API has no such pod"
	switch {
	case layers.HasProcesses():
		p.checkOrphan()
		p.countOrphan()
	case p.cgroup.Occupancy == cgroup.OccupancyUnknown && !facts.Sees.Runtime:
		finding := kernelUnreadable(p.cgroup.Path + " has no Pod and lacks cgroup.events, so it may be an orphan with processes")
		finding.Settling = InFlux
		p.addIfConfirmed(finding)
	default:
		return nil
	}
	return p.result()
}

func (p *podCheck) checkOrphan() {
	orphan := Finding{
		Reason: actuals.Orphan, Severity: actuals.Warning, Settling: InFlux,
		Summary: fmt.Sprintf("cgroup %s has processes, but the API has no such pod", p.cgroup.Path),
	}
	since := p.past.Orphaned.Since
	if p.layers.MayBeStatic() {
		sandbox, _ := p.layers.Sandbox()
		if p.hasOutlasted(p.now.Sub(cmp.Or(since, sandbox.CreatedAt, p.now)), mirrorGrace) {
			p.addIfConfirmed(&orphan)
		}
		return
	}
	// A force-deleted Pod goes from the API at once, and kubelet then gives its containers their grace period.
	stopping := orphan
	stopping.Severity = actuals.Info
	stopping.Remark = "; kubelet may still be stopping it"
	if !since.IsZero() {
		// The minute has outlasted every race, and only the fresh read remains.
		orphan.Settling = AtRest
	}
	isOverdue := since.IsZero() || p.hasOutlasted(p.now.Sub(since), stopGrace)
	if !isOverdue || !p.addIfConfirmed(&orphan) {
		p.add(&stopping)
	}
}

func (p *podCheck) countOrphan() {
	kernel := &p.entry.Kernel
	kernel.Limits = limitsIn(p.cgroup.Group)
	if weight, ok := p.cgroup.CPUWeight.Get(); ok {
		kernel.Requests.CPU = requestOf(weight, []kubelet.WeightRule{kubelet.Linear}).value
	}
	// Its memory request went with the Pod, so it counts for the most that it can take, or else for what it had.
	memory, isLimited := kernel.Limits.Memory.Get()
	if !isLimited {
		memory = p.past.Orphaned.Memory
	}
	cpu, _ := cmp.Or(p.recordedRequest(), kernel.Requests.CPU).Get()
	p.entry.Actual.Requests = actuals.Values{CPU: actuals.Of(cpu), Memory: actuals.Of(memory)}
	p.entry.Actual.Limits = lowerLimits(kernel.Limits, p.node.ceiling(p.cgroup))
	held := actuals.Amounts{CPU: cpu, Memory: memory}
	p.entry.Totals = actuals.Totals{Actual: held, Corrected: held, Replacement: held}
}

// recordedRequest sums the CPU requests of the pod's running containers. It is absent if the runtime has none of them.
func (p *podCheck) recordedRequest() cpuValue {
	var sum cpuValue
	for _, container := range p.layers.Containers() {
		if container.State != cri.Running || container.Record == nil {
			continue
		}
		total, _ := sum.Get()
		if container.Record.Shares > kubelet.MinShares {
			total += kubelet.Request(container.Record.Shares)
		}
		sum = actuals.Of(total)
	}
	return sum
}
