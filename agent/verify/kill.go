package verify

import (
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// killShownFor is how long a kill stays a finding. It outlasts the time that an alert takes to fire.
const killShownFor = 10 * time.Minute

// checkKills reports the containers that the kernel has killed below their limit. The wrong limit went with the
// container's cgroup, and the next run usually has the right one, so nothing else shows the fault.
func (p *Check) checkKills() {
	for i := range p.past.Kills {
		kill := &p.past.Kills[i]
		if p.hasOutlasted(p.now.Sub(kill.At), killShownFor) {
			continue
		}
		if limit := p.limitBehind(kill); limit != nil {
			// The kill shows that the limit is no race, and one finding tells of both.
			limit.Settling = AtOnce
			continue
		}
		finding := candidate(actuals.KilledBelowLimit, actuals.Critical, Killed).about(report.MemoryLimit, kill.From, kill.To)
		finding.Container = kill.Container
		finding.Since = kill.At
		finding.Kill = kill
		if kill.LimitWasLower {
			finding.Values.Actual = report.Value{}
		}
		// Above its request, a pod has no promise that the node will have the memory.
		if kill.ImposedBy == report.AtNode && !p.stayedWithinRequest() {
			finding.Severity = actuals.Warning
		}
		p.node.excuse(finding, p.pod)
		p.add(finding)
	}
}

// limitBehind returns the candidate for a limit that is still too low and explains a kill, or nil.
func (p *Check) limitBehind(kill *report.Change) *Candidate {
	for _, finding := range p.result.Candidates {
		isLowLimit := finding.Field == report.MemoryLimit && finding.IsWrongValue() && finding.IsShortfall()
		holdsIt := finding.Container == kill.Container || (finding.Container == "" && kill.ImposedBy != report.AtContainer)
		if isLowLimit && holdsIt && kill.ImposedBy != report.AtNode {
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
