package kubelet

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Step is a stage of a resize, as kubelet reports it.
type Step struct {
	// Reason is Deferred or Infeasible for a pending resize, and Error or "" for one in progress.
	Reason  string
	Message string
	// Since is zero where kubelet does not say.
	Since time.Time
}

// Resize is where a pod's resize stands. The zero Resize is a settled pod.
type Resize struct {
	// Pending is a size that kubelet has refused for now. The spec is then not the allocation.
	Pending *Step
	// InProgress is a size that kubelet has admitted and not yet applied in full.
	InProgress *Step
	// Unobserved means that status does not yet reflect the spec. kubelet may be anywhere between the two.
	Unobserved bool
	// Overtaken means that the spec has changed again since the last size that status tells of. kubelet may be
	// applying one that no object shows.
	Overtaken bool
}

// IsSettled reports whether every layer should agree with the spec.
func (r Resize) IsSettled() bool { return r.IsAdmitted() && r.InProgress == nil }

// IsAdmitted reports whether the spec is the allocation.
func (r Resize) IsAdmitted() bool { return r.Pending == nil && !r.Unobserved }

// IsMoving reports whether the kernel may rightly be between two sizes.
func (r Resize) IsMoving() bool { return r.InProgress != nil || r.Unobserved }

// ResizeOf reads where a pod's resize stands from its status.
func ResizeOf(pod *corev1.Pod) Resize {
	if IsFinished(pod) {
		return Resize{}
	}
	resize := legacyResize(pod)
	for _, condition := range pod.Status.Conditions {
		if condition.Status != corev1.ConditionTrue {
			continue
		}
		step := &Step{Reason: condition.Reason, Message: condition.Message, Since: condition.LastTransitionTime.Time}
		if condition.Type == corev1.PodResizePending {
			resize.Pending = step
		}
		if condition.Type == corev1.PodResizeInProgress {
			resize.InProgress = step
		}
	}
	statusLags := lags(pod)
	requestsAreUnseen := resize.Pending == nil && requestsAhead(pod)
	// kubelet resizes no pod that it is stopping.
	isLeftAsItWas := pod.DeletionTimestamp != nil && SpecAhead(pod)
	resize.Unobserved = resize.Unobserved || statusLags || requestsAreUnseen || isLeftAsItWas

	earlierResizeIsOpen := resize.InProgress != nil || resize.Pending != nil
	skippedAGeneration := pod.Generation-pod.Status.ObservedGeneration > 1
	resize.Overtaken = statusLags && (earlierResizeIsOpen || skippedAGeneration)
	return resize
}

// legacyResize reads status.resize, which held the state up to Kubernetes 1.32.
func legacyResize(pod *corev1.Pod) Resize {
	switch state := string(pod.Status.Resize); state {
	case "Proposed":
		return Resize{Unobserved: true}
	case "InProgress":
		return Resize{InProgress: &Step{}}
	case corev1.PodReasonDeferred, corev1.PodReasonInfeasible:
		return Resize{Pending: &Step{Reason: state}}
	default:
		return Resize{}
	}
}

// lags reports whether kubelet has yet to see the spec. Deleting a pod raises its generation too.
func lags(pod *corev1.Pod) bool {
	behind := pod.Generation - pod.Status.ObservedGeneration
	if pod.DeletionTimestamp != nil && !SpecAhead(pod) {
		behind--
	}
	return pod.Status.ObservedGeneration > 0 && behind > 0
}

// requestsAhead reports whether a running container asks for other requests than it was allocated.
func requestsAhead(pod *corev1.Pod) bool {
	for _, c := range Containers(pod) {
		allocated := c.Status.AllocatedResources
		if c.IsRunning() && len(allocated) > 0 && valuesOf(allocated) != valuesOf(c.Spec.Requests) {
			return CanBeResized(pod)
		}
	}
	return false
}

// SpecAhead reports whether a running container's spec has a request or limit that its status does not.
func SpecAhead(pod *corev1.Pod) bool {
	for _, c := range Containers(pod) {
		if !c.IsRunning() || c.Status.Resources == nil {
			continue
		}
		spec := valuesOf(c.Spec.Limits)
		status := valuesOf(c.Status.Resources.Limits)
		cpuDiffers := !spec.CPU.IsAbsent() && spec.CPU != status.CPU
		memoryDiffers := !spec.Memory.IsAbsent() && spec.Memory != status.Memory
		if cpuDiffers || memoryDiffers {
			return true
		}
	}
	return requestsAhead(pod)
}

// CanBeResized reports whether the pod's spec may have changed since kubelet admitted it. Pods had no
// generation before Kubernetes 1.33.
func CanBeResized(pod *corev1.Pod) bool { return !IsMirror(pod) && pod.Generation != 1 }
