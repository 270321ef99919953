// Package settle tells a fault from a race between layers.
//
// The kernel can be ahead of a lagging watch, and no reading of a node is atomic. So a finding that would raise
// an alarm is held back until it has outlasted a settling time and a fresh read of every layer.
package settle

import (
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
)

// Times is how long a finding must last.
type Times struct {
	// Steady is for a pod that is at rest.
	Steady time.Duration
	// InFlux is for a pod that started, stopped or was resized in the last minute.
	InFlux time.Duration
}

// DefaultTimes returns the times that the agent and the CLI use.
func DefaultTimes() Times { return Times{Steady: 500 * time.Millisecond, InFlux: 15 * time.Second} }

type suspect struct {
	finding    report.Finding
	since, due time.Time
	// initial says that it was there when the node first came into sight.
	initial bool
}

// Tracker follows findings from pass to pass. It is not safe for concurrent use.
type Tracker struct {
	times     Times
	firstSeen map[verify.Key]time.Time
	confirmed map[verify.Key]report.Finding
	suspects  map[verify.Key]suspect
	flaps     flaps
	// sighted says that the last pass could compare the API with the kernel.
	sighted bool
}

// NewTracker returns a Tracker that has seen nothing.
func NewTracker(times Times) *Tracker { return &Tracker{times: times, flaps: flaps{}} }

// Due returns the suspects that a fresh read may confirm, if it starts at now or later.
func (t *Tracker) Due(now time.Time) []report.Finding {
	var due []report.Finding
	for _, s := range t.suspects {
		if !s.due.After(now) {
			due = append(due, s.finding)
		}
	}
	return due
}

// Open returns the findings that are confirmed or suspected.
func (t *Tracker) Open() []report.Finding {
	open := make([]report.Finding, 0, len(t.confirmed)+len(t.suspects))
	for _, finding := range t.confirmed {
		open = append(open, finding)
	}
	for _, s := range t.suspects {
		open = append(open, s.finding)
	}
	return open
}

// Next returns when the first suspect falls due.
func (t *Tracker) Next() (time.Time, bool) {
	var next time.Time
	for _, s := range t.suspects {
		if next.IsZero() || s.due.Before(next) {
			next = s.due
		}
	}
	return next, !next.IsZero()
}

// IsDecided reports whether all that was suspect when the node came into sight is confirmed or gone.
// Until then a report of OK would be no more than a guess.
func (t *Tracker) IsDecided() bool {
	for _, s := range t.suspects {
		if s.initial {
			return false
		}
	}
	return true
}

// Verify judges an observation that was read afresh for the suspects that were due at startedAt.
func (t *Tracker) Verify(observation *verify.Observation, options verify.Options, startedAt time.Time) verify.Digest {
	options.FirstSeen = t.firstSeen
	options.IsConfirmed = func(finding report.Finding) bool {
		key := verify.KeyOf(finding)
		_, confirmed := t.confirmed[key]
		s, suspected := t.suspects[key]
		return confirmed || suspected && !s.due.After(startedAt) && s.finding.Expected == finding.Expected
	}
	result := verify.Verify(observation, options)
	t.flaps.steady(result.Digest, observation.At)
	t.record(result, observation)
	return result.Digest
}

func (t *Tracker) record(result verify.Result, observation *verify.Observation) {
	now := observation.At
	firstSeen := make(map[verify.Key]time.Time, len(result.Findings))
	note := func(key verify.Key) {
		firstSeen[key] = now
		if at, ok := t.firstSeen[key]; ok {
			firstSeen[key] = at
		}
	}
	t.confirmed = map[verify.Key]report.Finding{}
	for _, finding := range result.Findings {
		note(verify.KeyOf(finding))
		if finding.Severity.Exceeds(actuals.Info) {
			t.confirmed[verify.KeyOf(finding)] = finding
		}
	}

	suspects := make(map[verify.Key]suspect, len(result.Suspects))
	for _, found := range result.Suspects {
		key := verify.KeyOf(found.Finding)
		note(key)
		s, ok := t.suspects[key]
		// A difference from another allocation is another race, and starts its own clock.
		if !ok || s.finding.Expected != found.Expected {
			s = suspect{since: now, initial: !t.sighted}
		}
		s.finding, s.due = found.Finding, s.since.Add(t.times.Steady)
		if found.InFlux {
			s.due = s.since.Add(t.times.InFlux)
		}
		suspects[key] = s
	}
	t.firstSeen, t.suspects = firstSeen, suspects
	// A node that stays Unknown for one unreadable file is in sight all the same.
	t.sighted = result.State != actuals.Unknown || result.Coverage.Checked > 0
}
