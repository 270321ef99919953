package condition

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kube-actuary/actuary/agent/actuals"
)

const (
	// freshFor is how old the check behind a True may be when it is sent.
	freshFor = 5 * time.Second
	// rewordPatience lets the runtime's answer and the evidence come in before a message is written a second time.
	rewordPatience = 10 * time.Second
	// undoPatience keeps a fight with someone who undoes bad news to one write in this time.
	undoPatience = 10 * time.Second
	// downPatience outlasts the restart of a container, so that a restart costs no write. blindPatience outlasts the time
	// that kubelet takes to report that a container has stopped.
	downPatience  = 30 * time.Second
	blindPatience = 4 * time.Second
	// longestWrongStatus caps the gap between repeats where more than the message is out of date.
	longestWrongStatus = 5 * time.Minute
	// notThereAtStart is no pod's generation.
	notThereAtStart = -1
)

// urgency is how soon a write is made. The most urgent is first.
type urgency int

const (
	// badNews takes away an OK, or tells of another fault.
	badNews urgency = iota
	// goodNews is what someone may be waiting for.
	goodNews
	// wholeNode follows from the agent going blind or coming back, which many agents may do at once.
	wholeNode
	// catchingUp tells of nothing that has just happened to the pod. After an install, every node has that to do.
	catchingUp
)

// entry is what the Writer knows of one pod.
type entry struct {
	name       types.NamespacedName
	uid        types.UID
	kubeletUID string
	// generationAtStart is the generation that the pod had long before the agent started.
	generationAtStart int64

	wanted verdict
	// judgedAt is when the pod was last checked, and blindSince when wanted became blind.
	judgedAt, blindSince time.Time
	// badSince is when the pod first had bad news that is still not written, or zero.
	badSince time.Time
	// awaitsCheck says that a True has had its turn, but its check was too old. hasTurn outlasts the next check.
	awaitsCheck, hasTurn bool

	// stored is what the API server has, and storedSince is its lastTransitionTime.
	stored      verdict
	storedSince time.Time
	// written is what this agent wrote last, and writtenVersion is the resource version that the write made.
	written        verdict
	writtenVersion string
	// writtenAt is the time of that write, or of the first verdict. repeatGap is how long a repeat must wait after it.
	writtenAt      time.Time
	repeatGap      time.Duration
	isBeingWritten bool
	// retryAt is when a write that was refused may be made again.
	retryAt time.Time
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

func (e *entry) want(wanted verdict, judgedAt time.Time) {
	if wanted.isBlind() && !e.wanted.isBlind() {
		e.blindSince = time.Now()
	}
	e.wanted = wanted
	e.judgedAt = judgedAt
	e.awaitsCheck = false
}

func (e *entry) needsWrite() bool {
	isStored := e.wanted.isLike(e.stored) && e.wanted.message == e.stored.message
	// A wrong value has not ended just because it is out of sight, as when its container has been OOM-killed.
	hasWrongValue := e.stored.status == corev1.ConditionFalse && actuals.Reason(e.stored.reason).Class() == actuals.Mismatch
	wouldHideFault := e.wanted.isBlind() && hasWrongValue && e.stored.generation == e.wanted.generation
	return e.wanted.status != "" && !isStored && !wouldHideFault
}

func (e *entry) isBadNews() bool {
	isCurrent := e.stored.generation == e.wanted.generation
	// A command takes a running pod with no condition to be fine.
	looksOK := e.stored.status == "" || (isCurrent && e.stored.status == corev1.ConditionTrue)
	switch {
	case e.wanted.message != e.stored.message && hasNewRisk(e.stored.message, e.wanted.message):
		return true
	case e.wanted.isAlarm():
		hasOtherAlarms := e.written.status != "" && e.wanted.alarms != e.written.alarms
		return !e.wanted.isLike(e.stored) || hasOtherAlarms
	case e.wanted.status == corev1.ConditionFalse:
		return looksOK || !isCurrent
	default:
		return looksOK && e.wanted.hidden == podHidden
	}
}

func (e *entry) urgency() urgency {
	isCurrent := e.stored.generation == e.wanted.generation
	wasThereAtStart := e.wanted.generation == e.generationAtStart || e.wanted.generation == 0
	isComingBack := e.stored.reason == string(actuals.AgentSilent) || e.written.hidden == nodeHidden
	switch {
	case e.isBadNews():
		return badNews
	case e.hasTurn:
		return goodNews
	case e.wanted.hidden == nodeHidden, isCurrent && isComingBack:
		return wholeNode
	// Only the message differs. If this agent did not write it, the likely cause is that an upgrade reworded it.
	case e.wanted.isLike(e.stored) && e.written.status == "":
		return catchingUp
	case e.stored.status == "" && wasThereAtStart:
		return catchingUp
	default:
		return goodNews
	}
}

// isRepeat reports whether the wanted write is one of those that can go on for ever within one generation: a new figure
// in the message, the end of a known writer's change or of a container's downtime, or someone else's edit to undo.
func (e *entry) isRepeat() bool {
	if e.written.status == "" || e.wanted.generation != e.written.generation || e.isBadNews() {
		return false
	}
	return e.wanted.isLike(e.written) || (!e.wanted.isAlarm() && !e.written.isAlarm())
}

// notBefore returns when the pod may be written.
func (e *entry) notBefore() time.Time {
	var gap time.Duration
	switch isReworded := e.wanted.isLike(e.stored); {
	case e.isBadNews() && !isReworded && e.wanted.isLike(e.written):
		gap = undoPatience
	case e.isBadNews():
	case isReworded:
		gap = max(e.repeatGap, rewordPatience)
	case e.isRepeat():
		gap = min(e.repeatGap, longestWrongStatus)
	}
	return later(later(e.retryAt, e.writtenAt.Add(gap)), e.patienceEnds())
}

// patienceEnds returns when a pod that is out of sight has been so for long enough to say so, or zero.
func (e *entry) patienceEnds() time.Time {
	switch e.wanted.hidden {
	case podHidden:
		return e.blindSince.Add(blindPatience)
	case containerDown, nodeHidden:
		return e.blindSince.Add(downPatience)
	default:
		return time.Time{}
	}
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
	e.stored = sent
	e.storedSince = since
	e.written = sent
	e.writtenVersion = version
	e.writtenAt = time.Now()
	e.retryAt = time.Time{}
	e.hasTurn = false
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
