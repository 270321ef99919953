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

	"github.com/kube-actuary/actuary/agent/actuals"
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

// asCreated returns the pod's creation, if its size cannot have changed since.
func asCreated(pod *corev1.Pod) (state.Creation, bool) {
	// Pods had no generation before Kubernetes 1.33, and any that had started may have been resized.
	mayBeResized := (pod.Generation > 1 && !kubelet.WasNeverResized(pod)) || (pod.Generation == 0 && pod.Status.StartTime != nil)
	if mayBeResized {
		return state.Creation{}, false
	}
	return state.Creation{Requests: kubelet.Requests(pod, resourcehelper.PodResourcesOptions{}), Boosted: hasBoostMark(pod)}, true
}

func hasBoostMark(pod *corev1.Pod) bool {
	for key := range pod.Annotations {
		if vpa.IsBoostMark(key) {
			return true
		}
	}
	return false
}

// Learn notes a pod that is as it was created, or whose boost has just ended. It reports whether that is new.
func (s Sizes) Learn(pod *corev1.Pod) (changed bool) {
	if known, isKnown := s[pod.UID]; isKnown {
		return s.learnEndOfBoost(pod, known)
	}
	if !isRescheduled(pod) {
		return false
	}
	creation, isAsCreated := asCreated(pod)
	if isAsCreated {
		s[pod.UID] = creation
	}
	return isAsCreated
}

func (s Sizes) learnEndOfBoost(pod *corev1.Pod, creation state.Creation) (changed bool) {
	if !creation.Boosted || creation.UnboostedCPU > 0 {
		return false
	}
	cpu := kubelet.Requests(pod, resourcehelper.PodResourcesOptions{}).CPU
	if cpu == 0 || cpu >= creation.Requests.CPU {
		return false
	}
	creation.UnboostedCPU = cpu
	s[pod.UID] = creation
	return true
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
		return verify.Replacement{Requests: creation.Requests, IsUnknown: creation.IsPartial}
	}
}

// underVPA returns the replacement of a pod that VPA manages. It gets the recommendation of the day for the resources
// that VPA controls, and the template's size for the others. The agent cannot see the recommendation.
func underVPA(pod *corev1.Pod, creation state.Creation) verify.Replacement {
	sizedCPU := vpa.Sized(pod, corev1.ResourceCPU)
	sizedMemory := vpa.Sized(pod, corev1.ResourceMemory)
	hadNoRecommendation := !sizedCPU && !sizedMemory
	_, isAsCreated := asCreated(pod)
	// A recommendation that was missing may have come.
	isUnknown := creation.IsPartial || (hadNoRecommendation && !isAsCreated)
	replacement := verify.Replacement{Requests: creation.Requests, IsUnknown: isUnknown}
	if !vpa.Resized(pod) {
		return replacement
	}
	// VPA has brought the pod into line with its recommendation.
	if sizedCPU || hadNoRecommendation {
		replacement.Requests.CPU = boostedCPU(pod, creation)
	}
	if sizedMemory || hadNoRecommendation {
		replacement.Requests.Memory = 0
	}
	return replacement
}

// boostedCPU returns what VPA would boost its present recommendation to, or zero if it boosts none. A boost is a factor or
// a quantity, and the pod does not say which. So one from 1 CPU to 3 takes a recommendation of 2 to 6, and one of 500m to 2500m.
func boostedCPU(pod *corev1.Pod, creation state.Creation) actuals.Millicores {
	switch {
	case !creation.Boosted:
		return 0
	case creation.UnboostedCPU == 0:
		return creation.Requests.CPU
	}
	recommended := kubelet.Requests(pod, resourcehelper.PodResourcesOptions{}).CPU
	byFactor := actuals.Millicores(float64(recommended) * float64(creation.Requests.CPU) / float64(creation.UnboostedCPU))
	return max(byFactor, recommended+creation.Requests.CPU-creation.UnboostedCPU)
}
