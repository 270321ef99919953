package loop

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/check"
	"github.com/kube-actuary/actuary/agent/internal/observe"
	"github.com/kube-actuary/actuary/agent/internal/settle"
	"github.com/kube-actuary/actuary/agent/internal/verify"
)

type consumer struct {
	turns     int
	delivered []Pass
}

func (c *consumer) Deliver(_ context.Context, pass Pass)      { c.delivered = append(c.delivered, pass) }
func (c *consumer) Turned(*verify.Observation, time.Duration) { c.turns++ }

func TestAnOutageIsRiddenOutAndThenUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		observer := observe.New("node", observe.NoAPI{Reason: errors.New("down")}, t.TempDir(), &observe.Runtime{Disabled: true})
		start, c := time.Now(), &consumer{}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute-time.Second)
		defer cancel()
		New(10*time.Second, slog.New(slog.DiscardHandler)).Run(ctx, check.New(observer, settle.DefaultTimes(), verify.Options{}), c)
		if c.turns != 18 || len(c.delivered) != 6 {
			t.Fatalf("in three minutes it turned %d times, and delivered %d reports", c.turns, len(c.delivered))
		}
		if first := c.delivered[0]; first.At.Sub(start) != 2*time.Minute || first.Report.State != actuals.Unknown {
			t.Errorf("the first report is %s, after %s", first.Report.State, first.At.Sub(start))
		}
	})
}

func TestOnlyAStormOfEventsMakesTheLoopRest(t *testing.T) {
	const took = 100 * time.Millisecond
	l, start := &Loop{}, time.Now()
	now, passes := start, 0
	for ; now.Sub(start) < time.Minute; passes++ {
		rest := l.restAfter(now, took)
		if passes < 3 && rest > 0 {
			t.Errorf("after pass %d it rests for %s", passes, rest)
		}
		now = now.Add(took + rest)
	}
	if share := float64(passes) * took.Seconds() / 60; share < 0.2 || share > 0.22 {
		t.Errorf("it worked for %.2f of the time", share)
	}
}
