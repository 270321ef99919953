package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/diagnose"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// fromAPI gives the verdict from the Pod, the watchdog's status and the Node's annotation.
func fromAPI(evidence Evidence) Verdict {
	verdict, isBad := badNews(evidence)
	if !isBad {
		verdict = goodNews(evidence)
	}
	// The watchdog takes some seconds to learn that an agent has gone.
	if gone := evidence.Reading.NoAgent; gone != nil && verdict.Answer == Enforced && !evidence.IsJustResized {
		return Verdict{State: actuals.Unknown, Reason: actuals.AgentSilent, Message: gone.Error(), Source: FromNode}
	}
	if listed := evidence.listing(); listed.State == actuals.Drift && verdict.State == actuals.Drift {
		verdict.Severity = listed.Severity
	}
	return verdict
}

func badNews(evidence Evidence) (Verdict, bool) {
	pod := evidence.Pod
	node := evidence.Node
	reported, isReported := fromCondition(pod)
	isReported = isReported && node.Liveness != actuals.CheckedWithoutConditions
	isDenied := isReported && reported.State != actuals.OK && reported.State != actuals.Unknown
	if IsEnding(pod) && (!isDenied || reported.Reason != actuals.Lingering) {
		return notRunning("it has finished, or is being deleted"), true
	}
	// kubelet's word on a resize is newer than the agent's. Where they agree, the agent's has the cause too.
	resize, isResizing := Resizing(pod, evidence.Now)
	listed := evidence.listing()
	switch {
	case isDenied && (reported.Reason.Class() != actuals.Resize || reported.Reason == resize.Reason):
		return reported, true
	case isResizing:
		return resize, true
	case listed.State == actuals.Drift && (reported.State != actuals.OK || node.Annotation.ObservedAt.After(conditionOf(pod).LastProbeTime.Time)):
		return listed, true
	case pod.Status.Phase != corev1.PodRunning:
		return notRunning(fmt.Sprintf("it is %s", cmp.Or(pod.Status.Phase, corev1.PodPending))), true
	case node.Problem != "":
		return Verdict{State: actuals.Unknown, Reason: actuals.AgentSilent, Message: node.Problem, Source: FromNode}, true
	default:
		return reported, isReported && reported.State == actuals.Unknown
	}
}

// listing returns what the Node's annotation says of the pod, or the zero Verdict if it does not list it.
func (e Evidence) listing() Verdict {
	if e.Node.Annotation == nil {
		return Verdict{}
	}
	listed := e.Node.Annotation.Listed[e.Pod.UID]
	if len(listed.Reasons) == 0 {
		return Verdict{}
	}
	reason := listed.Reasons[0]
	verdict := Verdict{
		Answer: answerFor(reason), State: stateOf(reason, listed.Severity), Severity: listed.Severity, Reason: reason, Since: listed.Since,
		Source: FromNode, Message: "the annotation of node " + e.Pod.Spec.NodeName + " lists it",
	}
	// The annotation names no generation, so it may be about an earlier spec.
	if e.Pod.Generation != 1 {
		verdict.Answer = NotYet
	}
	return verdict
}

func unknown(reason actuals.Reason, message string) Verdict {
	return Verdict{State: actuals.Unknown, Reason: reason, Message: message, Source: FromStatus}
}

func notRunning(message string) Verdict {
	return Verdict{Answer: NotYet, State: actuals.Unknown, Reason: NotRunning, Message: message, Source: FromStatus}
}

// IsEnding reports whether a pod has finished, or is being deleted.
func IsEnding(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || kubelet.IsFinished(pod) }

// conditionOf returns the zero condition if the pod has none of the agent's.
func conditionOf(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == actuals.EnforcedCondition {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// fromCondition reads the agent's condition, unless that is about an earlier generation. It is what an agent last said,
// and does not show that one is still watching.
func fromCondition(pod *corev1.Pod) (Verdict, bool) {
	condition := conditionOf(pod)
	isCurrent := condition.ObservedGeneration > 0 && condition.ObservedGeneration == pod.Generation
	// Before 1.34 the API server drops observedGeneration. A fault is then worth showing, but True proves nothing.
	isUndatedFault := condition.Type != "" && condition.ObservedGeneration == 0 && condition.Status != corev1.ConditionTrue
	if !isCurrent && !isUndatedFault {
		return Verdict{}, false
	}
	verdict := Verdict{
		Reason: actuals.Reason(condition.Reason), Message: actuals.WithoutDifferences(condition.Message), Since: condition.LastTransitionTime.Time,
		Source: FromCondition,
	}
	switch condition.Status {
	case corev1.ConditionTrue:
		verdict.Answer = Enforced
		verdict.State = actuals.OK
		verdict.Reason = ""
	case corev1.ConditionFalse:
		verdict.Answer = NotYet
		verdict.State = stateOf(verdict.Reason, actuals.Warning)
		if isCurrent {
			verdict.Answer = answerFor(verdict.Reason)
		}
	default:
		verdict.State = actuals.Unknown
	}
	return verdict, true
}

// Resizing returns the judge's verdict on a resize that kubelet has not finished, from the Pod object alone.
func Resizing(pod *corev1.Pod, now time.Time) (Verdict, bool) {
	judged := verify.FromAPI(pod, now)
	var findings []report.Finding
	for _, finding := range diagnose.Pod(judged, judged.Candidates, nil) {
		if finding.Class() == actuals.Resize {
			findings = append(findings, *finding)
		}
	}
	if len(findings) == 0 {
		return Verdict{}, false
	}
	verdict := sumUp(findings, FromStatus)
	// What kubelet said of an earlier spec is no reason to give up on this one.
	if !HasAnswered(pod) {
		verdict.Answer = NotYet
	}
	return verdict, true
}

// HasAnswered reports whether what kubelet says of a resize is about the pod's present spec.
func HasAnswered(pod *corev1.Pod) bool {
	isOfEarlierSpec := func(condition corev1.PodCondition) bool {
		isResize := condition.Type == corev1.PodResizePending || condition.Type == corev1.PodResizeInProgress
		return isResize && condition.ObservedGeneration > 0 && condition.ObservedGeneration < pod.Generation
	}
	isAnswer := func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodResizePending && !isOfEarlierSpec(condition)
	}
	conditions := pod.Status.Conditions
	return !kubelet.ResizeOf(pod).Unobserved && (slices.ContainsFunc(conditions, isAnswer) || !slices.ContainsFunc(conditions, isOfEarlierSpec))
}
