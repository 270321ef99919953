package report

import "github.com/kube-actuary/actuary/agent/actuals"

// DifferenceOf returns a wrong value as a pod's condition lists it.
func DifferenceOf(f *Finding) actuals.Difference {
	return actuals.Difference{
		Container: f.Container, Field: string(f.Field), Expected: f.Expected, Actual: f.Actual, KnownWriter: f.KnownWriter, Flapping: f.Flapping,
	}
}
