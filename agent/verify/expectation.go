package verify

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// expectation is the sizes that a pod's cgroups may rightly have.
type expectation struct {
	spec kubelet.Size
	// allocated has absent values where the API does not show what kubelet admitted.
	allocated kubelet.Size
	// status and runtime are what kubelet and the runtime last applied. They are set only while a resize is open.
	status, runtime kubelet.Size
}

func (p *Check) expect() expectation {
	spec := p.size((*containerCheck).inSpec)
	e := expectation{spec: spec, allocated: spec}
	if kubelet.IsMirror(p.pod) && slices.ContainsFunc(p.containers, (*containerCheck).allocationDiffersFromSpec) {
		e.allocated = p.size((*containerCheck).lastAdmitted)
	}
	if p.resize.IsSettled() {
		return e
	}
	e.status = p.size((*containerCheck).inStatus)
	e.runtime = p.size((*containerCheck).inRuntime)
	if !p.resize.IsAdmitted() {
		e.allocated = p.size((*containerCheck).lastAdmitted)
		p.forgetUnknowns(&e.allocated)
	}
	return e
}

// size returns what this node's kubelet makes of the pod, with each container at the size that resourcesOf gives.
func (p *Check) size(resourcesOf func(*containerCheck) corev1.ResourceRequirements) kubelet.Size {
	containers := make([]kubelet.Container, len(p.containers))
	for i, c := range p.containers {
		containers[i] = c.Container
		containers[i].Spec = resourcesOf(c)
	}
	size := kubelet.SizeOf(p.pod, containers)
	if followsOldRule(p, cpuLimit, size) {
		size.Pod.Limits.CPU = size.PodLimitsBefore137.CPU
	}
	if followsOldRule(p, memoryLimit, size) {
		size.Pod.Limits.Memory = size.PodLimitsBefore137.Memory
	}
	return size
}

// followsOldRule reports whether a pod's limit is by the rule of kubelet 1.33 to 1.36. A pod's cgroup outlives an
// upgrade of kubelet, so on any later version the cgroup itself says.
func followsOldRule[T actuals.Unit](p *Check, kind limitKind[T], size kubelet.Size) bool {
	if p.node.Kubelet.Has(kubelet.CapsPodByRunningSum) {
		return true
	}
	old := kind.of(size.PodLimitsBefore137)
	rulesDiffer := old != kind.of(size.Pod.Limits)
	return rulesDiffer && p.cgroup != nil && explains(kind.in(p.node, p.cgroup.Group, p.period()), old)
}

// allocationDiffersFromSpec is for a mirror pod. A LimitRange or a webhook can change that, and the static pod that
// it stands for stays as it is.
func (c *containerCheck) allocationDiffersFromSpec() bool {
	if c.Status.Resources == nil {
		return false
	}
	spec := kubelet.ResourcesOf(&c.Spec)
	admitted := kubelet.ResourcesOf(new(c.lastAdmitted()))
	cpuLimitAdded := spec.Limits.CPU.IsAbsent() != admitted.Limits.CPU.IsAbsent()
	memoryLimitAdded := spec.Limits.Memory.IsAbsent() != admitted.Limits.Memory.IsAbsent()
	return spec.Requests != admitted.Requests || cpuLimitAdded || memoryLimitAdded
}

func (c *containerCheck) inSpec() corev1.ResourceRequirements { return c.Spec }

func (c *containerCheck) inStatus() corev1.ResourceRequirements {
	if c.Status.Resources == nil {
		return c.Spec
	}
	return *c.Status.Resources
}

// inRuntime also gives the old size of a container that has exited, whose status already shows the new one.
func (c *containerCheck) inRuntime() corev1.ResourceRequirements {
	if c.record() == nil {
		return c.inStatus()
	}
	return kubelet.RequirementsOf(kubelet.FromRecord(*c.record()))
}

