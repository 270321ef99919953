package track

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/observe"
	"github.com/kube-actuary/actuary/agent/internal/observe/kube"
	"github.com/kube-actuary/actuary/agent/internal/verify"
)

// Checker checks one live node again and again. It is not safe for concurrent use.
type Checker struct {
	*Tracker
	observer *observe.Observer
}

// NewChecker returns a Checker that reads through observer.
func NewChecker(observer *observe.Observer, options Options) *Checker {
	options.Cgroups = observer.Cgroups()
	return &Checker{Tracker: NewTracker(options), observer: observer}
}

// Observe reads the node, and reads afresh each pod that has a suspect to confirm.
func (c *Checker) Observe(ctx context.Context) *verify.Observation {
	startedAt := time.Now()
	reread := c.DueRereads(startedAt)
	observation := c.observer.Observe(ctx, reread)
	// The daemon confirms nothing without the API. The command line then compares the runtime with the kernel.
	if observation.Errors[actuals.LayerAPI] == nil || c.options.Mode != Daemon {
		c.WasReread(reread, startedAt)
	}
	return observation
}

// Check checks the node, and waits for whatever is suspect at first to be confirmed or to go.
func (c *Checker) Check(ctx context.Context) (*verify.Report, error) {
	for {
		observation := c.Observe(ctx)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		result := c.Update(observation)
		if c.IsDecided() {
			return result, nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(c.NextPass())):
		}
	}
}

// Follow checks the node at each interval until ctx ends, from when its first report is decided.
func (c *Checker) Follow(ctx context.Context, interval time.Duration, deliver func(*verify.Report, Changes)) {
	for {
		observation := c.Observe(ctx)
		if ctx.Err() != nil {
			return
		}
		apiErr := cmp.Or(observation.Errors[actuals.LayerAPI], observation.Errors[actuals.LayerNode])
		if !errors.Is(apiErr, kube.ErrNotSynced) {
			if result := c.Update(observation); c.IsDecided() {
				deliver(result, c.TakeChanges())
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}
