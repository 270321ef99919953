package track

import "time"

// clock tells how old the time stamps on pods are, whatever the node's clock says. That is believed only about what
// happened while nobody looked, so neither a jump nor a skew from the API server's clock ages a pod.
type clock struct {
	// wall and elapsed are the time of the present pass. elapsed is from the monotonic clock.
	wall    time.Time
	elapsed time.Duration
	// lookedAt is the elapsed time of the last pass that saw the pods, if there was one.
	lookedAt  time.Duration
	hasLooked bool
}

func (c *clock) beginPass(wall time.Time, elapsed time.Duration) {
	c.wall = wall.Round(0)
	c.elapsed = elapsed
}

// sawPods ends a pass that could read the API.
func (c *clock) sawPods() {
	c.lookedAt = c.elapsed
	c.hasLooked = true
}

// stamps has, for each of a pod's time stamps in Unix seconds, the elapsed time at which it was made.
type stamps map[int64]time.Duration

// place returns when each of a pod's stamps was made. It takes that from known if it can.
func (c *clock) place(times []time.Time, known stamps) stamps {
	// A pod with no stamp is as old as can be, and that must not overflow.
	const oldest = 10 * 365 * 24 * time.Hour
	placed := make(stamps, len(times))
	for _, stamp := range times {
		madeAt, isKnown := known[stamp.Unix()]
		if !isKnown {
			madeAt = c.elapsed - min(max(c.wall.Sub(stamp), 0), oldest)
		}
		if !isKnown && c.hasLooked {
			// It was not there at the last look, so it is no older than that.
			madeAt = max(madeAt, c.lookedAt)
		}
		placed[stamp.Unix()] = madeAt
	}
	return placed
}

// ages returns how long ago each stamp was made.
func (c *clock) ages(placed stamps) map[int64]time.Duration {
	ages := make(map[int64]time.Duration, len(placed))
	for stamp, madeAt := range placed {
		ages[stamp] = c.elapsed - madeAt
	}
	return ages
}
