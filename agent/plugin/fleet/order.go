package fleet

import "github.com/kube-actuary/actuary/agent/actuals"

// States returns the states, worst first.
func States() []actuals.State {
	return []actuals.State{actuals.Drift, actuals.Unknown, actuals.Resizing, actuals.OK}
}

// Counts is a number of nodes or pods for each state.
type Counts map[actuals.State]int

// Worst returns the worst state that was counted. With nothing counted it is Unknown, as nothing was seen.
func (c Counts) Worst() actuals.State {
	for _, state := range States() {
		if c[state] > 0 {
			return state
		}
	}
	return actuals.Unknown
}

// CompareSeverities orders the worse severity first.
func CompareSeverities(a, b actuals.Severity) int {
	switch {
	case a.Exceeds(b):
		return -1
	case b.Exceeds(a):
		return 1
	default:
		return 0
	}
}
