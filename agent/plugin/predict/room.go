package predict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// FreeOn returns what a node's pods leave free, without counting one of them.
func FreeOn(node *corev1.Node, pods []*corev1.Pod, except *corev1.Pod) actuals.Amounts {
	free := kubelet.AmountsOf(node.Status.Allocatable)
	for _, other := range pods {
		if other.UID != except.UID && !kubelet.IsFinished(other) {
			free = without(free, kubelet.AllocatedRequests(other))
		}
	}
	return free
}

// Fits reports whether the scheduler may put a new pod on a node, by its labels, its taints and what is free there.
func Fits(pod *corev1.Pod, node *corev1.Node, free actuals.Amounts) bool {
	isOpen := !node.Spec.Unschedulable && cmp.Or(pod.Spec.NodeName, node.Name) == node.Name
	hasRoom := lackOf(kubelet.Requests(pod, resourcehelper.PodResourcesOptions{}), free) == actuals.Amounts{}
	// A new Node keeps this taint for a moment after it is Ready, so its condition decides.
	isNotReady := func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue
	}
	if !slices.ContainsFunc(node.Status.Conditions, isNotReady) {
		pod = pod.DeepCopy()
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists})
	}
	return isOpen && hasRoom && mismatchOf(pod, node, corev1.TaintEffectNoExecute, corev1.TaintEffectNoSchedule).Code == ""
}

// usualPod has no priority class.
func usualPod() *corev1.Pod { return &corev1.Pod{} }

// mayEvict reports whether another pod may be evicted to make room for the resize.
// https://github.com/kubernetes/kubernetes/blob/v1.38.0-rc.0/pkg/kubelet/preemption/preemption.go
func (r *resize) mayEvict(other *corev1.Pod) bool {
	outranks := schedulinghelper.PodPriority(other) < schedulinghelper.PodPriority(r.Before)
	if !r.version().Has(kubelet.SchedulerPreempts) && !r.ServerVersion.Has(kubelet.SchedulerPreempts) {
		return isCritical(r.Before) && (outranks || !isCritical(other))
	}
	isTurnedOff := r.Node != nil && r.Node.Spec.PodPreemptionPolicy != nil && len(r.Node.Spec.PodPreemptionPolicy.DisableResizePreemption) > 0
	return outranks && !isTurnedOff && ptr.Deref(r.Before.Spec.PreemptionPolicy, "") != corev1.PreemptNever
}

// likelyVictims returns the pods that are evicted for the resize, or none if that would not make room. As the scheduler
// does, it takes all that it may, and then spares each that still fits, the most important first. The scheduler also
// weighs budgets, and kubelet goes by QoS class, so either may choose others.
// https://github.com/kubernetes/kubernetes/blob/v1.38.0-rc.0/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go
func (r *resize) likelyVictims(free actuals.Amounts) []string {
	var candidates []*corev1.Pod
	for _, other := range r.Neighbours {
		if other.UID != r.Before.UID && !kubelet.IsFinished(other) && r.mayEvict(other) {
			candidates = append(candidates, other)
			free = free.Add(kubelet.AllocatedRequests(other))
		}
	}
	fitsIn := func(free actuals.Amounts) bool { return lackOf(r.asked(), free) == actuals.Amounts{} }
	if !fitsIn(free) {
		return nil
	}
	slices.SortStableFunc(candidates, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(schedulinghelper.PodPriority(b), schedulinghelper.PodPriority(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	var victims []string
	for _, other := range candidates {
		if left := without(free, kubelet.AllocatedRequests(other)); fitsIn(left) {
			free = left
		} else {
			victims = append(victims, other.Namespace+"/"+other.Name)
		}
	}
	return victims
}

func without(free, taken actuals.Amounts) actuals.Amounts {
	return actuals.Amounts{CPU: free.CPU - taken.CPU, Memory: free.Memory - taken.Memory}
}

// lackOf returns by how much what is asked for exceeds what is free. Asking for none of a resource always fits.
func lackOf(asked, free actuals.Amounts) actuals.Amounts {
	var lack actuals.Amounts
	if asked.CPU > 0 {
		lack.CPU = max(asked.CPU-free.CPU, 0)
	}
	if asked.Memory > 0 {
		lack.Memory = max(asked.Memory-free.Memory, 0)
	}
	return lack
}

func describe(amounts actuals.Amounts) string {
	var parts []string
	if amounts.CPU > 0 {
		parts = append(parts, fmt.Sprintf("%dm of CPU", amounts.CPU))
	}
	if amounts.Memory > 0 {
		parts = append(parts, amounts.Memory.Approx()+" of memory")
	}
	return strings.Join(parts, " and ")
}
