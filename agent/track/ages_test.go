package track

import (
	"testing"
	"time"
)

func TestAJumpOfTheClockAgesNothing(t *testing.T) {
	old := start.Add(-time.Hour)
	recent := start.Add(5 * time.Second)
	for _, jump := range []time.Duration{0, 24 * time.Hour, -24 * time.Hour} {
		var c clock
		var known stamps
		pass := func(elapsed, jump time.Duration, all ...time.Time) time.Duration {
			c.beginPass(start.Add(elapsed+jump), elapsed)
			known = c.place(all, known)
			c.sawPods()
			return c.ages(known)[all[len(all)-1].Unix()]
		}
		if got := pass(0, 0, old); got != time.Hour {
			t.Errorf("what was there at first is %s old, want an hour", got)
		}
		// The API server made this stamp between two passes, by its own clock.
		if got := pass(10*time.Second, jump, old, recent); got < 0 || got > 10*time.Second {
			t.Errorf("after a jump of %s, a new stamp is %s old", jump, got)
		}
		if got := pass(10*time.Minute, jump, recent, old); got != 70*time.Minute {
			t.Errorf("after a jump of %s, the old stamp is %s old, want 70m", jump, got)
		}
		if got := pass(20*time.Minute, jump, recent); (got-20*time.Minute).Abs() > 10*time.Second || len(known) != 1 {
			t.Errorf("after a jump of %s, the new stamp gets to be %s old, and %d are kept", jump, got, len(known))
		}
	}
}
