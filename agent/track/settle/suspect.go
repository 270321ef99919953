package settle

import (
	"time"

	"github.com/kube-actuary/actuary/agent/verify"
)

const (
	// minSighting is how long a candidate must have been in sight without a break, however long it has lasted in all.
	minSighting = time.Duration(verify.AtRest)
	// noRaceAfter is how long a wrong value must have lasted for that time to count on after a resize.
	noRaceAfter = 3 * time.Second
	// forgetUnseenAfter outlasts kubelet's longest wait between two runs of a container.
	forgetUnseenAfter = 10 * time.Minute
)

// suspect is a candidate that awaits confirmation.
type suspect struct {
	finding *verify.Candidate
	// generation is that of the Pod, for as long as the suspect has been in sight.
	generation int64
	// since is when its clock started. inSightSince is when it last came into sight, and is zero while it is out of it.
	since, inSightSince time.Time
	lastSeen            time.Time
	// rereadAt is when the last fresh read of every layer began.
	rereadAt time.Time
	// isInitial says that it was there when the node came into sight.
	isInitial bool
}

// due returns the time from which a fresh read confirms the suspect.
func (s *suspect) due() time.Time {
	settling := s.finding.Settling
	// The first report waits for each initial suspect, and cannot wait for minutes.
	if s.isInitial && settling > verify.CPUManager {
		settling = verify.InFlux
	}
	settled := s.since.Add(time.Duration(settling))
	if sighted := s.inSightSince.Add(minSighting); sighted.After(settled) {
		return sighted
	}
	return settled
}

func (s *suspect) isInSight() bool { return !s.inSightSince.IsZero() }

// awaitsReread is false for a suspect that is out of sight, or that has been read afresh and waits only for the runtime.
func (s *suspect) awaitsReread() bool { return s.isInSight() && s.rereadAt.Before(s.due()) }

// follow returns the suspect for a candidate, with the clock of an earlier one if that is the same fault.
//
// A fresh read takes the cgroups first and the Pod after them. So if the generation is still the one that the suspect came
// into sight with, no resize can lie between the two, however slow the API is.
func follow(earlier *suspect, finding *verify.Candidate, input *Input) *suspect {
	now := input.At
	next := &suspect{finding: finding, generation: input.Generation, since: now, inSightSince: now, lastSeen: now, isInitial: input.IsFirstSight}
	if earlier == nil {
		return next
	}
	before := earlier.finding.Values
	hasSameAllocation := before.Expected == finding.Values.Expected
	if earlier.isInSight() && hasSameAllocation && earlier.generation == input.Generation {
		earlier.finding = finding
		return earlier
	}
	// A difference from another allocation may be another race. It is not if the value has stayed where it was, or if
	// the last difference lasted far longer than a race does.
	if earlier.isInSight() {
		earlier.lastSeen = now
	}
	isSameFault := hasSameAllocation || before.Actual == finding.Values.Actual || earlier.lastSeen.Sub(earlier.since) >= noRaceAfter
	if isSameFault && finding.IsWrongValue() {
		next.since = earlier.since
	}
	return next
}

// outlastsAbsence reports whether a suspect that a verdict lacks is kept, out of sight. The time of a wrong value adds up
// across the runs of a container that keeps dying, and across resizes.
func (s *suspect) outlastsAbsence(input *Input) bool {
	if !s.finding.IsWrongValue() || input.CouldSee(s.finding) {
		return false
	}
	if s.isInSight() {
		s.lastSeen = input.At
		s.inSightSince = time.Time{}
	}
	return input.At.Sub(s.lastSeen) < forgetUnseenAfter
}
