package predict

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// This file has kubelet's admission of a resize. It holds for 1.33 to 1.38.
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
	changesCPU := container.changesCPU
	changesMemory := container.changesMemory
	if r.version().Has(kubelet.RefusesAllUnderStaticPolicy) {
		changesCPU = container.changes
		changesMemory = container.changes
	}
	for _, rule := range []struct {
		applies bool
		isSet   Fact
		Note
	}{
		{r.resizesSwappable(), r.Policies.LimitedSwap, Note{kubelet.ContainerHasSwap, "kubelet does not change the memory request of a container that has swap"}},
		{r.resizesGuaranteed(changesCPU), r.Policies.StaticCPU, Note{kubelet.StaticManagerPolicy, "kubelet does not resize this Guaranteed pod under the static CPU policy"}},
		{r.resizesGuaranteed(changesMemory), r.Policies.StaticMemory, Note{kubelet.StaticManagerPolicy, "kubelet does not resize this Guaranteed pod under the static memory policy"}},
	} {
		if rule.applies && rule.isSet == Yes {
			return rule.Note
		}
		if rule.applies && rule.isSet == NotKnown {
			r.cannotSee(PolicyUnseen, "whether this applies, which takes the right to get nodes/proxy: "+rule.Message)
		}
	}
	if r.Node != nil && r.version().Has(kubelet.RefusesAboveAllocatable) {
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
	// The swap limit of a pod with pod-level resources is written only once, so a restart does not help there.
	changesPodSwap := r.version().Has(kubelet.LimitsPodSwap) && kubelet.PodLevel(r.Before).Requests.Memory != kubelet.PodLevel(r.After).Requests.Memory
	return slices.ContainsFunc(r.containers, func(c container) bool {
		changesSwap := c.was.Requests.Memory != c.will.Requests.Memory && !RestartsFor(r.Before, c.Name, corev1.ResourceMemory)
		sharesPodSwap := changesPodSwap && c.will.Requests.Memory.IsAbsent()
		return sharesPodSwap || ((changesSwap || changesPodSwap) && (getsSwap(c.was) || getsSwap(c.will)))
	})
}

func isCritical(pod *corev1.Pod) bool {
	return kubelet.IsMirror(pod) || schedulinghelper.PodPriority(pod) >= systemCriticalPriority
}

func (r *resize) asked() actuals.Amounts {
	return kubelet.Requests(r.After, resourcehelper.PodResourcesOptions{})
}

// admission returns Applied, Deferred or Evicts.
func (r *resize) admission() (Outcome, Note) {
	if r.Node != nil {
		if why := r.objectionOfNode(); why.Code != "" {
			return Deferred, why
		}
	}
	if r.Node == nil || r.Neighbours == nil {
		r.noteUnseenRoom()
		return Applied, Note{}
	}
	free := FreeOn(r.Node, r.Neighbours, r.Before)
	lack := lackOf(r.asked(), free)
	if lack == (actuals.Amounts{}) {
		return Applied, Note{}
	}
	lacks := "the node lacks " + describe(lack)
	r.victims = r.likelyVictims(free)
	switch {
	case len(r.victims) == 0:
		return Deferred, Note{kubelet.NodeLacksRoom, lacks + " beside its other pods"}
	case r.version().Has(kubelet.SchedulerPreempts):
		return Evicts, Note{kubelet.SchedulerPreempting, lacks + ", and the scheduler evicts pods of lower priority to make room"}
	default:
		return Evicts, Note{kubelet.NodeLacksRoom, lacks + ", and kubelet evicts other pods to make room for this critical one"}
	}
}

// noteUnseenRoom is silent unless the requests grow. The node refuses other resizes only rarely, and that does no harm.
func (r *resize) noteUnseenRoom() {
	const takes = ", which takes the right to get Nodes and to list the pods of all namespaces"
	switch {
	case lackOf(r.asked(), kubelet.AllocatedRequests(r.Before)) == actuals.Amounts{}:
	case r.mayEvict(usualPod()):
		r.cannotSee(MayEvict, "whether pods of lower priority are evicted to make room for this one"+takes)
	default:
		r.cannotSee(RoomUnseen, "whether the node has room for the larger requests"+takes)
	}
}

func (r *resize) objectionOfNode() Note {
	for _, condition := range r.Node.Status.Conditions {
		isTrue := condition.Status == corev1.ConditionTrue
		// Memory pressure alone keeps out only BestEffort pods, which have no size to change.
		isPressure := condition.Type == corev1.NodeDiskPressure || condition.Type == corev1.NodePIDPressure
		isNotReady := condition.Type == corev1.NodeReady && !isTrue
		// Only kubelet's words show a shutdown, and it uses the same when it refuses a resize.
		said := &kubelet.Step{Message: "the " + condition.Message}
		switch {
		case isPressure && isTrue && !isCritical(r.Before):
			return Note{kubelet.NodeUnderPressure, fmt.Sprintf("the node has %s, and kubelet then admits no resize, not even a smaller one", condition.Type)}
		case isNotReady && said.Obstacle() == kubelet.NodeShuttingDown:
			return Note{kubelet.NodeShuttingDown, "the node is shutting down, and kubelet then admits no resize"}
		case isNotReady:
			r.cannotSee(NodeNotReady, "whether kubelet acts, as the node is not ready")
		}
	}
	return mismatchOf(r.Before, r.Node, corev1.TaintEffectNoExecute)
}

// mismatchOf returns why a node is not one for a pod, by its labels and its taints of some effects, or the zero Note.
func mismatchOf(pod *corev1.Pod, node *corev1.Node, effects ...corev1.TaintEffect) Note {
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); err == nil && !matches {
		return Note{kubelet.NodeNoLongerMatches, "the node no longer matches the pod's node selector or affinity"}
	}
	counts := func(taint *corev1.Taint) bool { return slices.Contains(effects, taint.Effect) }
	if taint, isUntolerated := schedulinghelper.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations, counts, true); isUntolerated {
		return Note{kubelet.NodeNoLongerMatches, "the pod does not tolerate the node's taint " + taint.ToString()}
	}
	return Note{}
}
