package condition

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// differencesOf returns every wrong value, whether or not it raises an alarm.
func differencesOf(findings []*report.Finding) []actuals.Difference {
	var values []actuals.Difference
	for _, finding := range findings {
		if finding.IsWrongValue() {
			values = append(values, report.DifferenceOf(finding))
		}
	}
	return values
}

// hasNewRisk reports whether the wanted message lists a value that makes a resize harmful, and the stored one does not.
// A user who has only the condition would be misled until that is written.
func hasNewRisk(storedMessage, wantedMessage string) bool {
	stored, storedErr := actuals.ReadDifferences(storedMessage)
	wanted, wantedErr := actuals.ReadDifferences(wantedMessage)
	// A list that is missing or cut stops a resize anyway.
	if storedErr != nil || wantedErr != nil || stored.Omitted > 0 {
		return false
	}
	isUntold := func(value actuals.Difference) bool {
		var told actuals.Difference
		if i := slices.IndexFunc(stored.Values, value.IsAbout); i >= 0 {
			told = stored.Values[i]
		}
		hasNewWriter := value.KnownWriter != "" && told.KnownWriter == ""
		raised, isRaised := value.RaisedMemoryLimit()
		toldRaised, wasRaised := told.RaisedMemoryLimit()
		return hasNewWriter || (isRaised && (!wasRaised || toldRaised.Less(raised)))
	}
	return wanted.Omitted > 0 || slices.ContainsFunc(wanted.Values, isUntold)
}
