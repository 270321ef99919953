package track

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observe"
)

// Checker checks one live node again and again. It is not safe for concurrent use.
type Checker struct {
	*Tracker
	observer *observe.Observer
}

// NewChecker returns a Checker that reads through observer.
func NewChecker(observer *observe.Observer, options Options) *Checker {
	return &Checker{Tracker: NewTracker(options), observer: observer}
}

// Observe reads the node, and reads afresh each pod that has a suspect to confirm.
func (c *Checker) Observe(ctx context.Context) *observation.Reading {
	startedAt := time.Now()
	request := c.Request(startedAt)
	reading := c.observer.Observe(ctx, request)
	// The daemon confirms nothing without the API. The command line then compares the runtime with the kernel.
	if reading.Errors[actuals.LayerAPI] == nil || c.options.Mode != Daemon {
		c.WasReread(request, startedAt)
	}
	return reading
}

// Check checks the node, and waits for whatever is suspect at first to be confirmed or to go.
func (c *Checker) Check(ctx context.Context) (*Result, error) {
	for {
		reading := c.Observe(ctx)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		result := c.Update(reading)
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
func (c *Checker) Follow(ctx context.Context, interval time.Duration, deliver func(*Result, Changes)) {
	for {
		reading := c.Observe(ctx)
		if ctx.Err() != nil {
			return
		}
		apiErr := cmp.Or(reading.Errors[actuals.LayerAPI], reading.Errors[actuals.LayerNode])
		if !errors.Is(apiErr, kube.ErrNotSynced) {
			if result := c.Update(reading); c.IsDecided() {
				deliver(result, c.TakeChanges())
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}
