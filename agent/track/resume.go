package track

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/settle"
	"github.com/kube-actuary/actuary/agent/verify"
)

// This file joins the history that an earlier agent left to what is seen now.

// resume takes up the history, in the first pass that sees both the pods and their cgroups.
func (p pass) resume() {
	if p.hasResumed || !p.stated.Sees.API || !p.stated.Sees.Kernel {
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
func openIn(timeline []report.Change) []*verify.Candidate {
	var open []*verify.Candidate
	for _, change := range timeline {
		if change.Kind != report.FindingStarted && change.Kind != report.FindingEnded {
			continue
		}
		finding := &verify.Candidate{RestsOnRecord: change.Reason == actuals.RuntimeMismatch, Finding: report.Finding{
			Reason: change.Reason, Severity: change.Severity, Namespace: change.Namespace, Pod: change.Pod, UID: change.UID, Container: change.Container,
			Field: change.Field, Values: report.Comparison{Expected: change.From, Actual: change.To}, Since: change.Since,
		}}
		earlier := settle.FindLike(open, finding)
		open = slices.DeleteFunc(open, func(other *verify.Candidate) bool { return other == earlier })
		if change.Kind == report.FindingStarted {
			open = append(open, finding)
		}
	}
	return open
}

// keepInheritedStarts gives candidates the times at which an earlier agent first saw them.
func (pod *trackedPod) keepInheritedStarts(candidates []*verify.Candidate) {
	for _, earlier := range pod.inherited {
		if finding := settle.FindLike(candidates, earlier); finding != nil && finding.Since.IsZero() && finding.HasSameValue(earlier) {
			finding.Since = earlier.Since
		}
	}
}

// settleInherited lets go of each inherited finding that has been confirmed, or that has ended while no agent ran.
func (p pass) settleInherited(pod *trackedPod, outcome settle.Outcome, couldSee func(*verify.Candidate) bool) {
	var undecided []*verify.Candidate
	for _, earlier := range pod.inherited {
		switch {
		case settle.FindLike(outcome.Findings, earlier) != nil:
			// It goes on, and the settler will report its end.
		case verify.Find(outcome.Suspects, earlier.Key()) != nil || !couldSee(earlier):
			undecided = append(undecided, earlier)
		default:
			p.endUnwatched(earlier)
		}
	}
	pod.inherited = undecided
}

// endUnwatched ends findings in the history only. No consumer was told that they started.
func (p pass) endUnwatched(findings ...*verify.Candidate) {
	for _, finding := range findings {
		end := findingChange(report.FindingEnded, &finding.Finding, p.now)
		end.Unwatched = true
		p.options.History.Add(end)
	}
}
