// Package condition keeps the pod condition actuary/Enforced up to date.
//
// Bad news goes first, and is never held back. Good news follows at once, from a check that is seconds old. What every node
// may have to write at the same time, as after an install, is written slowly.
package condition

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/track"
)

// recently is how long before an agent's start a resize may have been made that someone still waits for.
const recently = 10 * time.Minute

// Mode says which pods get the condition.
type Mode int

// The modes. Once a pod has the condition, it is kept up to date in either.
const (
	// Resized is the pods whose generation is above 1, and those that run and would not get True.
	Resized Mode = iota
	All
)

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
	// stale has the pods, by the UID that kubelet knows, whose True has had its turn and awaits a newer check.
	stale []string
	// hasStarted says that the pods that were there at the start have all been seen.
	hasStarted bool
	// takesOver says that the node had an agent before this one.
	takesOver bool
	// mayVouch says that the watchdog takes the agent to be alive, and so will take back a True if the agent dies.
	mayVouch bool

	writesUnderWay int
	// nextTurn has, for each urgency that is paced, when its next write may be made.
	nextTurn map[urgency]time.Time
	// server pauses all writes. refusals pauses those of one pod, and repeats spaces them.
	server            *kube.Backoff
	refusals, repeats workqueue.TypedRateLimiter[types.UID]
}

// NewWriter returns a Writer, which writes nothing until it is run.
func NewWriter(client Client, mode Mode, log *slog.Logger) *Writer {
	return &Writer{
		client: client, mode: mode, log: log, wake: make(chan struct{}, 1), mayVouch: true,
		pods: map[types.UID]*entry{}, pending: map[types.UID]*entry{},
		nextTurn: map[urgency]time.Time{catchingUp: time.Now().Add(rand.N(catchUpGap))},
		server:   kube.NewBackoff(),
		refusals: workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](firstRetry, longestRetry),
		repeats:  workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](firstRepeatGap, longestRepeatGap),
	}
}

// Pending returns how many pods have a condition that is yet to be written.
func (w *Writer) Pending() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.pending)
}

// TakeStale returns the pods whose True is due but rests on too old a check, by the UID that kubelet knows. Each is written
// when Update next has a verdict on it.
func (w *Writer) TakeStale() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	stale := w.stale
	w.stale = nil
	return stale
}

// BadNewsSince returns since when the oldest bad news that is not yet written has been due, or zero.
func (w *Writer) BadNewsSince() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	var oldest time.Time
	for _, e := range w.pending {
		if !e.badSince.IsZero() && (oldest.IsZero() || e.badSince.Before(oldest)) {
			oldest = e.badSince
		}
	}
	return oldest
}

// Update takes the pods that have a new verdict, and those that have gone. self is the agent's own pod, or nil.
func (w *Writer) Update(r *track.Result, changes track.Changes, self *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.hasStarted && r.Node != nil {
		_, w.takesOver = r.Node.Annotations[actuals.ActualsKey]
	}
	w.setMayVouch(!isUnready(self))
	for _, pod := range changes.Judged {
		if object := pod.Observed.Object; object != nil {
			w.set(object, verdictOn(pod, r.Sees.Kernel), pod.JudgedAt)
		} else {
			w.forget(pod.UID)
		}
	}
	for _, uid := range changes.Gone {
		w.forget(uid)
	}
	w.hasStarted = w.hasStarted || r.Sees.API
}

func isUnready(self *corev1.Pod) bool {
	isNotReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue }
	return self != nil && (self.DeletionTimestamp != nil || slices.ContainsFunc(self.Status.Conditions, isNotReady))
}

// The caller of each method below holds the lock.

func (w *Writer) setMayVouch(mayVouch bool) {
	if mayVouch != w.mayVouch {
		w.mayVouch = mayVouch
		w.wakeUp()
	}
}

// set notes the verdict on a pod.
func (w *Writer) set(pod *corev1.Pod, wanted verdict, judgedAt time.Time) {
	e := w.pods[pod.UID]
	if e == nil {
		e = w.newEntry(pod)
		w.pods[pod.UID] = e
	}
	e.observe(pod)
	needsTelling := wanted.alarms != "" || wanted.status == corev1.ConditionFalse || wanted.hidden == podHidden
	isCovered := w.mode == All || pod.Generation > 1 || needsTelling || e.stored.status != "" || e.isBeingWritten
	if !isCovered {
		wanted = verdict{}
	}
	e.want(wanted, judgedAt)
	w.review(e)
}

func (w *Writer) newEntry(pod *corev1.Pod) *entry {
	e := &entry{
		name: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, uid: pod.UID, kubeletUID: kubelet.UID(pod),
		generationAtStart: notThereAtStart, writtenAt: time.Now(),
	}
	changedAt := later(pod.CreationTimestamp.Time, kubelet.LastResize(pod))
	spansTheRestart := w.takesOver && time.Since(changedAt) < recently
	if !w.hasStarted && !spansTheRestart && kubelet.ResizeOf(pod).IsSettled() {
		e.generationAtStart = pod.Generation
	}
	return e
}

// review puts a pod among the pending ones, or takes it out.
func (w *Writer) review(e *entry) {
	isPending := e.needsWrite() && w.pods[e.uid] == e
	if !isPending || !e.isBadNews() {
		e.badSince = time.Time{}
	} else if e.badSince.IsZero() {
		e.badSince = later(time.Now(), e.patienceEnds())
	}
	if isPending {
		w.pending[e.uid] = e
		w.wakeUp()
	} else {
		delete(w.pending, e.uid)
	}
}

func (w *Writer) wakeUp() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// forget drops a pod that has gone.
func (w *Writer) forget(uid types.UID) {
	delete(w.pods, uid)
	delete(w.pending, uid)
	w.refusals.Forget(uid)
	w.repeats.Forget(uid)
}
