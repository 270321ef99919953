// Package replacement knows what a pod would ask for if its controller created it again.
//
// That is its size at creation, which no API object keeps once the pod has been resized.
package replacement

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/track/state"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/agent/vpa"
)

// Sizes has pods as they were created, by UID.
type Sizes map[types.UID]state.Creation

// isRescheduled reports whether draining the node would bring a new pod in this one's place.
func isRescheduled(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind != "DaemonSet" && !kubelet.IsMirror(pod) && !kubelet.IsFinished(pod) && pod.DeletionTimestamp == nil
}

// asCreated returns the pod's creation, if its spec cannot have changed since.
func asCreated(pod *corev1.Pod) (state.Creation, bool) {
	// Pods had no generation before Kubernetes 1.33, and any that had started may have been resized.
	mayBeResized := pod.Generation > 1 || (pod.Generation == 0 && pod.Status.StartTime != nil)
	if mayBeResized {
		return state.Creation{}, false
	}
	creation := state.Creation{Requests: kubelet.Requests(pod, resourcehelper.PodResourcesOptions{})}
	for key := range pod.Annotations {
		creation.Boosted = creation.Boosted || vpa.IsBoostMark(key)
	}
	return creation, true
}

// Learn notes a pod that is as it was created. It reports whether that is new.
func (s Sizes) Learn(pod *corev1.Pod) (changed bool) {
	if _, isKnown := s[pod.UID]; isKnown || !isRescheduled(pod) {
		return false
	}
	creation, isAsCreated := asCreated(pod)
	if isAsCreated {
		s[pod.UID] = creation
	}
	return isAsCreated
}

// Forget drops a pod that has gone. It reports whether that was known.
func (s Sizes) Forget(uid types.UID) (changed bool) {
	_, wasKnown := s[uid]
	delete(s, uid)
	return wasKnown
}

// KeepOnly forgets the pods that are not present. It reports whether there were any.
func (s Sizes) KeepOnly(isPresent func(types.UID) bool) (changed bool) {
	known := len(s)
	maps.DeleteFunc(s, func(uid types.UID, _ state.Creation) bool { return !isPresent(uid) })
	return len(s) < known
}

// Of returns what a pod's replacement would ask for. A request of zero stands for what the pod has now.
func (s Sizes) Of(pod *corev1.Pod) verify.Replacement {
	if !isRescheduled(pod) {
		return verify.Replacement{}
	}
	creation, isKnown := s[pod.UID]
	if !isKnown {
		creation, isKnown = asCreated(pod)
	}
	switch {
	// VPA takes its mark off when it ends a boost, so not even a pod of VPA's can be taken to come back as it is.
	case !isKnown:
		return verify.Replacement{IsUnknown: true}
	case vpa.Manages(pod):
		return underVPA(pod, creation)
	default:
		return verify.Replacement{Requests: creation.Requests}
	}
}

// underVPA returns the replacement of a pod that VPA manages. It gets the recommendation of the day for the resources
// that VPA controls, and the template's size for the others. The agent cannot see the recommendation.
func underVPA(pod *corev1.Pod, creation state.Creation) verify.Replacement {
	sizedCPU := vpa.Sized(pod, corev1.ResourceCPU)
	sizedMemory := vpa.Sized(pod, corev1.ResourceMemory)
	hadNoRecommendation := !sizedCPU && !sizedMemory
	_, isAsCreated := asCreated(pod)
	// A boost is worked out from the recommendation, which may have changed. One that was missing may have come.
	isUnknown := creation.Boosted || (hadNoRecommendation && !isAsCreated)
	replacement := verify.Replacement{Requests: creation.Requests, IsUnknown: isUnknown}
	if !vpa.Resized(pod) {
		return replacement
	}
	// VPA has brought the pod into line with its recommendation.
	if (sizedCPU || hadNoRecommendation) && !creation.Boosted {
		replacement.Requests.CPU = 0
	}
	if sizedMemory || hadNoRecommendation {
		replacement.Requests.Memory = 0
	}
	return replacement
}
