package track

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/settle"
	"github.com/kube-actuary/actuary/agent/verify"
)

// Changes is what has happened between two reports. It is worked out here once, for every consumer.
type Changes struct {
	// Started and Ended have the findings that did so, without expected differences such as rounding. One that is out
	// of sight has not ended. One that goes from info to an alarm ends, and starts anew. One that gets another
	// wrong value only starts anew.
	Started, Ended []*report.Finding
	// Timeline has the same, with each new value of a layer, restart, OOM kill and deletion, oldest first.
	Timeline []report.Change
	// Judged has the pods that have a new verdict, and Gone those that have left the node.
	Judged []*JudgedPod
	Gone   []types.UID
	// IsFirst says that there was no report before. What has started may then have been there all along.
	IsFirst bool
}

func (p pass) record(changes ...report.Change) {
	p.changes.Timeline = append(p.changes.Timeline, changes...)
	for _, change := range changes {
		p.options.History.Add(change)
	}
}

// recordFinding records the start or the end of a finding. A start that an earlier agent has recorded is not doubled.
func (p pass) recordFinding(kind report.ChangeKind, finding *verify.Candidate) {
	change := findingChange(kind, &finding.Finding, p.now)
	p.changes.Timeline = append(p.changes.Timeline, change)
	if !isWorthKeeping(&finding.Finding) {
		return
	}
	if kind == report.FindingStarted {
		if earlier := settle.FindLike(openIn(p.options.History.Of(change.UID)), finding); earlier != nil && finding.HasSameValue(earlier) {
			return
		}
	}
	p.options.History.Add(change)
}

// isWorthKeeping leaves out of the history the info that every resize and deletion brings, and that of what is not checked.
func isWorthKeeping(finding *report.Finding) bool {
	isWaitingResize := finding.Class() == actuals.Resize && finding.Reason != actuals.ResizeInProgress
	return finding.IsAlarm() || finding.Class() == actuals.Mismatch || isWaitingResize
}

// notePresence records the deletion of a pod that the API had at the last look. object is nil if it does not have it now.
func (p pass) notePresence(pod *trackedPod, object *corev1.Pod) {
	last := pod.inAPI
	pod.inAPI = observation.PodRef{}
	switch {
	case object != nil:
		pod.inAPI = pod.layers.Ref()
	case last.UID != "":
		p.record(report.Change{At: p.now, Kind: report.PodDeleted, Namespace: last.Namespace, Pod: last.Name, UID: last.UID})
	}
}

func (p pass) recordOutcome(outcome settle.Outcome) {
	for _, finding := range outcome.Ended {
		p.recordFinding(report.FindingEnded, finding)
		p.changes.Ended = append(p.changes.Ended, &finding.Finding)
	}
	for _, finding := range outcome.Started {
		p.recordFinding(report.FindingStarted, finding)
		p.changes.Started = append(p.changes.Started, &finding.Finding)
	}
}

func findingChange(kind report.ChangeKind, finding *report.Finding, now time.Time) report.Change {
	return report.Change{
		At: now, Kind: kind, Namespace: finding.Namespace, Pod: finding.Pod, UID: finding.UID,
		Container: finding.Container, Field: finding.Field, From: finding.Values.Expected, To: finding.Values.Actual,
		Reason: finding.Reason, Severity: finding.Severity, Since: finding.Since,
	}
}
