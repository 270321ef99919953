// Package settle tells a fault from a race between layers, and says when each finding starts and ends.
//
// The kernel can be ahead of a lagging watch, and no reading of a node is atomic. So a finding that would raise
// an alarm is held back until it has outlasted a settling time and a fresh read of every layer.
package settle

import (
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/agent/verify/reason"
)

const (
	// minSighting is how long a finding must have been in sight without a break, however long it has lasted in all.
	minSighting = 500 * time.Millisecond
	// noRaceAfter is how long a wrong value must have lasted for that time to count on after a resize.
	noRaceAfter = 3 * time.Second
	// forgetUnseenAfter outlasts kubelet's longest wait between two runs of a container.
	forgetUnseenAfter = 10 * time.Minute
)

// timeOf returns how long a finding must last.
func timeOf(settling verify.Settling) time.Duration {
	switch settling {
	case verify.AtRest:
		return minSighting
	case verify.KubeletDone:
		return time.Second
	case verify.CPUManager:
		return 30 * time.Second
	case verify.SlowExit:
		return 2 * time.Minute
	default:
		return 15 * time.Second
	}
}

// suspect is a finding that awaits confirmation.
type suspect struct {
	finding *verify.Finding
	// since is when its clock started. inSightSince is when it last came into sight, and is zero while it is out of it.
	since, inSightSince time.Time
	lastSeen            time.Time
	// rereadAt is when the last fresh read of every layer began.
	rereadAt time.Time
	// isInitial says that it was there when the node came into sight.
	isInitial bool
}

// dueFor returns the time from which a fresh read confirms the suspect, given what it looks like now.
func (s *suspect) dueFor(finding *verify.Finding) time.Time {
	settling := finding.Settling
	// The first report waits for each initial suspect, and cannot wait for minutes.
	if s.isInitial && settling == verify.SlowExit {
		settling = verify.InFlux
	}
	settled := s.since.Add(timeOf(settling))
	if sighted := s.inSightSince.Add(minSighting); sighted.After(settled) {
		return sighted
	}
	return settled
}

// awaitsReread is false for a suspect that is out of sight, or that has been read afresh and waits only for the runtime.
func (s *suspect) awaitsReread() bool {
	return !s.inSightSince.IsZero() && s.rereadAt.Before(s.dueFor(s.finding))
}

// Settler follows the findings about one pod, or about the node, from pass to pass. The zero Settler has seen none.
type Settler struct {
	// open has the findings that were reported and have not ended. Some may be out of sight.
	open     []*verify.Finding
	suspects []*suspect
	flaps    flaps
}

// Verdict is what a pass found.
type Verdict struct {
	At                 time.Time
	Findings, Suspects []*verify.Finding
	// CouldSee reports whether the pass would have found an earlier finding, if that still held.
	CouldSee func(*verify.Finding) bool
	// WasResized says that the allocation has changed since the last verdict.
	WasResized bool
	// IsFirstSight says that the pass before could not compare the API with the kernel.
	IsFirstSight bool
}

// Outcome is what to report after a pass. Started and Ended leave out the expected differences, such as rounding.
type Outcome struct {
	Findings, Started, Ended []*verify.Finding
}

// Past returns the part of a verify.Past that is about findings.
func (s *Settler) Past(hasCurrentRecords bool) verify.Past {
	past := verify.Past{Open: s.open}
	for _, suspect := range s.suspects {
		past.Suspects = append(past.Suspects, suspect.finding)
	}
	past.IsConfirmed = func(finding *verify.Finding) bool {
		if findLike(s.open, finding) != nil {
			return true
		}
		suspect := s.suspectLike(finding)
		if suspect == nil || suspect.inSightSince.IsZero() || suspect.finding.Expected != finding.Expected {
			return false
		}
		hasSettled := !suspect.rereadAt.Before(suspect.dueFor(finding))
		return hasSettled && (hasCurrentRecords || !finding.RestsOnRecord)
	}
	return past
}

// findLike returns the finding with the same key. One that goes from info to an alarm, or back, counts as another.
func findLike(findings []*verify.Finding, finding *verify.Finding) *verify.Finding {
	for _, other := range findings {
		if other.Field == finding.Field && other.IsAlarm() == finding.IsAlarm() && other.Key() == finding.Key() {
			return other
		}
	}
	return nil
}

func (s *Settler) suspectLike(finding *verify.Finding) *suspect {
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
			next = Earlier(next, suspect.dueFor(suspect.finding))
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

// HasOpenFindings reports whether anything has yet to end.
func (s *Settler) HasOpenFindings() bool { return len(s.open) > 0 }

// Update takes the next verdict.
func (s *Settler) Update(verdict Verdict) Outcome {
	s.updateSuspects(verdict)
	outcome := Outcome{Findings: s.flaps.steady(verdict)}
	var unseen []*verify.Finding
	for _, finding := range outcome.Findings {
		if finding.Class() != reason.Expected && findLike(s.open, finding) == nil {
			outcome.Started = append(outcome.Started, finding)
		}
	}
	for _, earlier := range s.open {
		switch {
		case earlier.Class() == reason.Expected || findLike(outcome.Findings, earlier) != nil:
			// It has no end to report, or it goes on.
		case verdict.CouldSee(earlier):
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

func (s *Settler) updateSuspects(verdict Verdict) {
	var suspects []*suspect
	for _, finding := range verdict.Suspects {
		suspects = append(suspects, s.follow(finding, verdict))
	}
	// The time of a wrong value adds up across the runs of a container that keeps dying, and across resizes.
	for _, earlier := range s.suspects {
		key := earlier.finding.Key()
		isStillThere := verify.Find(verdict.Suspects, key) != nil || verify.Find(verdict.Findings, key) != nil
		isOutOfSight := !isStillThere && earlier.finding.IsWrongValue() && !verdict.CouldSee(earlier.finding)
		if !isOutOfSight {
			continue
		}
		if !earlier.inSightSince.IsZero() {
			earlier.lastSeen = verdict.At
			earlier.inSightSince = time.Time{}
		}
		if verdict.At.Sub(earlier.lastSeen) < forgetUnseenAfter {
			suspects = append(suspects, earlier)
		}
	}
	s.suspects = suspects
}

// follow returns the suspect for a finding, with the clock of an earlier one if that is the same fault.
func (s *Settler) follow(finding *verify.Finding, verdict Verdict) *suspect {
	now := verdict.At
	next := &suspect{finding: finding, since: now, inSightSince: now, lastSeen: now, isInitial: verdict.IsFirstSight}
	earlier := s.suspectLike(finding)
	if earlier == nil {
		return next
	}
	wasInSight := !earlier.inSightSince.IsZero()
	hasSameAllocation := earlier.finding.Expected == finding.Expected
	if wasInSight && hasSameAllocation {
		earlier.finding = finding
		return earlier
	}
	// A difference from another allocation may be another race. It is not if the value has stayed where it was, or if
	// the last difference lasted far longer than a race does.
	if wasInSight {
		earlier.lastSeen = now
	}
	isSameFault := hasSameAllocation || earlier.finding.Actual == finding.Actual || earlier.lastSeen.Sub(earlier.since) >= noRaceAfter
	if isSameFault && finding.IsWrongValue() {
		next.since = earlier.since
	}
	return next
}
