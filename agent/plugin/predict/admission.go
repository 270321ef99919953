package predict

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// This file has kubelet's admission of a resize. It holds for 1.33 to 1.37.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/allocation/handlers.go
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/lifecycle/predicate.go

// systemCriticalPriority is the lowest priority for which kubelet evicts other pods.
const systemCriticalPriority = 2_000_000_000

// needsAdmission is false for a pod whose pending resize is only taken back.
func (r *resize) needsAdmission() bool {
	takesBack := !slices.ContainsFunc(r.containers, container.changes) && !kubelet.ResizeOf(r.Before).IsMoving()
	return !takesBack || kubelet.PodLevel(r.Before) != kubelet.PodLevel(r.After)
}

func (r *resize) infeasibility() Note {
	for _, rule := range []struct {
		applies bool
		isSet   Fact
		Note
	}{
		{r.resizesSwappable(), r.Policies.LimitedSwap, Note{HasSwap, "kubelet does not change the memory request of a container that has swap"}},
		{r.resizesGuaranteed(container.changesCPU), r.Policies.StaticCPU, Note{StaticCPUPolicy, "kubelet does not change the CPU of a Guaranteed pod under the static CPU policy"}},
		{r.resizesGuaranteed(container.changesMemory), r.Policies.StaticMemory, Note{StaticMemoryPolicy, "kubelet does not change the memory of a Guaranteed pod under the static memory policy"}},
	} {
		if rule.applies && rule.isSet == Yes {
			return rule.Note
		}
		if rule.applies && rule.isSet == NotKnown {
			r.cannotSee(PolicyUnseen, "whether this applies, which takes the right to get nodes/proxy: "+rule.Message)
		}
	}
	// From 1.36 the API server refuses this, and kubelet would only defer it.
	const firstToDefer = 36
	if r.Node != nil && kubelet.MinorOf(r.kubeletVersion()) < firstToDefer {
		if lack := lackOf(r.asked(), kubelet.AmountsOf(r.Node.Status.Allocatable)); lack != (actuals.Amounts{}) {
			return Note{AboveAllocatable, "the pod would ask for " + describe(lack) + " more than the whole node has"}
		}
	}
	return Note{}
}

// NeedsPolicies reports whether a resize depends on the Policies of its node.
func NeedsPolicies(before, after *corev1.Pod) bool {
	r := newResize(Input{Before: before, After: after})
	return r.resizesSwappable() || r.resizesGuaranteed(container.changes)
}

func (r *resize) resizesGuaranteed(changes func(container) bool) bool {
	return r.Before.Status.QOSClass == corev1.PodQOSGuaranteed && slices.ContainsFunc(r.containers, changes)
}

// resizesSwappable reports whether the memory request changes of a container that LimitedSwap gives swap, before or after.
func (r *resize) resizesSwappable() bool {
	if r.Before.Status.QOSClass != corev1.PodQOSBurstable || isCritical(r.Before) {
		return false
	}
	getsSwap := func(size actuals.Resources) bool {
		request, _ := size.Requests.Memory.Get()
		limit, _ := size.Limits.Memory.Get()
		return request != limit
	}
	return slices.ContainsFunc(r.containers, func(c container) bool {
		changesRequest := c.was.Requests.Memory != c.will.Requests.Memory
		return changesRequest && !RestartsFor(r.Before, c.Name, corev1.ResourceMemory) && (getsSwap(c.was) || getsSwap(c.will))
	})
}

func isCritical(pod *corev1.Pod) bool {
	return kubelet.IsMirror(pod) || ptr.Deref(pod.Spec.Priority, 0) >= systemCriticalPriority
}

func (r *resize) asked() actuals.Amounts {
	return kubelet.Requests(r.After, resourcehelper.PodResourcesOptions{})
}

