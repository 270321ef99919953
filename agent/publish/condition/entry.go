package condition

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-actuary/actuary/agent/actuals"
)

const (
	// longestRetry is the longest time between two tries to write one pod.
	longestRetry = 10 * time.Minute
	// Within one generation, only an alarm's start and end are always written at once. Other writes are repeats: a new
	// figure in the message, a known writer's changes, a container that keeps dying, or someone else's edit to undo.
	// The gap between repeats doubles from the first to the longest, and starts anew after that long without one.
	firstRepeatGap   = 10 * time.Second
	longestRepeatGap = time.Hour
	// rewordPatience lets the runtime's answer and the evidence come in before a message is written a second time.
	rewordPatience = 10 * time.Second
	// blindPatience outlasts the restart of a container, so that a restart costs no write.
	blindPatience = 30 * time.Second
	// jitter is the part of a delay that may be added to it at random.
	jitter = 0.25
	// notThereAtStart is no pod's generation.
	notThereAtStart = -1
)

// backoff spaces out what keeps happening. The zero backoff delays nothing.
type backoff struct {
	gap   time.Duration
	until time.Time
}

func (b *backoff) extend(first, longest time.Duration) {
	if time.Since(b.until) > longest {
		b.gap = 0
	}
	b.gap = min(max(2*b.gap, first), longest)
	b.until = time.Now().Add(wait.Jitter(b.gap, jitter))
}

// entry is what the Writer knows of one pod.
type entry struct {
	name types.NamespacedName
	uid  types.UID
	// generationAtStart is the generation that the pod had when the agent started.
	generationAtStart int64

	wanted verdict
	// blindSince is when wanted became blind.
	blindSince time.Time
	// stored is what the API server has, and storedSince is its lastTransitionTime.
	stored      verdict
	storedSince time.Time
	// written is what this agent wrote last, and writtenVersion is the resource version that the write made.
	written        verdict
	writtenVersion string
	isBeingWritten bool
	// rewordAt is when a message may be written that is all that has changed.
	rewordAt time.Time

	retry, repeat backoff
}

// observe takes the stored condition from a Pod, unless the Pod is from before the last write.
func (e *entry) observe(pod *corev1.Pod) {
	if e.writtenVersion != "" {
		order, err := resourceversion.CompareResourceVersion(pod.ResourceVersion, e.writtenVersion)
		if err != nil || order <= 0 {
			return
		}
	}
	e.stored = verdict{}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == actuals.EnforcedCondition {
			e.stored = verdict{status: condition.Status, reason: condition.Reason, message: condition.Message, generation: condition.ObservedGeneration}
			e.storedSince = condition.LastTransitionTime.Time
		}
	}
}

func (e *entry) want(wanted verdict) {
	if wanted.isBlind && !e.wanted.isBlind {
		e.blindSince = time.Now()
	}
	e.wanted = wanted
}

func (e *entry) needsWrite() bool {
	isStored := e.wanted.isLike(e.stored) && e.wanted.message == e.stored.message
	// A wrong value has not ended just because it is out of sight, as when its container has been OOM-killed.
	hasWrongValue := e.stored.status == corev1.ConditionFalse && actuals.Reason(e.stored.reason).Class() == actuals.Mismatch
	wouldHideFault := e.wanted.isBlind && hasWrongValue && e.stored.generation == e.wanted.generation
	return e.wanted.status != "" && !isStored && !wouldHideFault
}

// isCatchingUp reports whether the write tells of nothing that has just happened to this pod.
func (e *entry) isCatchingUp() bool {
	wasThereAtStart := e.wanted.generation == e.generationAtStart || e.wanted.generation == 0
	switch {
	case e.wanted.isLike(e.stored):
		// Only the message differs. If this agent did not write it, the likely cause is that an upgrade reworded it.
		return e.written.status == ""
	case e.wanted.isAlarm():
		return false
	case e.stored.status == "":
		return wasThereAtStart
	default:
		// An agent that goes blind does so for all its pods, and often on all nodes at once.
		return e.wanted.isBlind && e.stored.generation == e.wanted.generation
	}
}

// isRepeat reports whether writing a verdict after the last one is subject to the gap between repeats.
func (e *entry) isRepeat(next verdict) bool {
	if e.written.status == "" || next.generation != e.written.generation {
		return false
	}
	return next.isLike(e.written) || (!next.isAlarm() && !e.written.isAlarm())
}

// notBefore returns when the pod may be written.
func (e *entry) notBefore() time.Time {
	at := e.retry.until
	if e.isRepeat(e.wanted) {
		at = later(at, e.repeat.until)
	}
	if e.wanted.isLike(e.stored) {
		at = later(at, e.rewordAt)
	}
	if e.wanted.isBlind {
		at = later(at, e.blindSince.Add(blindPatience))
	}
	return at
}

func (e *entry) condition() corev1.PodCondition {
	now := time.Now()
	since := now
	if e.stored.status == e.wanted.status && !e.storedSince.IsZero() {
		since = e.storedSince
	}
	return corev1.PodCondition{
		Type: actuals.EnforcedCondition, Status: e.wanted.status, Reason: e.wanted.reason, Message: e.wanted.message,
		ObservedGeneration: e.wanted.generation, LastProbeTime: metav1.NewTime(now), LastTransitionTime: metav1.NewTime(since),
	}
}

func (e *entry) wrote(sent verdict, since time.Time, version string) {
	if e.isRepeat(sent) {
		e.repeat.extend(firstRepeatGap, longestRepeatGap)
	} else {
		e.repeat = backoff{}
	}
	e.retry = backoff{}
	e.rewordAt = time.Now().Add(rewordPatience)
	e.stored = sent
	e.storedSince = since
	e.written = sent
	e.writtenVersion = version
}
