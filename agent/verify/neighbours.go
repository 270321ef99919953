package verify

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
)

// Neighbours is what the node's other pods mean for one. Few pods depend on that: see DependsOnNeighbours.
type Neighbours struct {
	// KnowsRequests says that Requested is all that kubelet counts for the other pods. Preempted is the part of it that
	// the scheduler is evicting.
	KnowsRequests        bool
	Requested, Preempted actuals.Amounts
	// HasNewerGeneration says that a static pod of the same name has started since this one, and runs.
	HasNewerGeneration bool
}

// DependsOnNeighbours reports whether the verdict on a pod can change when another pod does.
func DependsOnNeighbours(pod *observation.PodLayers) bool {
	if pod.Object == nil {
		return isStaticWithoutMirror(pod)
	}
	for _, condition := range pod.Object.Status.Conditions {
		if condition.Type == corev1.PodResizePending {
			return condition.Reason == corev1.PodReasonDeferred
		}
	}
	return false
}

func isStaticWithoutMirror(pod *observation.PodLayers) bool {
	return pod.Object == nil && pod.HasProcesses() && pod.MayBeStatic()
}

// Neighbourhood is all the pods of a node.
type Neighbourhood struct {
	pods []*observation.PodLayers
	// all has the sums over every pod.
	all Neighbours
}

// NeighbourhoodOf sums up a node's pods.
func NeighbourhoodOf(pods []*observation.PodLayers) *Neighbourhood {
	all := Neighbours{KnowsRequests: true}
	for _, pod := range pods {
		// kubelet counts a static pod whether or not the API shows it.
		all.KnowsRequests = all.KnowsRequests && !isStaticWithoutMirror(pod)
		requested, preempted := requestsOf(pod.Object)
		all.Requested = all.Requested.Add(requested)
		all.Preempted = all.Preempted.Add(preempted)
	}
	return &Neighbourhood{pods: pods, all: all}
}

func requestsOf(pod *corev1.Pod) (requested, preempted actuals.Amounts) {
	if pod == nil || kubelet.IsFinished(pod) {
		return requested, preempted
	}
	requested = kubelet.AllocatedRequests(pod)
	if kubelet.IsPreempted(pod) {
		preempted = requested
	}
	return requested, preempted
}

// Of returns the neighbours of one of the pods.
func (n *Neighbourhood) Of(pod *observation.PodLayers) Neighbours {
	if pod.Object == nil {
		return Neighbours{HasNewerGeneration: n.hasNewerGeneration(pod)}
	}
	requested, preempted := requestsOf(pod.Object)
	return Neighbours{KnowsRequests: n.all.KnowsRequests, Requested: less(n.all.Requested, requested), Preempted: less(n.all.Preempted, preempted)}
}

func (n *Neighbourhood) hasNewerGeneration(pod *observation.PodLayers) bool {
	own, _ := pod.Sandbox()
	for _, other := range n.pods {
		its, _ := other.Sandbox()
		isNamesake := other != pod && its.IsStatic() && its.Pod.Namespace == own.Pod.Namespace && its.Pod.Name == own.Pod.Name
		// Of two that began together, the mirror names the one that kubelet wants.
		isNewer := its.CreatedAt.After(own.CreatedAt) || (its.CreatedAt.Equal(own.CreatedAt) && other.Object != nil)
		if isNamesake && isNewer && other.HasProcesses() {
			return true
		}
	}
	return false
}
