package verify

import (
	"fmt"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// checkReplacement notes a pod that would come back larger than it is, and one for which that is not known.
func (p *podCheck) checkReplacement() {
	if p.past.Replacement.IsUnknown {
		p.entry.ReplacementUnknown = true
		p.sums.ReplacementUnknown++
	}
	current := p.entry.Totals.Corrected
	created := p.past.Replacement.Requests
	if p.entry.Totals.Replacement != current {
		p.add(&Finding{Reason: actuals.Shrunk, Severity: actuals.Info, Summary: fmt.Sprintf(
			"the pod has %s of CPU and %s of memory, but a replacement would ask for %s and %s", current.CPU, current.Memory, created.CPU, created.Memory)})
	}
}
