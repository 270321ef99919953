package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// judge gives the verdict on a pod. node is nil if the user may not read the pod's Node.
func judge(pod *corev1.Pod, node *nodeView) Pod {
	verdict := fromPod(pod)
	if node != nil {
		verdict = node.amend(verdict, pod)
	}
	return Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName, Generation: pod.Generation, Verdict: verdict}
}

// fromPod gives the verdict that the Pod object alone allows.
func fromPod(pod *corev1.Pod) Verdict {
	reported, isReported := fromCondition(pod)
	if isEnding(pod) && reported.Reason != actuals.Lingering {
		return unknown(NotRunning, "it has finished, or is being deleted")
	}
	if isReported && reported.State != actuals.OK {
		return reported
	}
	if resize, isResizing := fromResizeStatus(pod); isResizing {
		return resize
	}
	switch {
	case pod.Status.Phase != corev1.PodRunning:
		return unknown(NotRunning, fmt.Sprintf("it is %s", cmp.Or(pod.Status.Phase, corev1.PodPending)))
	case isReported:
		return reported
	case pod.Generation <= 1:
		return unknown(NotReported, "it was never resized, and by default the agent reports on such a pod only if it differs\n"+
			"Next: Ask the cluster's operator for the chart value podConditions=all, or for the right to get Nodes.")
	default:
		return unknown(NotChecked, fmt.Sprintf("kubelet reports no resize in progress, but no agent has checked generation %d against the kernel\n"+
			"Next: If this lasts, ask the cluster's operator whether an agent runs on the node, with pod conditions on.", pod.Generation))
	}
}

func unknown(reason actuals.Reason, message string) Verdict {
	return Verdict{State: actuals.Unknown, Reason: reason, Message: message, Source: FromStatus}
}

func isEnding(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// conditionOf returns the zero condition if the pod has none of that type.
func conditionOf(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// fromCondition reads the agent's condition, unless that is about an earlier generation.
func fromCondition(pod *corev1.Pod) (Verdict, bool) {
	condition := conditionOf(pod, actuals.EnforcedCondition)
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

func stateOf(reason actuals.Reason, severity actuals.Severity) actuals.State {
	state, _ := report.Verdict(report.Finding{Reason: reason, Severity: severity})
	return state
}

// isHopeless reports whether a reason for not enforcing the spec is one that kubelet does not try to overcome.
func isHopeless(reason actuals.Reason) bool {
	retried := []actuals.Reason{actuals.ResizeInProgress, actuals.ResizeDeferred, actuals.ResizeFailed, actuals.ResizeStuck}
	return !slices.Contains(retried, reason)
}

// fromResizeStatus reads what kubelet says of an unfinished resize:
// https://kubernetes.io/docs/tasks/configure-pod-container/resize-container-resources/#pod-resize-status
func fromResizeStatus(pod *corev1.Pod) (Verdict, bool) {
	pending := conditionOf(pod, corev1.PodResizePending)
	inProgress := conditionOf(pod, corev1.PodResizeInProgress)
	verdict := func(reason actuals.Reason, message string, since time.Time) Verdict {
		return Verdict{State: stateOf(reason, actuals.Warning), Reason: reason, Message: message, Since: since, Source: FromStatus}
	}
	switch {
	case pod.Status.ObservedGeneration > 0 && pod.Status.ObservedGeneration < pod.Generation:
		return verdict(actuals.ResizeInProgress, "kubelet has not seen the new spec yet", time.Time{}), true
	case pending.Status == corev1.ConditionTrue && pending.Reason == corev1.PodReasonInfeasible:
		infeasible := verdict(actuals.ResizeInfeasible, "kubelet refuses the resize: "+pending.Message, pending.LastTransitionTime.Time)
		infeasible.isHopeless = pending.ObservedGeneration == pod.Generation
		return infeasible, true
	case pending.Status == corev1.ConditionTrue:
		return verdict(actuals.ResizeDeferred, "kubelet has deferred the resize: "+pending.Message, pending.LastTransitionTime.Time), true
	case inProgress.Status == corev1.ConditionTrue && inProgress.Reason == corev1.PodReasonError:
		return verdict(actuals.ResizeFailed, "kubelet cannot apply the resize: "+inProgress.Message, inProgress.LastTransitionTime.Time), true
	case inProgress.Status == corev1.ConditionTrue:
		return verdict(actuals.ResizeInProgress, "kubelet is applying the resize", inProgress.LastTransitionTime.Time), true
	default:
		return Verdict{}, false
	}
}
