package track

import (
	"context"
	"errors"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observe"
)

const (
	// gatherFor lets the events of one change arrive, so that one pass takes them all.
	gatherFor = 100 * time.Millisecond

	// In a storm of events, the loop pauses four times as long as it has worked, and so takes a fifth of a CPU. It may
	// owe 2 s of pause before it has to take any, so one full pass does not delay the next event. No pause is longer
	// than 0.4 s, so that bad news is told within 2 s. With passes of over 0.1 s, the loop then takes more than a fifth.
	pauseFactor  = 4
	pauseMayOwe  = 2 * time.Second
	longestPause = 400 * time.Millisecond

	// outageGrace rides out a restart of the API server. Without it, every node would write Unknown and then OK
	// to a server that has only just come back.
	outageGrace = 2 * time.Minute
	// runtimeGrace is how long a first report with no alarm waits for the runtime. Without it, a node would write that
	// it cannot read the runtime, and a moment later that it can.
	runtimeGrace = 20 * time.Second
)

// Consumer is what a Loop works for. It is called from one goroutine.
type Consumer interface {
	// Deliver gets each report that is fit to act on, and what has changed since the last one.
	Deliver(ctx context.Context, report *Result, changes Changes)
	// Turned is called at the end of every turn of the loop, whether or not that gave a report.
	Turned(reading *observation.Reading, took time.Duration)
}

// Loop decides when to check the node, and which reports are fit to act on.
type Loop struct {
	interval time.Duration
	log      changeLog
	trigger  chan struct{}
	// turn holds a token while a pass, or a call of Between, is under way.
	turn chan struct{}
	// outageSince is zero while the API can be read.
	outageSince time.Time
	// pauseOwedUntil is when the loop would have paused for all the work that it has done.
	pauseOwedUntil time.Time
}

// NewLoop returns a Loop that makes a pass at least once in each interval.
func NewLoop(interval time.Duration, log *slog.Logger) *Loop {
	return &Loop{interval: interval, log: changeLog{log: log}, trigger: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
}

// Trigger asks for a pass soon. It does not block.
func (l *Loop) Trigger() {
	select {
	case l.trigger <- struct{}{}:
	default:
	}
}

// Between calls read while no pass is under way, so that it may use what the Checker and the Consumer hold.
func (l *Loop) Between(ctx context.Context, read func() error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		return read()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run makes passes until ctx ends.
func (l *Loop) Run(ctx context.Context, checker *Checker, consumer Consumer) {
	for {
		l.turn <- struct{}{}
		start := time.Now()
		reading := checker.Observe(ctx)
		if ctx.Err() != nil {
			<-l.turn
			return
		}
		wait := l.interval
		if !l.isBriefOutage(reading) {
			result := checker.Update(reading)
			if checker.IsDecided() && !awaitsRuntime(checker, reading, result) {
				changes := checker.TakeChanges()
				l.log.record(result, changes)
				consumer.Deliver(ctx, result, changes)
			}
			if next := checker.NextPass(); !next.IsZero() {
				wait = min(wait, max(time.Until(next), shortestWait))
			}
		}
		took := time.Since(start)
		consumer.Turned(reading, took)
		<-l.turn
		l.sleep(ctx, wait, l.pauseAfter(start, took, wait))
	}
}

// shortestWait lets suspects that fall due together be confirmed together, and keeps a pass that is always due from spinning.
const shortestWait = 20 * time.Millisecond

func awaitsRuntime(checker *Checker, reading *observation.Reading, result *Result) bool {
	isPending := errors.Is(reading.Errors[actuals.LayerRuntime], observe.ErrRuntimePending)
	return isPending && !result.Severity.Exceeds(actuals.Info) && reading.At.Sub(checker.startedAt) < runtimeGrace
}

// isBriefOutage reports whether the API is away and may soon be back. Meanwhile nothing is judged, so what
// was published stands but is not renewed.
func (l *Loop) isBriefOutage(reading *observation.Reading) bool {
	err := reading.Errors[actuals.LayerAPI]
	// An agent may be denied the Node and still read the pods. That is no outage.
	if nodeErr := reading.Errors[actuals.LayerNode]; err == nil && !apierrors.IsForbidden(nodeErr) {
		err = nodeErr
	}
	l.log.outage(err)
	if err == nil {
		l.outageSince = time.Time{}
		return false
	}
	if l.outageSince.IsZero() {
		l.outageSince = reading.At
	}
	// A refusal is an answer, and waiting will not change it.
	isRefused := apierrors.IsForbidden(err) || errors.Is(err, kube.ErrNoNode)
	return !isRefused && reading.At.Sub(l.outageSince) < outageGrace
}

// pauseAfter returns how long to ignore triggers after a pass. wait is the time until the next pass is due anyway.
func (l *Loop) pauseAfter(start time.Time, took, wait time.Duration) time.Duration {
	owedBefore := max(l.pauseOwedUntil.Sub(start), 0)
	owed := min(owedBefore+pauseFactor*took, pauseMayOwe+longestPause)
	l.pauseOwedUntil = start.Add(took + owed)
	pause := max(owed-pauseMayOwe, 0)
	// A pass that began just before a suspect is due would hold up the one that confirms it.
	if pause > 0 && wait < pause+took {
		return wait
	}
	return pause
}

// sleep returns after wait, or sooner if there is a trigger and the pause is over.
func (l *Loop) sleep(ctx context.Context, wait, pause time.Duration) {
	due := time.After(wait)
	pauseEnd := time.Now().Add(pause)
	select {
	case <-ctx.Done():
		return
	case <-due:
	case <-l.trigger:
		select {
		case <-ctx.Done():
		case <-due:
		case <-time.After(max(time.Until(pauseEnd), gatherFor)):
		}
	}
	// The pass that follows takes the changes of every trigger so far.
	select {
	case <-l.trigger:
	default:
	}
}
