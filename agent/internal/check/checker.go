// Package check runs passes over a live node: observe, verify, settle, and gather evidence.
package check

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/observe"
	"github.com/kube-actuary/actuary/agent/internal/settle"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
)

// Checker checks one node again and again. It is not safe for concurrent use.
type Checker struct {
	*settle.Tracker
	observer *observe.Observer
	history  history
	options  verify.Options
	started  time.Time
}

// New returns a Checker that starts each pass from options.
func New(observer *observe.Observer, times settle.Times, options verify.Options) *Checker {
	return &Checker{Tracker: settle.NewTracker(times), observer: observer, options: options, started: time.Now()}
}

// Reading is an observation that a Checker made.
type Reading struct {
	*verify.Observation
	startedAt time.Time
}

// Observe reads the node, afresh where a suspect is due.
func (c *Checker) Observe(ctx context.Context) Reading {
	startedAt := time.Now()
	focus := observe.Focus{Recheck: map[types.UID]bool{}}
	focus.Keep, focus.All = c.options.Ledger.Needs()
	for _, finding := range c.Due(startedAt) {
		// A finding about the node has no name, so all pods are read.
		name := types.NamespacedName{Namespace: finding.Namespace, Name: finding.Pod}
		if !slices.Contains(focus.Confirm, name) {
			focus.Confirm = append(focus.Confirm, name)
		}
	}
	for _, finding := range c.Open() {
		if state, _ := report.Verdict(finding); state != actuals.Resizing {
			focus.Recheck[finding.UID] = true
		}
	}
	return Reading{Observation: c.observer.Observe(ctx, focus), startedAt: startedAt}
}

// Judge returns the report on a reading, without the findings that have yet to settle.
func (c *Checker) Judge(reading Reading) verify.Digest { return c.judge(reading, alarmingPods) }

func (c *Checker) judge(reading Reading, evidence scope) verify.Digest {
	options := c.options
	options.Unlisted = c.history.sightings(reading.Observation, c.observer.Cgroups())
	options.PastRequests, options.Age = c.history.requests, c.history.ages.of
	c.history.ages.begin(reading.At, reading.At.Sub(c.started))
	result := c.Verify(reading.Observation, options, reading.startedAt)
	if reading.Errors[actuals.LayerAPI] == nil {
		c.history.remember(result.Report, reading.Only == nil)
	}
	addEvidence(result.Report, c.observer.Cgroups(), evidence)
	return result
}

// Next returns when a pass is needed even if nothing changes.
func (c *Checker) Next() (time.Time, bool) {
	if _, all := c.options.Ledger.Needs(); all && c.options.Ledger != nil {
		return time.Now(), true
	}
	return c.Tracker.Next()
}

// Once checks the node, and waits for whatever is suspect at first to be confirmed or to go.
func (c *Checker) Once(ctx context.Context) (*report.Report, error) {
	for {
		reading := c.Observe(ctx)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		result := c.judge(reading, allPods)
		next, waiting := c.Next()
		if !waiting || c.IsDecided() {
			return result.Report, nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(next)):
		}
	}
}

// Follow checks the node at each interval until ctx ends, from when its first report is decided.
func (c *Checker) Follow(ctx context.Context, interval time.Duration, deliver func(*report.Report)) {
	for {
		reading := c.Observe(ctx)
		if ctx.Err() != nil {
			return
		}
		if !errors.Is(cmp.Or(reading.Errors[actuals.LayerAPI], reading.Errors[actuals.LayerNode]), kube.ErrNotSynced) {
			if result := c.Judge(reading); c.IsDecided() {
				deliver(result.Report)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}
