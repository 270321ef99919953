package verify

import (
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	// belowLimitShownFor is how long a kill below the limit stays a finding. It outlasts the time that an alert takes to fire.
	belowLimitShownFor = 10 * time.Minute
	// atLimitShownFor is the same for any other kill, once the container runs again. It is as long as an Event lasts.
	atLimitShownFor = time.Hour
)

// checkKills finds the pod's new OOM kills, and reports each container's last.
func (p *Check) checkKills() {
	p.findKills()
	p.noteRuns()
	k := &p.result.KillLog
	for _, c := range p.containers {
		if i := slices.IndexFunc(k.runs, func(run lastReading) bool { return run.container == c.Name }); i >= 0 {
			c.entry.OOMKills = k.runs[i].kills
		}
	}
	for i := range k.latest {
		switch kill := &k.latest[i]; {
		case !kill.BelowLimit:
			p.addKillAtLimit(kill)
		case p.node.Sees.Kernel:
			p.addKillBelowLimit(kill)
		}
	}
}

func ofKill(reason actuals.Reason, severity actuals.Severity, detail Detail, kill *report.Change) *Candidate {
	finding := candidate(reason, severity, detail).about(report.MemoryLimit, kill.From, kill.To)
	finding.Container = kill.Container
	finding.Since = kill.At
	finding.Kill = kill
	return finding
}

// addKillAtLimit is for a limit that was enforced as it should be, so the finding is only info.
func (p *Check) addKillAtLimit(kill *report.Change) {
	isStillDead := slices.ContainsFunc(p.containers, func(c *containerCheck) bool {
		return c.Name == kill.Container && !c.IsRunning() && c.WasOOMKilled()
	})
	// Advice to raise a limit would be wrong while the kernel does not have the present one.
	isHeldBelow := slices.ContainsFunc(p.result.Candidates, func(finding *Candidate) bool {
		return isLowMemoryLimit(finding) && (finding.Container == kill.Container || finding.Container == "")
	})
	if isHeldBelow {
		return
	}
	if isStillDead || !p.hasOutlasted(p.now.Sub(kill.At), atLimitShownFor) {
		p.add(ofKill(actuals.OutOfMemory, actuals.Info, KilledAtLimit, kill))
	}
}

// addKillBelowLimit is for a wrong limit that went with the container's cgroup. The next run usually has the right one,
// so nothing else shows the fault.
func (p *Check) addKillBelowLimit(kill *report.Change) {
	if p.hasOutlasted(p.now.Sub(kill.At), belowLimitShownFor) {
		return
	}
	if limit := p.limitBehind(kill); limit != nil {
		// The kill shows that the limit is no race, and one finding tells of both.
		limit.Settling = AtOnce
		return
	}
	finding := ofKill(actuals.KilledBelowLimit, actuals.Critical, Killed, kill)
	if kill.LimitWasLower {
		finding.Values.Actual = report.Value{}
	}
	// Above its request, a pod has no promise that the node will have the memory.
	if kill.ImposedBy == report.AtNode && !p.stayedWithinRequest() {
		finding.Severity = actuals.Warning
	}
	p.node.lowerIfHarmless(finding, p.pod)
	p.add(finding)
}

func isLowMemoryLimit(finding *Candidate) bool {
	return finding.Field == report.MemoryLimit && finding.IsWrongValue() && finding.IsShortfall()
}

// limitBehind returns the candidate for a limit that is still too low and explains a kill, or nil.
func (p *Check) limitBehind(kill *report.Change) *Candidate {
	for _, finding := range p.result.Candidates {
		holdsIt := finding.Container == kill.Container || (finding.Container == "" && kill.ImposedBy != report.AtContainer)
		if isLowMemoryLimit(finding) && holdsIt && kill.ImposedBy != report.AtNode {
			return finding
		}
	}
	return nil
}

func (p *Check) stayedWithinRequest() bool {
	if p.cgroup == nil || p.cgroup.OOM.Peak == 0 {
		return false
	}
	return actuals.Bytes(p.cgroup.OOM.Peak) <= p.entry.Allocated.Requests.Amounts().Memory
}