// lastAdmitted is for a pod whose spec is not its allocation. allocatedResources holds only requests, and
// Kubernetes 1.32 leaves it out.
func (c *containerCheck) lastAdmitted() corev1.ResourceRequirements {
	admitted := c.inStatus()
	if len(c.Status.AllocatedResources) > 0 {
		admitted.Requests = c.Status.AllocatedResources
	}
	return admitted
}

// forgetUnknowns blanks what lastAdmitted had to take from the spec: pod-level values, and the sums over
// containers that have no status yet.
func (p *Check) forgetUnknowns(allocated *kubelet.Size) {
	podLevel := kubelet.PodLevel(p.pod)
	if podLevel.Requests != (actuals.Values{}) {
		// This is the pod's whole request, overhead included.
		allocated.Pod.Requests = kubelet.ResourcesOf(&corev1.ResourceRequirements{Requests: p.pod.Status.AllocatedResources}).Requests
	}
	allocated.Pod.Limits = withoutInherited(allocated.Pod.Limits, actuals.Values{}, podLevel.Limits)
	for _, c := range p.containers {
		resources := allocated.Containers[c.Name]
		resources.Limits = withoutInherited(resources.Limits, kubelet.ResourcesOf(&c.Spec).Limits, podLevel.Limits)
		hasOwnSize := len(c.Spec.Requests) > 0 || len(c.Spec.Limits) > 0
		if hasOwnSize && c.Status.Resources == nil {
			resources.Limits = actuals.Values{}
			allocated.Pod.Limits = actuals.Values{}
			if len(c.Status.AllocatedResources) == 0 {
				allocated.Pod.Requests = actuals.Values{}
			}
		}
		allocated.Containers[c.Name] = resources
	}
}

func withoutInherited(limits, own, podLevel actuals.Values) actuals.Values {
	if inherits(own.CPU, podLevel.CPU) {
		limits.CPU = cpuValue{}
	}
	if inherits(own.Memory, podLevel.Memory) {
		limits.Memory = memoryValue{}
	}
	return limits
}

func inherits[T actuals.Unit](own, podLevel actuals.Value[T]) bool {
	return !kubelet.IsLimit(own) && kubelet.IsLimit(podLevel)
}

// sizes returns the sizes that a moving pod is between. The runtime's record counts only where nothing else
// shows what kubelet admitted: otherwise it could vouch for its own fault.
func (p *Check) sizes() []kubelet.Size {
	e := p.expected
	if p.resize.IsAdmitted() {
		return []kubelet.Size{e.allocated, e.status}
	}
	sizes := []kubelet.Size{e.allocated, e.status, e.runtime}
	if p.resize.IsMoving() {
		sizes = append(sizes, e.spec)
	}
	return sizes
}

// span is the values from the lowest to the highest of several.
type span[T actuals.Unit] struct{ low, high actuals.Value[T] }

func spanOf[T actuals.Unit](sizes []kubelet.Size, pick func(kubelet.Size) actuals.Value[T]) span[T] {
	var s span[T]
	for _, size := range sizes {
		value := pick(size)
		if s.low.IsAbsent() || value.Less(s.low) {
			s.low = value
		}
		if s.high.IsAbsent() || s.high.Less(value) {
			s.high = value
		}
	}
	return s
}

// spanFrom returns all values from low upwards.
func spanFrom[T actuals.Unit](low actuals.Value[T]) span[T] {
	return span[T]{low: low, high: actuals.Unlimited[T]()}
}

// admits reports whether a limit is within the span, or is one of its ends after rounding.
func (s span[T]) admits(limit kubelet.Limit[T]) bool {
	isWithin := !limit.Value().Less(s.low) && !s.high.Less(limit.Value())
	return isWithin || explains(limit, s.low) || explains(limit, s.high)
}

// explains reports whether allocating a limit leads to what the kernel holds.
func explains[T actuals.Unit](limit kubelet.Limit[T], allocated actuals.Value[T]) bool {
	_, ok := limit.Explain(allocated)
	return ok
}
