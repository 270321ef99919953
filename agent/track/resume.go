package track

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// This file joins the history that an earlier agent left to what is seen now.

// resume takes up the history, in the first pass that sees both the pods and their cgroups.
func (p pass) resume() {
	if p.hasResumed || !p.isInSight() {
		return
	}
	p.hasResumed = true
	for _, uid := range p.options.History.UIDs() {
		timeline := p.options.History.Of(uid)
		pod := p.pods[uid]
		if pod == nil {
			p.endUnwatched(openIn(timeline)...)
		} else {
			pod.inherited = openIn(timeline)
		}
		if pod == nil || pod.layers.Object == nil {
			p.resumeDeleted(pod, timeline)
		}
	}
}

// resumeDeleted is for a pod that the API does not have. The pod is nil if no other layer has it either.
func (p pass) resumeDeleted(pod *trackedPod, timeline []report.Change) {
	if i := slices.IndexFunc(timeline, func(change report.Change) bool { return change.Kind == report.PodDeleted }); i >= 0 {
		deletion := timeline[i]
		isTimeKnown := !deletion.Unwatched && !deletion.At.After(p.now)
		if pod != nil && pod.orphaned != nil && isTimeKnown {
			pod.orphaned.Since = deletion.At
		}
		return
	}
	// A static pod with no mirror is an orphan that the API never had.
	if !slices.ContainsFunc(timeline, func(change report.Change) bool { return change.Reason == actuals.Orphan }) {
		last := timeline[len(timeline)-1]
		p.options.History.Add(report.Change{At: p.now, Kind: report.PodDeleted, Namespace: last.Namespace, Pod: last.Pod, UID: last.UID, Unwatched: true})
	}
}

// openIn returns the findings that have started in a timeline, and not ended.
func openIn(timeline []report.Change) []*verify.Finding {
	var open []*verify.Finding
	for _, change := range timeline {
		if change.Kind != report.FindingStarted && change.Kind != report.FindingEnded {
			continue
		}
		finding := &verify.Finding{
			Reason: change.Reason, Severity: change.Severity, Pod: observation.PodRef{Namespace: change.Namespace, Name: change.Pod, UID: change.UID},
			Container: change.Container, Field: change.Field, Expected: change.From, Actual: change.To, Since: change.Since,
			RestsOnRecord: change.Reason == actuals.RuntimeMismatch,
		}
		open = slices.DeleteFunc(open, isLike(finding))
		if change.Kind == report.FindingStarted {
			open = append(open, finding)
		}
	}
	return open
}

// isLike returns a test for the same finding. One that goes from info to an alarm, or back, counts as another.
func isLike(finding *verify.Finding) func(*verify.Finding) bool {
	return func(other *verify.Finding) bool {
		return other.Key() == finding.Key() && other.IsAlarm() == finding.IsAlarm()
	}
}

// keepInheritedStarts gives the findings of a new result the times at which an earlier agent first saw them.
func (pod *trackedPod) keepInheritedStarts() {
	for _, earlier := range pod.inherited {
		for _, finding := range slices.Concat(pod.result.Findings, pod.result.Suspects) {
			// A resize has its own start, from the Pod's condition.
			hasOwnStart := finding.Eviction != nil
			if isLike(earlier)(finding) && !hasOwnStart && !earlier.Since.IsZero() && earlier.Since.Before(finding.Since) {
				finding.Since = earlier.Since
			}
		}
	}
}

// settleInherited lets go of each inherited finding that has been confirmed, or that has ended while no agent ran.
func (p pass) settleInherited(pod *trackedPod, findings, suspects []*verify.Finding, couldSee func(*verify.Finding) bool) {
	var undecided []*verify.Finding
	for _, earlier := range pod.inherited {
		switch {
		case slices.ContainsFunc(findings, isLike(earlier)):
			// It goes on, and the settler will report its end.
		case verify.Find(suspects, earlier.Key()) != nil || !couldSee(earlier):
			undecided = append(undecided, earlier)
		default:
			p.endUnwatched(earlier)
		}
	}
	pod.inherited = undecided
}

// endUnwatched ends findings in the history only. No consumer was told that they started.
func (p pass) endUnwatched(findings ...*verify.Finding) {
	for _, finding := range findings {
		end := findingChange(report.FindingEnded, finding, p.now)
		end.Unwatched = true
		p.options.History.Add(end)
	}
}
