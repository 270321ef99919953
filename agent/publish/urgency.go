package publish

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/track"
)

// urgentFacts is the part of a report whose changes may have to be written at once.
type urgentFacts struct {
	state      actuals.State
	severity   actuals.Severity
	unreadable []actuals.Layer
	// alarmReasons has the reason of each finding above info. alarms has those findings, unless the state is Drift.
	alarmReasons []actuals.Reason
	alarms       string
	// shrunk has the totals of each pod that would come back larger.
	shrunk map[types.UID]actuals.Totals
	hold   holdState
}

type holdState int

const (
	notHeld holdState = iota
	held
	released
)

func stateOf(hold *actuals.Hold) holdState {
	switch {
	case hold == nil:
		return notHeld
	case hold.Released:
		return released
	default:
		return held
	}
}

func urgentFactsOf(r *track.Result, hold *actuals.Hold) *urgentFacts {
	h := &urgentFacts{state: r.State, severity: r.Severity, unreadable: r.Unreadable, shrunk: map[types.UID]actuals.Totals{}, hold: stateOf(hold)}
	var alarms strings.Builder
	for _, finding := range r.UnsortedFindings() {
		if !finding.IsAlarm() {
			continue
		}
		if !slices.Contains(h.alarmReasons, finding.Reason) {
			h.alarmReasons = append(h.alarmReasons, finding.Reason)
		}
		if r.State != actuals.Drift {
			fmt.Fprintln(&alarms, finding.Key(), finding.Reason, finding.Severity, finding.Expected, finding.Actual)
		}
	}
	h.alarms = alarms.String()
	for _, pod := range r.Pods {
		if pod.Totals.Replacement != pod.Totals.Corrected {
			h.shrunk[pod.UID] = pod.Totals
		}
	}
	return h
}

// urgentFactsOnNode returns as much of an earlier agent's urgent facts as its annotation shows.
func urgentFactsOnNode(summary *actuals.Actuals) *urgentFacts {
	h := &urgentFacts{
		state: summary.State, severity: summary.Severity, unreadable: summary.Unreadable,
		shrunk: map[types.UID]actuals.Totals{}, hold: stateOf(summary.Hold),
	}
	for reason := range summary.Counts {
		h.alarmReasons = append(h.alarmReasons, reason)
	}
	for _, pod := range summary.Pods {
		h.shrunk[pod.UID] = actuals.Totals{Corrected: pod.Corrected, Replacement: pod.Replacement}
	}
	return h
}

// cannotWait reports whether readers must be told at once, given what they were last told.
func (h *urgentFacts) cannotWait(told *urgentFacts) bool {
	return h.hold != told.hold || !slices.Equal(h.unreadable, told.unreadable) || h.hasNewShrink(told) || h.hasNewAlarm(told)
}

// hasNewShrink reports whether a pod has come to look smaller than its replacement. Karpenter acts on that within 20 s.
func (h *urgentFacts) hasNewShrink(told *urgentFacts) bool {
	for uid, totals := range h.shrunk {
		before := told.shrunk[uid]
		hasShrunkFurther := totals.Corrected.Max(before.Corrected) != totals.Corrected
		if totals.Replacement != before.Replacement || hasShrunkFurther {
			return true
		}
	}
	return false
}

// hasNewAlarm reports whether a finding above info has started or ended. On a node that stays in Drift only a worse one
// counts: one of a higher severity or a new reason.
func (h *urgentFacts) hasNewAlarm(told *urgentFacts) bool {
	isDrift := h.state == actuals.Drift
	if isDrift != (told.state == actuals.Drift) {
		return true
	}
	if !isDrift {
		alarmHasEnded := told.severity.Exceeds(actuals.Info) && !h.severity.Exceeds(actuals.Info)
		return h.alarms != told.alarms || alarmHasEnded
	}
	isNew := func(reason actuals.Reason) bool { return !slices.Contains(told.alarmReasons, reason) }
	return h.severity.Exceeds(told.severity) || slices.ContainsFunc(h.alarmReasons, isNew)
}