// admission returns Applied, Deferred or Evicts.
func (r *resize) admission() (Outcome, Note) {
	if r.Node == nil {
		r.cannotSee(NodeUnseen, "whether the node has room and admits it, which takes the right to get Nodes")
	} else if why := r.objectionOfNode(); why.Code != "" {
		return Deferred, why
	}
	grows := lackOf(r.asked(), allocatedTo(r.Before)) != actuals.Amounts{}
	if r.Node == nil || r.Neighbours == nil {
		if grows && isCritical(r.Before) {
			r.cannotSee(MayEvict, "whether kubelet evicts other pods to make room for this critical one")
		} else if grows && r.Node != nil {
			r.cannotSee(RoomUnseen, "whether the node has room, which takes the right to list the pods of all namespaces")
		}
		return Applied, Note{}
	}
	lack, evictable := r.room()
	switch {
	case lack == actuals.Amounts{}:
		return Applied, Note{}
	case isCritical(r.Before) && lackOf(lack, evictable) == actuals.Amounts{}:
		// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/preemption/preemption.go
		return Evicts, Note{NodeLacksRoom, "the node lacks " + describe(lack) + ", and kubelet evicts other pods to make room for this critical one"}
	default:
		return Deferred, Note{NodeLacksRoom, "the node lacks " + describe(lack) + " beside its other pods"}
	}
}

func (r *resize) objectionOfNode() Note {
	for _, condition := range r.Node.Status.Conditions {
		isTrue := condition.Status == corev1.ConditionTrue
		// Memory pressure alone keeps out only BestEffort pods, which have no size to change.
		isPressure := condition.Type == corev1.NodeDiskPressure || condition.Type == corev1.NodePIDPressure
		switch {
		case isPressure && isTrue && !isCritical(r.Before):
			return Note{NodePressure, fmt.Sprintf("the node has %s, and kubelet then admits no resize, not even a smaller one", condition.Type)}
		case condition.Type == corev1.NodeReady && !isTrue:
			r.cannotSee(NodeNotReady, "whether kubelet acts, as the node is not ready")
		}
	}
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(r.Before).Match(r.Node); err == nil && !matches {
		return Note{AffinityUnmet, "the node no longer matches the pod's node selector or affinity"}
	}
	isNoExecute := func(taint *corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }
	taint, isUntolerated := schedulinghelper.FindMatchingUntoleratedTaint(klog.Logger{}, r.Node.Spec.Taints, r.Before.Spec.Tolerations, isNoExecute, true)
	if isUntolerated {
		return Note{UntoleratedTaint, "the pod does not tolerate the node's taint " + taint.ToString()}
	}
	return Note{}
}

// room returns what the node lacks for the resize, and what the pods have that this one may evict if it is critical.
func (r *resize) room() (lack, evictable actuals.Amounts) {
	free := kubelet.AmountsOf(r.Node.Status.Allocatable)
	for _, other := range r.Neighbours {
		if other.UID == r.Before.UID || kubelet.IsFinished(other) {
			continue
		}
		taken := allocatedTo(other)
		free.CPU -= taken.CPU
		free.Memory -= taken.Memory
		if !isCritical(other) || ptr.Deref(other.Spec.Priority, 0) < ptr.Deref(r.Before.Spec.Priority, 0) {
			evictable = evictable.Add(taken)
		}
	}
	return lackOf(r.asked(), free), evictable
}

// allocatedTo returns the requests that kubelet counts for a pod: what it has admitted, and not what is pending.
func allocatedTo(pod *corev1.Pod) actuals.Amounts {
	containers := kubelet.Containers(pod)
	for i, c := range containers {
		if c.Status.AllocatedResources != nil {
			containers[i].Spec.Requests = c.Status.AllocatedResources
		}
	}
	requests := kubelet.SizeOf(pod, containers).Pod.Requests
	cpu, _ := requests.CPU.Get()
	memory, _ := requests.Memory.Get()
	return actuals.Amounts{CPU: cpu, Memory: memory}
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
		parts = append(parts, mebibytes(amounts.Memory)+" of memory")
	}
	return strings.Join(parts, " and ")
}

// mebibytes rounds up to a whole Mi.
func mebibytes(amount actuals.Bytes) string {
	const mebibyte = 1 << 20
	return fmt.Sprintf("%dMi", (amount+mebibyte-1)/mebibyte)
}
