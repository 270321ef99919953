// Package condition keeps the pod condition actuary/Enforced up to date.
//
// A change is written at once, because someone may be waiting for it. What is only catching up, as after an install,
// is written slowly, because every node has that to do at the same time.
package condition

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-actuary/actuary/agent/track"
)

const (
	// catchUpGap is the time between two writes that are only catching up. 5,000 nodes then send 167 a second.
	catchUpGap = 30 * time.Second
	// After a failure of the API server, all writes pause for a time that doubles from the first to the longest.
	firstPause   = time.Second
	longestPause = time.Minute
)

// Mode says which pods get the condition.
type Mode int

// The modes. Once a pod has the condition, it is kept up to date in either.
const (
	// Resized is the pods whose generation is above 1, and those with a fault.
	Resized Mode = iota
	All
)

// Client writes the condition of a pod, and returns the pod's new resource version.
type Client interface {
	SetPodCondition(ctx context.Context, pod types.NamespacedName, uid types.UID, condition corev1.PodCondition) (string, error)
}

// Writer writes the conditions of one node's pods. It is safe for concurrent use.
type Writer struct {
	client Client
	mode   Mode
	log    *slog.Logger
	wake   chan struct{}

	mu   sync.Mutex
	pods map[types.UID]*entry
	// pending has the pods whose stored condition is not the wanted one.
	pending map[types.UID]*entry
	// hasStarted says that the pods that were there at the start have all been seen.
	hasStarted bool
	// nextCatchUp is when catching up may go on, and pausedUntil when any write may.
	nextCatchUp, pausedUntil time.Time
	pause                    time.Duration
	isFailing                bool
}

// NewWriter returns a Writer. It writes nothing until Run is called.
func NewWriter(client Client, mode Mode, log *slog.Logger) *Writer {
	return &Writer{
		client: client, mode: mode, log: log, wake: make(chan struct{}, 1),
		pods: map[types.UID]*entry{}, pending: map[types.UID]*entry{},
		nextCatchUp: time.Now().Add(rand.N(catchUpGap)), //nolint:gosec // This only spreads the nodes' writes.
	}
}

// Pending returns how many pods have a condition that is yet to be written.
func (w *Writer) Pending() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.pending)
}

// Update takes the pods that have a new verdict, and those that have gone.
func (w *Writer) Update(r *track.Result, changes track.Changes) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pod := range changes.Judged {
		if object := pod.Observed.Object; object != nil {
			w.set(object, verdictOn(pod))
		} else {
			w.forget(pod.UID)
		}
	}
	for _, uid := range changes.Gone {
		w.forget(uid)
	}
	w.hasStarted = w.hasStarted || r.Sees.API
}

// set notes the verdict on a pod. The caller holds the lock.
func (w *Writer) set(pod *corev1.Pod, wanted verdict) {
	e := w.pods[pod.UID]
	if e == nil {
		e = &entry{name: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, uid: pod.UID, generationAtStart: notThereAtStart}
		e.rewordAt = time.Now().Add(rewordPatience)
		if !w.hasStarted {
			e.generationAtStart = pod.Generation
		}
		w.pods[pod.UID] = e
	}
	e.observe(pod)
	isCovered := w.mode == All || pod.Generation > 1 || wanted.isFault || e.stored.status != "" || e.isBeingWritten
	if !isCovered {
		wanted = verdict{}
	}
	e.want(wanted)
	w.review(e)
}

// review puts a pod among the pending ones, or takes it out.
func (w *Writer) review(e *entry) {
	if !e.needsWrite() || w.pods[e.uid] != e {
		delete(w.pending, e.uid)
		return
	}
	w.pending[e.uid] = e
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// forget drops a pod that has gone. The caller holds the lock.
func (w *Writer) forget(uid types.UID) {
	delete(w.pods, uid)
	delete(w.pending, uid)
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		e, due := w.next()
		if e != nil && !due.After(time.Now()) {
			w.write(ctx, e)
			continue
		}
		var timer <-chan time.Time
		if e != nil {
			timer = time.After(time.Until(due))
		}
		select {
		case <-ctx.Done():
		case <-w.wake:
		case <-timer:
		}
	}
}

// next returns the pending pod that may be written first, and when. It returns nil if none is pending.
func (w *Writer) next() (first *entry, due time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.pending {
		at := e.notBefore()
		if e.isCatchingUp() {
			at = later(at, w.nextCatchUp)
		}
		if first == nil || at.Before(due) {
			first = e
			due = at
		}
	}
	return first, later(due, w.pausedUntil)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (w *Writer) write(ctx context.Context, e *entry) {
	sent, condition, isNeeded := w.begin(e)
	if !isNeeded {
		return
	}
	version, err := w.client.SetPodCondition(ctx, e.name, e.uid, condition)
	if ctx.Err() != nil {
		return
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	e.isBeingWritten = false
	switch {
	case err == nil:
		e.wrote(sent, condition.LastTransitionTime.Time, version)
		w.succeeded()
	case apierrors.IsNotFound(err):
		// The pod has gone, and the next report will say so.
		e.wanted = verdict{}
	default:
		e.retry.extend(firstPause, longestRetry)
		w.failed(e, err)
	}
	w.review(e)
}

// begin returns what to write for a pod, unless a report has meanwhile made that needless.
func (w *Writer) begin(e *entry) (verdict, corev1.PodCondition, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending[e.uid] != e {
		return verdict{}, corev1.PodCondition{}, false
	}
	if e.isCatchingUp() {
		w.nextCatchUp = time.Now().Add(catchUpGap)
	}
	e.isBeingWritten = true
	return e.wanted, e.condition(), true
}

func (w *Writer) succeeded() {
	if w.isFailing {
		w.log.Info("pod conditions are written again")
	}
	w.isFailing = false
	w.pause = 0
}

func (w *Writer) failed(e *entry, err error) {
	if !w.isFailing {
		w.log.Warn("cannot write a pod's condition", "namespace", e.name.Namespace, "pod", e.name.Name, "error", err)
	}
	w.isFailing = true
	// An admission rule can refuse the pods of one namespace, and that must not delay the others.
	isAboutThisPod := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsConflict(err)
	if !isAboutThisPod {
		w.pause = min(max(2*w.pause, firstPause), longestPause)
		w.pausedUntil = time.Now().Add(wait.Jitter(w.pause, jitter))
	}
}
