package settle

import (
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

const (
	// A mismatch counts as flapping when it comes for the third time, or has changed its wrong value twice.
	flapEpisodes     = 3
	flapValueChanges = 2
	// calmAfter is how long it must then stay as it is to be believed, and forgetAfter to start anew.
	calmAfter   = 2 * time.Minute
	forgetAfter = 10 * time.Minute
	// shortestWait is the least time that a flapping mismatch gets to come back.
	shortestWait = 10 * time.Second
)

// flaps makes one steady finding of a value that two writers fight over. Each turn of the fight would otherwise
// be a write to the Node, and an Event.
type flaps []*flap

type flap struct {
	// shown is what is reported while it flaps.
	shown *verify.Candidate
	// actual is the wrong value that was last seen. isAway says that the value has been right since changedAt.
	actual    report.Value
	isAway    bool
	changedAt time.Time

	episodes, valueChanges int
	// longestAway is the longest that the value has been right before it went wrong again.
	longestAway time.Duration
}

// steadyUntil returns the end of the time in which shown stands for the finding. It is zero if it does not flap.
func (f *flap) steadyUntil() time.Time {
	switch {
	case f.isAway && f.episodes >= flapEpisodes:
		// A fight that has missed two of its turns is over, and a fault that has ended must not page.
		return f.changedAt.Add(min(max(2*f.longestAway, shortestWait), calmAfter))
	case !f.isAway && (f.episodes >= flapEpisodes || f.valueChanges >= flapValueChanges):
		return f.changedAt.Add(calmAfter)
	default:
		return time.Time{}
	}
}

// see takes the finding of a pass, and returns the one to report.
func (f *flap) see(finding *verify.Candidate, now time.Time) *verify.Candidate {
	wasSteady := now.Before(f.steadyUntil())
	if !wasSteady || finding.Severity.Exceeds(f.shown.Severity) {
		f.shown = finding
	}
	switch {
	case f.isAway:
		f.episodes++
		f.longestAway = max(f.longestAway, now.Sub(f.changedAt))
		f.changedAt = now
	case finding.Values.Actual != f.actual:
		f.valueChanges++
		f.changedAt = now
	}
	f.isAway = false
	f.actual = finding.Values.Actual
	if now.Before(f.steadyUntil()) {
		return f.marked()
	}
	return finding
}

func (f *flap) marked() *verify.Candidate {
	finding := f.shown.Copy()
	finding.Flapping = true
	finding.Away = f.isAway
	return finding
}

// steady returns the believed findings with each flapping one held steady, also while it is away for a moment.
func (all *flaps) steady(believed []*verify.Candidate, input *Input) []*verify.Candidate {
	now := input.At
	*all = slices.DeleteFunc(*all, func(f *flap) bool { return input.WasResized || now.Sub(f.changedAt) > forgetAfter })
	findings := slices.Clone(believed)
	for i, finding := range findings {
		if finding.Field != "" && finding.Kill == nil && finding.IsAlarm() {
			findings[i] = all.of(finding, now).see(finding, now)
		}
	}
	for _, f := range *all {
		if FindLike(believed, f.shown) != nil || !input.CouldSee(f.shown) {
			continue
		}
		if !f.isAway {
			f.isAway = true
			f.changedAt = now
		}
		if now.Before(f.steadyUntil()) {
			findings = append(findings, f.marked())
		}
	}
	return findings
}

func (all *flaps) of(finding *verify.Candidate, now time.Time) *flap {
	for _, f := range *all {
		if f.shown.Key() == finding.Key() {
			return f
		}
	}
	first := &flap{shown: finding, actual: finding.Values.Actual, changedAt: now, episodes: 1}
	*all = append(*all, first)
	return first
}

// next returns when a finding stops being held steady, or zero.
func (all flaps) next(now time.Time) time.Time {
	var next time.Time
	for _, f := range all {
		if until := f.steadyUntil(); until.After(now) {
			next = Earlier(next, until)
		}
	}
	return next
}
