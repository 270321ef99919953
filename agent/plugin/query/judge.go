package query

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

// judge gives the verdict on a pod. Bad news counts from wherever it comes. Good news counts only from an agent that is
// known to be watching.
func judge(pod *corev1.Pod, node nodeView, now time.Time) Pod {
	verdict, isBad := badNews(pod, node, now)
	if !isBad {
		verdict = goodNews(pod, node, now)
	}
	if listed := node.listing(pod); listed.State == actuals.Drift && verdict.State == actuals.Drift {
		verdict.Severity = listed.Severity
	}
	return Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName, Generation: pod.Generation, Verdict: verdict}
}

func badNews(pod *corev1.Pod, node nodeView, now time.Time) (Verdict, bool) {
	reported, isReported := Reported(pod)
	isReported = isReported && node.liveness != actuals.CheckedWithoutConditions
	isDenied := isReported && reported.State != actuals.OK && reported.State != actuals.Unknown
	if isEnding(pod) && (!isDenied || reported.Reason != actuals.Lingering) {
		return unknown(NotRunning, "it has finished, or is being deleted"), true
	}
	// kubelet's word on a resize is newer than the agent's. Where they agree, the agent's has the cause too.
	resize, isResizing := Resizing(pod, now)
	listed := node.listing(pod)
	switch {
	case isDenied && (reported.Reason.Class() != actuals.Resize || reported.Reason == resize.Reason):
		return reported, true
	case isResizing:
		return resize, true
	case listed.State == actuals.Drift && (reported.State != actuals.OK || node.annotated.observedAt.After(conditionOf(pod).LastProbeTime.Time)):
		// The annotation names no generation, so it may be about an earlier spec.
		listed.isHopeless = pod.Generation == 1 && isHopeless(listed.Reason)
		return listed, true
	case pod.Status.Phase != corev1.PodRunning:
		return unknown(NotRunning, fmt.Sprintf("it is %s", cmp.Or(pod.Status.Phase, corev1.PodPending))), true
	case node.problem != "":
		return Verdict{State: actuals.Unknown, Reason: actuals.AgentSilent, Message: node.problem, Source: FromNode}, true
	default:
		return reported, isReported && reported.State == actuals.Unknown
	}
}

func (n nodeView) listing(pod *corev1.Pod) Verdict {
	if n.annotated == nil {
		return Verdict{}
	}
	return n.annotated.listed[pod.UID]
}

func unknown(reason actuals.Reason, message string) Verdict {
	return Verdict{State: actuals.Unknown, Reason: reason, Message: message, Source: FromStatus}
}

func isEnding(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || kubelet.IsFinished(pod) }

// conditionOf returns the zero condition if the pod has none of the agent's.
func conditionOf(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == actuals.EnforcedCondition {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// Reported reads the agent's condition, unless that is about an earlier generation. It is what an agent last said, and
// does not show that one is still watching.
func Reported(pod *corev1.Pod) (Verdict, bool) {
	condition := conditionOf(pod)
	isCurrent := condition.ObservedGeneration > 0 && condition.ObservedGeneration == pod.Generation
	// Before 1.34 the API server drops observedGeneration. A fault is then worth showing, but True proves nothing.
	isUndatedFault := condition.Type != "" && condition.ObservedGeneration == 0 && condition.Status != corev1.ConditionTrue
	if !isCurrent && !isUndatedFault {
		return Verdict{}, false
	}
	verdict := Verdict{Reason: actuals.Reason(condition.Reason), Message: condition.Message, Since: condition.LastTransitionTime.Time, Source: FromCondition}
	switch condition.Status {
	case corev1.ConditionTrue:
		verdict.State = actuals.OK
		verdict.Reason = ""
	case corev1.ConditionFalse:
		verdict.State = stateOf(verdict.Reason, actuals.Warning)
		verdict.isHopeless = isCurrent && isHopeless(verdict.Reason)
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
	verdict := verdictOf(findings, FromStatus)
	// What kubelet said of an earlier spec is no reason to give up on this one.
	verdict.isHopeless = verdict.isHopeless && HasAnswered(pod)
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

func stateOf(reason actuals.Reason, severity actuals.Severity) actuals.State {
	state, _ := report.Verdict(report.Finding{Reason: reason, Severity: severity})
	return state
}

// isHopeless reports whether a reason for not enforcing the spec is one that kubelet does not try to overcome.
func isHopeless(reason actuals.Reason) bool {
	return reason.Class() != actuals.Resize || reason == actuals.ResizeInfeasible
}
