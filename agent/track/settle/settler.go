// Package settle tells a fault from a race between layers, and says when each finding starts and ends.
//
// The kernel can be ahead of a lagging watch, and no reading of a node is atomic. So a candidate is held back until it has
// outlasted its settling time and a fresh read of every layer.
package settle

import (
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// Settler follows the findings about one pod, or about the node, from pass to pass. The zero Settler has seen none.
type Settler struct {
	// open has the findings that were reported and have not ended. Some may be out of sight.
	open     []*verify.Candidate
	suspects []*suspect
	flaps    flaps
}

// Input is what a pass found.
type Input struct {
	At time.Time
	// Candidates becomes the Settler's own, so it must be a copy of what was judged.
	Candidates []*verify.Candidate
	// Generation is the Pod's.
	Generation int64
	// CouldSee reports whether the pass would have found an earlier finding, if that still held.
	CouldSee func(*verify.Candidate) bool
	// HasCurrentRecords says that the runtime has described the pod since it last changed.
	HasCurrentRecords bool
	// WasResized says that the allocation has changed since the last verdict.
	WasResized bool
	// IsFirstSight says that the pass before could not compare the API with the kernel.
	IsFirstSight bool
	// IsFinal says that the node cannot be read again, so that nothing is held back.
	IsFinal bool
}

// Outcome is what to report after a pass.
type Outcome struct {
	// Findings has what is believed, and Suspects the candidates that may be only a race.
	Findings, Suspects []*verify.Candidate
	// Started and Ended leave out the expected differences, such as rounding. A finding starts again with each new wrong value.
	Started, Ended []*verify.Candidate
}

// Complete stores the diagnosis of each of Findings, and returns them. So a finding that is kept while its container
// is down, or that ends, has the cause and the words that it had then.
func (o Outcome) Complete(diagnosed []*report.Finding) []*report.Finding {
	stored := make([]*report.Finding, len(diagnosed))
	for i, finding := range o.Findings {
		finding.Finding = *diagnosed[i]
		stored[i] = &finding.Finding
	}
	return stored
}

// Open returns the findings that were reported and have not ended.
func (s *Settler) Open() []*verify.Candidate { return s.open }

// Update takes the next verdict, and gives each candidate the time that it began.
func (s *Settler) Update(input Input) Outcome {
	believed, suspects := s.partition(&input)
	outcome := Outcome{Findings: s.flaps.steady(believed, &input), Suspects: suspects}
	for _, finding := range outcome.Findings {
		earlier := FindLike(s.open, finding)
		if finding.Class() != actuals.Expected && (earlier == nil || !finding.HasSameValue(earlier)) {
			outcome.Started = append(outcome.Started, finding)
		}
	}
	var unseen []*verify.Candidate
	for _, earlier := range s.open {
		switch {
		case earlier.Class() == actuals.Expected || FindLike(outcome.Findings, earlier) != nil:
			// It has no end to report, or it goes on.
		case input.CouldSee(earlier):
			outcome.Ended = append(outcome.Ended, earlier)
		default:
			unseen = append(unseen, earlier)
		}
	}
	s.open = outcome.Findings
	if len(unseen) > 0 {
		s.open = slices.Concat(outcome.Findings, unseen)
	}
	return outcome
}

// partition divides the candidates into those that are believed and those that are not yet.
func (s *Settler) partition(input *Input) (believed, suspected []*verify.Candidate) {
	var suspects []*suspect
	for _, finding := range input.Candidates {
		s.date(finding, input.At)
		if input.IsFinal || finding.Settling == verify.AtOnce || FindLike(s.open, finding) != nil {
			believed = append(believed, finding)
			continue
		}
		followed := follow(s.suspectLike(finding), finding, input)
		if !followed.awaitsReread() && (input.HasCurrentRecords || !finding.RestsOnRecord) {
			believed = append(believed, finding)
			continue
		}
		suspects = append(suspects, followed)
		suspected = append(suspected, finding)
		if finding.Meanwhile != nil {
			s.date(finding.Meanwhile, input.At)
			believed = append(believed, finding.Meanwhile)
		}
	}
	for _, earlier := range s.suspects {
		if verify.Find(input.Candidates, earlier.finding.Key()) == nil && earlier.outlastsAbsence(input) {
			suspects = append(suspects, earlier)
		}
	}
	s.suspects = suspects
	return believed, suspected
}

// date gives a candidate the time that its value was first seen, unless the node shows when it began.
func (s *Settler) date(finding *verify.Candidate, now time.Time) {
	if !finding.Since.IsZero() {
		return
	}
	earlier := verify.Find(s.open, finding.Key())
	if suspect := s.suspectLike(finding); suspect != nil {
		earlier = suspect.finding
	}
	finding.Since = now
	if earlier != nil && finding.HasSameValue(earlier) {
		finding.Since = earlier.Since
	}
}

// FindLike returns the finding with the same key, or nil. One that goes from info to an alarm, or back, counts as another.
func FindLike(findings []*verify.Candidate, finding *verify.Candidate) *verify.Candidate {
	for _, other := range findings {
		if other.Field == finding.Field && other.IsAlarm() == finding.IsAlarm() && other.Key() == finding.Key() {
			return other
		}
	}
	return nil
}

func (s *Settler) suspectLike(finding *verify.Candidate) *suspect {
	for _, suspect := range s.suspects {
		if suspect.finding.Key() == finding.Key() {
			return suspect
		}
	}
	return nil
}

// NextReread returns when a fresh read can first confirm a suspect, or zero.
func (s *Settler) NextReread() time.Time {
	var next time.Time
	for _, suspect := range s.suspects {
		if suspect.awaitsReread() {
			next = Earlier(next, suspect.due())
		}
	}
	return next
}

// NextVerdict returns when what is reported changes although no layer does, or zero.
func (s *Settler) NextVerdict(now time.Time) time.Time { return s.flaps.next(now) }

// Earlier returns the earlier of two times. Zero stands for never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// WasReread notes a fresh read of every layer, and when it began.
func (s *Settler) WasReread(startedAt time.Time) {
	for _, suspect := range s.suspects {
		suspect.rereadAt = startedAt
	}
}

// IsDecided reports whether all that was suspect when the node came into sight is confirmed or gone.
// Until then a report of OK would be no more than a guess.
func (s *Settler) IsDecided() bool {
	return !slices.ContainsFunc(s.suspects, func(suspect *suspect) bool { return suspect.isInitial && suspect.awaitsReread() })
}
