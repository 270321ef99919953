package track

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observe"
)

type consumer struct {
	turns     int
	delivered []*Result
}

func (c *consumer) Deliver(_ context.Context, r *Result, _ Changes) {
	c.delivered = append(c.delivered, r)
}
func (c *consumer) Turned(*observation.Reading, time.Duration) { c.turns++ }

func TestAnOutageIsRiddenOutAndThenUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		observer := observe.New("node", observe.NoAPI{Reason: errors.New("down")}, t.TempDir(), &observe.Runtime{Disabled: true})
		began := time.Now()
		c := &consumer{}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute-time.Second)
		defer cancel()
		NewLoop(10*time.Second, slog.New(slog.DiscardHandler)).Run(ctx, NewChecker(observer, Options{}), c)
		if c.turns != 18 || len(c.delivered) != 6 {
			t.Fatalf("in three minutes it turned %d times, and delivered %d reports", c.turns, len(c.delivered))
		}
		if first := c.delivered[0]; first.At.Sub(began) != 2*time.Minute || first.State != actuals.Unknown {
			t.Errorf("the first report is %s, after %s", first.State, first.At.Sub(began))
		}
	})
}

// passesUnder runs the loop's own pausing and sleeping for a minute, with passes of 100 ms. It returns when each began.
func passesUnder(ctx context.Context, triggerEvery time.Duration) []time.Duration {
	const took = 100 * time.Millisecond
	l := NewLoop(10*time.Second, nil)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(triggerEvery):
				l.Trigger()
			}
		}
	}()
	var passes []time.Duration
	for began := time.Now(); ctx.Err() == nil; {
		passStart := time.Now()
		passes = append(passes, passStart.Sub(began))
		time.Sleep(took)
		l.sleep(ctx, l.interval, l.pauseAfter(passStart, took, l.interval))
	}
	return passes
}

func TestOnlyAStormOfEventsMakesTheLoopPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if passes := passesUnder(t.Context(), time.Hour); len(passes) != 6 {
			t.Errorf("with no event, passes begin at %v", passes)
		}
		if passes := passesUnder(t.Context(), 3*time.Second); len(passes) != 20 || passes[1] != 3*time.Second+gatherFor {
			t.Errorf("with an event every 3 s, passes begin at %v", passes)
		}
		passes := passesUnder(t.Context(), 7*time.Millisecond)
		if share := float64(len(passes)) / 600; share < 0.2 || share > 0.22 || passes[3] > 700*time.Millisecond {
			t.Errorf("in a storm it works for %.2f of the time, and the first passes begin at %v", share, passes[:4])
		}
	})
}

func TestInAStormBadNewsWaitsForNoLongPause(t *testing.T) {
	const took = 200 * time.Millisecond
	l := NewLoop(10*time.Second, nil)
	start := time.Now()
	for range 10 {
		start = start.Add(took + l.pauseAfter(start, took, l.interval))
	}
	if pause := l.pauseAfter(start, took, l.interval); pause != 400*time.Millisecond {
		t.Errorf("the pause is %s", pause)
	}
	const untilASuspectIsDue = 480 * time.Millisecond
	if pause := l.pauseAfter(start, took, untilASuspectIsDue); pause != untilASuspectIsDue {
		t.Errorf("a pass may begin after %s, and still run when the suspect is due", pause)
	}
}
