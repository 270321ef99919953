// Package vpa is what the Vertical Pod Autoscaler does to pods, as of release 1.8.
package vpa

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
)

// The time that the mode InPlaceOrRecreate gives a resize. It gives none to one that is infeasible or has failed.
// https://github.com/kubernetes/autoscaler/blob/vertical-pod-autoscaler-1.8.1/vertical-pod-autoscaler/pkg/updater/restriction/pods_inplace_restriction.go
const (
	deferredTimeout   = 5 * time.Minute
	inProgressTimeout = time.Hour
)

// EarliestEviction returns when VPA may evict a pod whose unfinished resize began at since.
func EarliestEviction(pod *corev1.Pod, resize kubelet.Resize, since time.Time) time.Time {
	// VPA's clock starts at the first resize that it sees of a pod, and is never reset. Generation 2 is the first resize.
	if pod.Generation > 2 {
		return since
	}
	switch step := cmp.Or(resize.Pending, resize.InProgress, &kubelet.Step{}); step.Reason {
	case corev1.PodReasonDeferred:
		return since.Add(deferredTimeout)
	case "":
		return since.Add(inProgressTimeout)
	default:
		return since
	}
}
