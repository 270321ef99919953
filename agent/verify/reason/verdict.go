package reason

import (
	"cmp"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Verdict works out the state and the severity of a node from its findings. The zero Verdict has none.
type Verdict struct {
	state    actuals.State
	severity actuals.Severity
}

// Add counts a finding.
func (v *Verdict) Add(reason actuals.Reason, severity actuals.Severity) {
	if severity.Exceeds(v.severity) {
		v.severity = severity
	}
	state := Of(reason).State
	counts := severity.Exceeds(actuals.Info) || state == actuals.Resizing
	if counts && rank(state) > rank(v.state) {
		v.state = state
	}
}

// Result returns the worst state and the worst severity.
func (v Verdict) Result() (actuals.State, actuals.Severity) {
	return cmp.Or(v.state, actuals.OK), cmp.Or(v.severity, actuals.None)
}

func rank(state actuals.State) int {
	return slices.Index([]actuals.State{actuals.OK, actuals.Resizing, actuals.Unknown, actuals.Drift}, state)
}
