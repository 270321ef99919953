package events

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// RecordChanges records an Event for each finding above info that has started, and one for each that has ended.
func (r *Recorder) RecordChanges(changes track.Changes, now time.Time) {
	for _, finding := range changes.Ended {
		if finding.IsAlarm() {
			r.Record(observation.RefOf(finding), corev1.EventTypeNormal, string(finding.Reason)+"Ended", endedMessage(finding, now))
		}
	}
	// A pod has only so many places in the queue.
	for _, finding := range slices.SortedStableFunc(slices.Values(changes.Started), report.CompareHarm) {
		if finding.IsAlarm() {
			r.recordStart(finding, changes.IsFirst)
		}
	}
}

// recordStart names the Event after the finding. An agent that restarts cannot know whether the last one sent it, so it
// sends it again, and the API server refuses a second one.
func (r *Recorder) recordStart(finding *report.Finding, mayHaveBeenSent bool) {
	if r == nil || finding.Pod == "" {
		return
	}
	event := r.newEvent(observation.RefOf(finding), corev1.EventTypeWarning, string(finding.Reason), startedMessage(finding))
	identity := sha256.Sum256(fmt.Append(nil, finding.Key(), finding.Expected, finding.Actual))
	event.Name = fmt.Sprintf("%s.%.13x", component, identity)
	r.queue.push(queuedEvent{Event: event, isRecurrence: !mayHaveBeenSent})
}

func startedMessage(finding *report.Finding) string {
	message := finding.Message
	if finding.Container != "" {
		message = finding.Container + ": " + message
	}
	if finding.Cause == "" {
		return message
	}
	return fmt.Sprintf("%s. Cause (%s): %s Next: %s", message, finding.Cause, finding.Explanation, finding.Advice)
}

func endedMessage(finding *report.Finding, now time.Time) string {
	what := strings.Join(strings.Fields(finding.Container+" "+string(finding.Field)+" "+string(finding.Reason)), " ")
	message := fmt.Sprintf("%s has ended after %s", what, max(now.Sub(finding.Since), 0).Round(time.Second))
	if finding.Expected != "" && finding.Actual != "" {
		message += fmt.Sprintf("; it was %s in place of %s", finding.Actual, finding.Expected)
	}
	return message
}
