package agent

import (
	"fmt"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// addWhatDependsOnTheTime is for a snapshot that does not say when it was taken. result is the report at the earliest time
// that is possible, and later is one for much later. An alarm that only the second has is neither stated nor left unsaid.
func addWhatDependsOnTheTime(result, later *report.Report) {
	for _, alarm := range later.Findings {
		isStated := slices.ContainsFunc(result.Findings, func(f report.Finding) bool {
			return f.UID == alarm.UID && f.Container == alarm.Container && f.Reason == alarm.Reason && f.Severity == alarm.Severity
		})
		if isStated || !alarm.Severity.Exceeds(actuals.Info) {
			continue
		}
		place := slices.IndexFunc(result.Findings, func(f report.Finding) bool { return !f.Severity.Exceeds(actuals.Info) })
		if place < 0 {
			place = len(result.Findings)
		}
		result.Findings = slices.Insert(result.Findings, place, report.Finding{
			Reason: actuals.Unverifiable, Severity: actuals.Warning, Since: result.ObservedAt,
			Namespace: alarm.Namespace, Pod: alarm.Pod, UID: alarm.UID, Container: alarm.Container,
			Message: fmt.Sprintf("whether this is %s depends on when the snapshot was taken, and it has no takenAt in snapshot.json", alarm.Reason),
			Advice:  `Add a snapshot.json with that time, such as {"takenAt": "2026-12-25T04:17:13Z"}.`,
		})
		if result.State != actuals.Drift {
			result.State = actuals.Unknown
		}
		if !result.Severity.Exceeds(actuals.Info) {
			result.Severity = actuals.Warning
		}
	}
}
