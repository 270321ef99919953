// Package publish keeps the Node's annotations up to date with as few writes as will do.
//
// Every write sends the whole Node to etcd and to all who watch Nodes. So an alarm or a shrink goes out at once, within
// a rate limit; other changes are gathered; and otherwise there is only a heartbeat.
package publish

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/serverclock"
	"github.com/kube-actuary/actuary/agent/track"
)

const (
	burst      = 3
	writeEvery = 10 * time.Second
	gatherUpTo = 2 * time.Minute
	heartbeat  = 10 * time.Minute
	// compareEvery spaces the comparisons of a report with the Node while nothing is urgent. Each encodes the annotation.
	compareEvery = 20 * time.Second
	// failingAfter is how many writes must fail in a row for the agent not to be Ready.
	failingAfter = 3
)

// Annotator writes the Node's annotations.
type Annotator interface {
	AnnotateNode(ctx context.Context, annotations kube.Annotations, ifVersion string) (version string, err error)
}

// offer is what there is to publish.
type offer struct {
	*track.Result
	hold *actuals.Hold
}

// Publisher writes reports to one Node.
type Publisher struct {
	// HasWatchdog says that the install has one. It and ServerClock are set before Run.
	HasWatchdog bool
	// ServerClock dates the expiry, as readers go by that clock and the node's may be wrong.
	ServerClock *serverclock.Clock

	annotator Annotator
	log       *slog.Logger
	wake      chan struct{}

	mu     sync.Mutex
	latest offer
	// failure is why the annotations cannot be written, once that has lasted.
	failure error

	// The rest belongs to Run.
	limiter *rate.Limiter
	// onNode is what the Node held at version. It is nil if a key was missing or damaged.
	onNode  *actuals.Actuals
	version string
	// told is from the last report that the Node was known to reflect. It is nil at first.
	told *urgentFacts
	// gatherUntil is when the changes that can wait are written. It is zero if there are none.
	gatherUntil time.Time
	// comparedAt is when a report was last compared with the Node.
	comparedAt time.Time
	heartbeat  time.Duration
	backoff    *kube.Backoff
	// limit is the size that fitted the last time. Other writers can leave the Node too full for the list of pods.
	limit int
}

// New returns a Publisher that does nothing until it is run and offered a report.
func New(annotator Annotator, log *slog.Logger) *Publisher {
	return &Publisher{
		ServerClock: &serverclock.Clock{}, annotator: annotator, log: log, wake: make(chan struct{}, 1),
		limiter: rate.NewLimiter(rate.Every(writeEvery), burst), heartbeat: nextHeartbeat(), limit: maxBytes, backoff: kube.NewBackoff(),
	}
}

// Failure returns why the annotations cannot be written, if that has gone on for several tries, or nil.
func (p *Publisher) Failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure
}

func (p *Publisher) setFailure(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = err
}

// Offer hands over the latest report, and the hold or nil. It does not block.
func (p *Publisher) Offer(r *track.Result, hold *actuals.Hold) {
	p.mu.Lock()
	p.latest = offer{r, hold}
	p.mu.Unlock()
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Run publishes until ctx ends. It leaves the annotations in place, for the next agent to take over.
func (p *Publisher) Run(ctx context.Context) {
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		case <-due:
		}
		due = nil
		if next, pending := p.step(ctx); pending {
			due = time.After(time.Until(next))
		}
	}
}

// step writes if that is due, and returns when to look again.
func (p *Publisher) step(ctx context.Context) (next time.Time, pending bool) {
	p.mu.Lock()
	r := p.latest
	p.mu.Unlock()
	now := time.Now()
	if node := r.Node; node != nil && kube.IsNewer(node.ResourceVersion, p.version) {
		p.onNode = published(node)
		p.version = node.ResourceVersion
	}
	// Finding out what is due encodes the annotation, which is wasted while nothing may be written.
	tokenAt := now.Add(time.Duration((1 - p.limiter.TokensAt(now)) * float64(writeEvery)))
	if mayWriteAt := later(tokenAt, p.backoff.RetryAt()); mayWriteAt.After(now) {
		return mayWriteAt.Add(time.Millisecond), true
	}
	due, pending := p.due(r, now)
	if !pending {
		p.setFailure(nil)
		return time.Time{}, false
	}
	if due.After(now) {
		return due, true
	}
	p.limiter.AllowN(now, 1)
	if err := p.write(ctx, r); err != nil {
		p.backOff(ctx, err)
		return p.backoff.RetryAt(), true
	}
	return time.Time{}, false
}

