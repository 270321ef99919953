package vpa

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// managedMark is the annotation that VPA's admission controller puts on each pod that a VPA object matches.
	managedMark = "vpaObservedContainers"
	// sizedMark is there only if it changed the pod: "Pod resources updated by web: container 0: cpu request, cpu limit".
	// https://github.com/kubernetes/autoscaler/blob/vertical-pod-autoscaler-1.8.1/vertical-pod-autoscaler/pkg/admission-controller/resource/pod/patch/resource_updates.go
	sizedMark = "vpaUpdates"
	// resizedMark is what VPA's updater adds when it resizes a pod in place.
	// https://github.com/kubernetes/autoscaler/blob/vertical-pod-autoscaler-1.8.1/vertical-pod-autoscaler/pkg/updater/inplace/inplace_updated.go
	resizedMark = "vpaInPlaceUpdated"
)

// Manages reports whether VPA has marked the pod as one of its own.
func Manages(pod *corev1.Pod) bool {
	_, marked := pod.Annotations[managedMark]
	return marked
}

// Sized reports whether VPA set the pod's request of a resource when the pod was created.
func Sized(pod *corev1.Pod, resource corev1.ResourceName) bool {
	return strings.Contains(pod.Annotations[sizedMark], requestText(resource))
}

func requestText(resource corev1.ResourceName) string { return string(resource) + " request" }

// Resized reports whether VPA has resized the pod in place.
func Resized(pod *corev1.Pod) bool {
	_, marked := pod.Annotations[resizedMark]
	return marked
}

// Mark reports whether an annotation says that an autoscaler sizes the pod, and returns as much of its value as is needed.
func Mark(key, value string) (kept string, isMark bool) {
	if key != sizedMark {
		return "", key == managedMark || key == resizedMark || IsBoostMark(key)
	}
	var sized []string
	for _, resource := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if text := requestText(resource); strings.Contains(value, text) {
			sized = append(sized, text)
		}
	}
	return strings.Join(sized, ", "), true
}

// IsBoostMark recognises VPA's start-up boost, whose key has been spelt in several ways, and kube-startup-cpu-boost.
func IsBoostMark(key string) bool {
	isVPAs := key == "startup-cpu-boost" || strings.HasPrefix(strings.ToLower(key), "vpacpustartupboost/")
	return isVPAs || key == "autoscaling.x-k8s.io/startup-cpu-boost"
}
