// Package loop decides when to check the node, and which reports are fit to act on.
package loop

import (
	"context"
	"errors"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/check"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	// coalesce gathers the events of one change into one pass.
	coalesce = 100 * time.Millisecond
	// restFactor and longestRest keep a storm of events from taking more than a fifth of a CPU, and a hold in time.
	restFactor  = 4
	longestRest = 2 * time.Second
	// restOnCredit may be owed before any is taken, so that a pass over all pods does not delay the next event.
	restOnCredit = 2 * time.Second
	// outageGrace rides out a restart of the API server. Without it, every node would write Unknown and then OK
	// to a server that has only just come back.
	outageGrace = 2 * time.Minute
)

// Pass is a report, and the observation that it was made from.
type Pass struct {
	*verify.Observation
	Report verify.Digest
	// Open has the findings above info, including those that are too young for the report.
	Open []report.Finding
}

// Consumer is what a Loop works for. It is called from one goroutine.
type Consumer interface {
	// Deliver gets each pass that is fit to act on.
	Deliver(ctx context.Context, pass Pass)
	// Turned is called at the end of every turn of the loop.
	Turned(observation *verify.Observation, took time.Duration)
}

// Loop runs passes.
type Loop struct {
	interval time.Duration
	journal  journal
	trigger  chan struct{}
	// outageSince is zero while the API can be read.
	outageSince time.Time
	// restedAt is when the loop will have had all the rest that it has earned.
	restedAt time.Time
}

// New returns a Loop that makes a pass at least once in each interval.
func New(interval time.Duration, log *slog.Logger) *Loop {
	return &Loop{interval: interval, journal: journal{log: log}, trigger: make(chan struct{}, 1)}
}

// Trigger asks for a pass soon. It does not block.
func (l *Loop) Trigger() {
	select {
	case l.trigger <- struct{}{}:
	default:
	}
}

// Run makes passes until ctx ends.
func (l *Loop) Run(ctx context.Context, checker *check.Checker, consumer Consumer) {
	for {
		start := time.Now()
		reading := checker.Observe(ctx)
		if ctx.Err() != nil {
			return
		}
		wait := l.interval
		if !l.isBriefOutage(reading.Observation) {
			result := checker.Judge(reading)
			if checker.IsDecided() {
				l.journal.record(result.Report)
				consumer.Deliver(ctx, Pass{Observation: reading.Observation, Report: result, Open: checker.Open()})
			}
			if next, waiting := checker.Next(); waiting {
				wait = min(wait, time.Until(next))
			}
		}
		took := time.Since(start)
		consumer.Turned(reading.Observation, took)
		l.sleep(ctx, wait, l.restAfter(start, took))
	}
}

// isBriefOutage reports whether the API is away and may soon be back. Meanwhile nothing is judged, so what
// was published stands but is not renewed.
func (l *Loop) isBriefOutage(observation *verify.Observation) bool {
	err := observation.Errors[actuals.LayerAPI]
	if nodeErr := observation.Errors[actuals.LayerNode]; err == nil && nodeErr != nil && !apierrors.IsForbidden(nodeErr) {
		err = nodeErr
	}
	l.journal.outage(err)
	if err == nil {
		l.outageSince = time.Time{}
		return false
	}
	if l.outageSince.IsZero() {
		l.outageSince = observation.At
	}
	// A refusal is an answer, and waiting will not change it.
	refused := apierrors.IsForbidden(err) || errors.Is(err, kube.ErrNoNode)
	return !refused && observation.At.Sub(l.outageSince) < outageGrace
}

// restAfter returns how long to ignore triggers after a pass.
func (l *Loop) restAfter(start time.Time, took time.Duration) time.Duration {
	owed := min(max(l.restedAt.Sub(start), 0)+restFactor*took, restOnCredit+longestRest)
	l.restedAt = start.Add(took + owed)
	return max(owed-restOnCredit, 0)
}

// sleep returns after wait, or sooner if there is a trigger and the loop has rested.
func (l *Loop) sleep(ctx context.Context, wait, rest time.Duration) {
	due, restedAt := time.After(wait), time.Now().Add(rest)
	select {
	case <-ctx.Done():
		return
	case <-due:
	case <-l.trigger:
		select {
		case <-ctx.Done():
		case <-due:
		case <-time.After(max(time.Until(restedAt), coalesce)):
		}
	}
	select {
	case <-l.trigger:
	default:
	}
}