// published returns what a Node's annotations say, or nil unless all are there and agree.
func published(node *corev1.Node) *actuals.Actuals {
	summary, err := actuals.Read(node, time.Time{})
	if err != nil || node.Annotations[actuals.StateKey] != string(summary.State) ||
		node.Annotations[actuals.ValidUntilKey] != summary.ValidUntil.Format(time.RFC3339) {
		return nil
	}
	return summary
}

// due returns when a report should be written, rate limits aside.
func (p *Publisher) due(r offer, now time.Time) (time.Time, bool) {
	if p.onNode == nil {
		return now, true
	}
	// The heartbeat goes by the report's time and not the clock's, so a stale report renews nothing.
	if r.At.Sub(p.onNode.ObservedAt).Abs() >= p.heartbeat {
		return now, true
	}
	// Only what this agent last told counts from here on. So it does not overwrite another agent at once, and two cannot fight.
	if p.told == nil {
		p.told = urgentFactsOnNode(p.onNode)
	}
	current := urgentFactsOf(r.Result, r.hold)
	isUrgent := current.cannotWait(p.told)
	if !isUrgent && now.Before(p.gatherUntil) {
		return p.gatherUntil, true
	}
	if compareAt := p.comparedAt.Add(compareEvery); !isUrgent && p.gatherUntil.IsZero() && now.Before(compareAt) {
		return compareAt, true
	}
	p.comparedAt = now
	if content(p.summarize(r, p.limit)) == content(*p.onNode) {
		p.told = current
		p.gatherUntil = time.Time{}
		return time.Time{}, false
	}
	if isUrgent {
		return now, true
	}
	if p.gatherUntil.IsZero() {
		p.gatherUntil = now.Add(between(gatherUpTo*3/4, gatherUpTo-compareEvery))
	}
	return p.gatherUntil, true
}

func (p *Publisher) write(ctx context.Context, r offer) error {
	err := p.patch(ctx, r, maxBytes)
	if apierrors.IsInvalid(err) {
		// All of a Node's annotations together may take 256 KiB. The totals matter more than the list of pods.
		err = p.patch(ctx, r, 0)
	}
	if err != nil {
		return err
	}
	if p.backoff.Failures() > 0 {
		p.log.Info("publishing works again")
	}
	p.setFailure(nil)
	p.told = urgentFactsOf(r.Result, r.hold)
	p.gatherUntil = time.Time{}
	p.heartbeat = nextHeartbeat()
	p.backoff.Note(nil)
	return nil
}

// summarize adds to a report's summary what only the Publisher knows.
func (p *Publisher) summarize(r offer, limit int) actuals.Actuals {
	summary := Summarize(r.Result, r.hold, max(limit-len(`,"watchdog":true`), 0))
	summary.Watchdog = p.HasWatchdog
	summary.ValidUntil = p.ServerClock.At(summary.ValidUntil)
	return summary
}

func (p *Publisher) patch(ctx context.Context, r offer, limit int) error {
	summary := p.summarize(r, limit)
	version, err := p.annotator.AnnotateNode(ctx, kube.Annotations{
		actuals.ActualsKey:    new(encode(summary)),
		actuals.StateKey:      new(string(summary.State)),
		actuals.ValidUntilKey: new(summary.ValidUntil.Format(time.RFC3339)),
	}, "")
	if err == nil {
		p.onNode = &summary
		p.version = version
		p.limit = limit
	}
	return err
}

func (p *Publisher) backOff(ctx context.Context, err error) {
	if p.backoff.Failures() == 0 && ctx.Err() == nil {
		p.log.Error("cannot publish on the Node; will keep trying", "error", err)
	}
	p.backoff.Note(err)
	if p.backoff.Failures() >= failingAfter {
		p.setFailure(err)
	}
}

func nextHeartbeat() time.Duration { return between(heartbeat*4/5, heartbeat*6/5) }

// between jitters, so that nodes which were started or hit together do not write together.
func between(shortest, longest time.Duration) time.Duration {
	return shortest + rand.N(longest-shortest)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
