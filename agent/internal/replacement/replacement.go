// Package replacement knows what a pod would ask for if its controller created it again.
//
// That is its size at creation, which no API object keeps once the pod has been resized.
package replacement

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/internal/state"
)

// vpaMark is what VPA's admission controller puts on each pod that it manages.
const vpaMark = "vpaObservedContainers"

// IsMark reports whether an annotation's presence bears on a pod's replacement. Its value never does.
func IsMark(key string) bool { return key == vpaMark || isBoostMark(key) }

// isBoostMark recognises VPA's start-up boost, whose key has been spelt in several ways, and kube-startup-cpu-boost.
func isBoostMark(key string) bool {
	return key == "startup-cpu-boost" || strings.HasPrefix(strings.ToLower(key), "vpacpustartupboost/") || key == "autoscaling.x-k8s.io/startup-cpu-boost"
}

// Sizes has pods as they were created, by UID.
type Sizes map[types.UID]state.Creation

// isRescheduled reports whether draining the node would bring a new pod in this one's place.
func isRescheduled(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind != "DaemonSet" && !kubelet.IsMirror(pod) && !kubelet.IsFinished(pod) && pod.DeletionTimestamp == nil
}

// asCreated returns the pod's creation, if its spec cannot have changed since.
func asCreated(pod *corev1.Pod) (state.Creation, bool) {
	if pod.Generation > 1 || pod.Generation == 0 && pod.Status.StartTime != nil {
		return state.Creation{}, false
	}
	creation := state.Creation{Requests: kubelet.Requests(pod, resourcehelper.PodResourcesOptions{})}
	for key := range pod.Annotations {
		creation.Boosted = creation.Boosted || isBoostMark(key)
	}
	return creation, true
}

// Learn notes the pods that are as they were created. If pods has all the node's, it forgets the others.
// It reports whether anything changed.
func (s Sizes) Learn(pods []*corev1.Pod, all bool) (changed bool) {
	present := make(map[types.UID]bool, len(pods))
	for _, pod := range pods {
		present[pod.UID] = true
		if _, known := s[pod.UID]; known || !isRescheduled(pod) {
			continue
		}
		if creation, ok := asCreated(pod); ok {
			s[pod.UID], changed = creation, true
		}
	}
	known := len(s)
	if all {
		maps.DeleteFunc(s, func(uid types.UID, _ state.Creation) bool { return !present[uid] })
	}
	return changed || len(s) < known
}

// Knowledge is what can be said about a pod's replacement.
type Knowledge int

// The values of Knowledge.
const (
	// LeftOut is a pod that would not be replaced, or whose replacement gets VPA's recommendation of the day.
	LeftOut Knowledge = iota
	// Unknown is a pod whose spec had changed before it was first seen.
	Unknown
	Known
)

// Of returns what a pod's replacement would ask for.
func (s Sizes) Of(pod *corev1.Pod) (actuals.Amounts, Knowledge) {
	if !isRescheduled(pod) {
		return actuals.Amounts{}, LeftOut
	}
	creation, known := s[pod.UID]
	if !known {
		creation, known = asCreated(pod)
	}
	_, managed := pod.Annotations[vpaMark]
	switch {
	case managed && !creation.Boosted:
		return actuals.Amounts{}, LeftOut
	case !known:
		return actuals.Amounts{}, Unknown
	default:
		return creation.Requests, Known
	}
}
