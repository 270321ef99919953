package kubelet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// schedulerEvaluationCompleted is a condition of Kubernetes 1.38, which our API types lack.
// https://github.com/kubernetes/kubernetes/blob/v1.38.0-rc.0/pkg/scheduler/framework/plugins/deferredpodscheduling/deferred_pod_scheduling.go
const schedulerEvaluationCompleted corev1.PodConditionType = "SchedulerEvaluationCompleted"

// AllocatedRequests returns the requests that kubelet counts for a pod: what it has admitted, and not what is pending.
func AllocatedRequests(pod *corev1.Pod) actuals.Amounts {
	if pod.Spec.Resources != nil && len(pod.Status.AllocatedResources) > 0 {
		return AmountsOf(pod.Status.AllocatedResources)
	}
	containers := Containers(pod)
	for i, c := range containers {
		if c.Status.AllocatedResources != nil {
			containers[i].Spec.Requests = c.Status.AllocatedResources
		}
	}
	return SizeOf(pod, containers).Pod.Requests.Amounts()
}

// IsPreempted reports whether the scheduler is evicting the pod for one of higher priority.
func IsPreempted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == corev1.PodReasonPreemptionByScheduler
	})
}

// SchedulerFoundRoom reports whether the scheduler says that a deferred resize fits now. It says nothing while it is
// still evicting pods, and kubelet takes its word back if the resize is deferred again.
func SchedulerFoundRoom(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == schedulerEvaluationCompleted && c.Status == corev1.ConditionTrue
	})
}
