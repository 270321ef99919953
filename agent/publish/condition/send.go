package condition

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// mostWrites is how many may be under way at once. The last is kept for bad news.
	mostWrites = 5
	// wholeNodeGap gets through 110 pods in under 2 minutes. With catchUpGap, 5,000 nodes send 167 writes a second.
	wholeNodeGap = time.Second
	catchUpGap   = 30 * time.Second
	// The pause after a pod's write was refused doubles from the first to the longest, and so does the gap between repeats.
	firstRetry       = time.Second
	longestRetry     = 10 * time.Minute
	longestBadRetry  = time.Minute
	firstRepeatGap   = 10 * time.Second
	longestRepeatGap = time.Hour
)

// Client writes the condition of a pod, and returns the pod's new resource version.
type Client interface {
	SetPodCondition(ctx context.Context, pod types.NamespacedName, uid types.UID, condition corev1.PodCondition) (string, error)
}

// write is one that is under way.
type write struct {
	*entry
	sent      verdict
	condition corev1.PodCondition
	isRepeat  bool
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	var writes sync.WaitGroup
	defer writes.Wait()
	for ctx.Err() == nil {
		next, lookAgainAt := w.begin()
		if next != nil {
			writes.Go(func() { w.send(ctx, next) })
			continue
		}
		var timer <-chan time.Time
		if !lookAgainAt.IsZero() {
			timer = time.After(time.Until(lookAgainAt))
		}
		select {
		case <-ctx.Done():
		case <-w.wake:
		case <-timer:
		}
	}
}

// begin returns the write to make now. Otherwise it returns when there may be one, or zero if that takes a change.
func (w *Writer) begin() (next *write, lookAgainAt time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	e, lookAgainAt := w.mostUrgent(now)
	if e == nil {
		return nil, lookAgainAt
	}
	switch e.urgency() {
	case wholeNode:
		w.nextTurn[wholeNode] = now.Add(wholeNodeGap)
	case catchingUp:
		w.nextTurn[catchingUp] = now.Add(catchUpGap)
	}
	if e.wanted.status == corev1.ConditionTrue && now.Sub(e.judgedAt) > freshFor {
		e.awaitsCheck = true
		e.hasTurn = true
		w.stale = append(w.stale, e.kubeletUID)
		return nil, now
	}
	e.isBeingWritten = true
	w.writesUnderWay++
	return &write{entry: e, sent: e.wanted, condition: e.condition(), isRepeat: e.isRepeat()}, time.Time{}
}

// mostUrgent returns the pod to write now, or nil and when one may be due. Among equals, the oldest check is first.
func (w *Writer) mostUrgent(now time.Time) (first *entry, lookAgainAt time.Time) {
	// A server that fails gets one write at a time.
	if w.writesUnderWay == mostWrites || (w.writesUnderWay > 0 && w.server.Failures() > 0) {
		return nil, time.Time{}
	}
	var firstUrgency urgency
	for _, e := range w.pending {
		urgency := e.urgency()
		hasNoSlot := urgency != badNews && w.writesUnderWay == mostWrites-1
		mayNotVouch := e.wanted.status == corev1.ConditionTrue && !w.mayVouch
		if e.isBeingWritten || e.awaitsCheck || hasNoSlot || mayNotVouch {
			continue
		}
		due := later(e.notBefore(), later(w.nextTurn[urgency], w.server.RetryAt()))
		switch {
		case due.After(now):
			if lookAgainAt.IsZero() || due.Before(lookAgainAt) {
				lookAgainAt = due
			}
		case first == nil || cmp.Or(cmp.Compare(urgency, firstUrgency), e.judgedAt.Compare(first.judgedAt)) < 0:
			first = e
			firstUrgency = urgency
		}
	}
	return first, lookAgainAt
}

func (w *Writer) send(ctx context.Context, this *write) {
	version, err := w.client.SetPodCondition(ctx, this.name, this.uid, this.condition)
	if ctx.Err() != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writesUnderWay--
	this.isBeingWritten = false
	switch {
	case err == nil:
		w.succeeded(this, version)
	case apierrors.IsNotFound(err):
		// The pod has gone, and the next report will say so.
		this.wanted = verdict{}
	default:
		w.failed(this.entry, err)
	}
	if w.pods[this.uid] == this.entry {
		w.review(this.entry)
	} else {
		w.refusals.Forget(this.uid)
		w.repeats.Forget(this.uid)
	}
	w.wakeUp()
}

func (w *Writer) succeeded(this *write, version string) {
	if w.server.Failures() > 0 {
		w.log.Info("pod conditions are written again")
	}
	w.server.Note(nil)
	w.refusals.Forget(this.uid)
	// The gap between repeats starts anew with each generation, and after a long time without a write.
	if this.sent.generation != this.written.generation || time.Since(this.writtenAt) > 2*longestRepeatGap {
		w.repeats.Forget(this.uid)
		this.repeatGap = 0
	}
	if this.isRepeat {
		this.repeatGap = w.repeats.When(this.uid)
	}
	this.wrote(this.sent, this.condition.LastTransitionTime.Time, version)
}

func (w *Writer) failed(e *entry, err error) {
	// An admission rule can refuse the pods of one namespace, and that must not delay the others.
	isAboutThisPod := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsConflict(err)
	if w.server.Failures() == 0 && w.refusals.NumRequeues(e.uid) == 0 {
		w.log.Warn("cannot write a pod's condition", "namespace", e.name.Namespace, "pod", e.name.Name, "error", err)
	}
	e.hasTurn = false
	pause := w.refusals.When(e.uid)
	if isAboutThisPod {
		if e.isBadNews() {
			pause = min(pause, longestBadRetry)
		}
		e.retryAt = time.Now().Add(pause)
		return
	}
	// Writes that were under way together count as one failure.
	if w.server.Check() == nil {
		w.server.Note(err)
	}
	// A webhook that is down for one pod looks like a server that fails, so another pod gets the next try.
	e.retryAt = w.server.RetryAt().Add(firstRetry)
}
