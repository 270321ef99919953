package verify

import (
	"fmt"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/replacement"
	"github.com/kube-actuary/actuary/agent/report"
)

// checkReplacement notes a pod that would come back larger than it is, and one for which that is not known.
func (p *podCheck) checkReplacement() {
	created, knowledge := p.node.options.Created.Of(p.pod)
	if knowledge == replacement.Unknown {
		p.entry.ReplacementUnknown = true
		p.tally.replacementUnknown++
	}
	totals := &p.entry.Totals
	totals.Replacement = created
	if current := totals.Scheduler.Max(totals.Actual); current.Max(created) != current {
		p.add(report.Finding{Reason: actuals.Shrunk, Severity: actuals.Info, Message: fmt.Sprintf(
			"the pod has %s of CPU and %s of memory, but a replacement would ask for %s and %s", current.CPU, current.Memory, created.CPU, created.Memory)})
	}
}
