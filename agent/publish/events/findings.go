package events

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// RecordChanges records an Event for each finding above info that has started, and one for each that has ended.
// An OOM kill is only info, and gets one all the same.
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
		} else if finding.Class() == actuals.OverLimit {
			r.recordKill(finding, now)
		}
	}
}

// recordKill sends one Event for the like kills of a container in each period, so that a crash loop makes few writes.
func (r *Recorder) recordKill(finding *report.Finding, now time.Time) {
	const (
		period = 15 * time.Minute
		// eventsLast is the API server's default. An agent that starts must not tell of older kills again.
		eventsLast = time.Hour
	)
	if r == nil || now.Sub(finding.Since) > eventsLast {
		return
	}
	maps.DeleteFunc(r.toldKills, func(_ string, at time.Time) bool { return now.Sub(at) > period })
	identity := fmt.Sprint(finding.Key(), finding.Cause, finding.Expected)
	if _, wasTold := r.toldKills[identity]; wasTold {
		return
	}
	r.toldKills[identity] = now
	event := r.newEvent(observation.RefOf(finding), corev1.EventTypeWarning, string(finding.Reason), startedMessage(finding))
	// An agent that restarts sends it again, and the API server refuses the name.
	event.Name = nameFor(fmt.Append(nil, identity, finding.Since.Truncate(period).Unix()))
	finding.AttachTo(event)
	r.queue.push(queuedEvent{Event: event})
}

func nameFor(identity []byte) string {
	return fmt.Sprintf("%s.%.13x", component, sha256.Sum256(identity))
}

// recordStart names the Event after the finding. An agent that restarts cannot know whether the last one sent it, so it
// sends it again, and the API server refuses a second one.
func (r *Recorder) recordStart(finding *report.Finding, mayHaveBeenSent bool) {
	if r == nil || finding.Pod == "" {
		return
	}
	event := r.newEvent(observation.RefOf(finding), corev1.EventTypeWarning, string(finding.Reason), startedMessage(finding))
	event.Name = nameFor(fmt.Append(nil, finding.Key(), finding.Expected, finding.Actual))
	if finding.Reason == actuals.KilledBelowLimit {
		finding.AttachTo(event)
	}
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
