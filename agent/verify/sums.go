package verify

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// Sums is the figures of a node, or one pod's part of them.
type Sums struct {
	Totals actuals.Totals
	Limits actuals.Limits
	// Rounding is what rounding adds to the containers' limits.
	Rounding actuals.Amounts
	Coverage report.Coverage
	// ReplacementUnknown counts the pods whose size at creation is not known.
	ReplacementUnknown int

	// allocated is the requests that kubelet has admitted. guaranteed and burstable are the parts of those classes.
	allocated, guaranteed, burstable actuals.Amounts
	// swap is what the containers may use.
	swap actuals.Bytes
}

// SumOf adds up the pods of a node.
func SumOf(pods []*Pod) Sums {
	var sums Sums
	for _, pod := range pods {
		sums.add(&pod.sums)
	}
	return sums
}

func (s *Sums) add(part *Sums) {
	s.Totals.Spec = s.Totals.Spec.Add(part.Totals.Spec)
	s.Totals.Scheduler = s.Totals.Scheduler.Add(part.Totals.Scheduler)
	s.Totals.Actual = s.Totals.Actual.Add(part.Totals.Actual)
	s.Totals.Corrected = s.Totals.Corrected.Add(part.Totals.Corrected)
	s.Totals.Replacement = s.Totals.Replacement.Add(part.Totals.Replacement)
	s.Limits.Allocated = s.Limits.Allocated.Add(part.Limits.Allocated)
	s.Limits.Enforced = s.Limits.Enforced.Add(part.Limits.Enforced)
	s.Limits.Unlimited.CPU += part.Limits.Unlimited.CPU
	s.Limits.Unlimited.Memory += part.Limits.Unlimited.Memory
	s.Rounding = s.Rounding.Add(part.Rounding)
	s.Coverage.Running += part.Coverage.Running
	s.Coverage.Checked += part.Coverage.Checked
	s.ReplacementUnknown += part.ReplacementUnknown
	s.allocated = s.allocated.Add(part.allocated)
	s.guaranteed = s.guaranteed.Add(part.guaranteed)
	s.burstable = s.burstable.Add(part.burstable)
	s.swap += part.swap
}

// amountsOf has zero for a value that is absent.
func amountsOf(values actuals.Values) actuals.Amounts {
	cpu, _ := values.CPU.Get()
	memory, _ := values.Memory.Get()
	return actuals.Amounts{CPU: cpu, Memory: memory}
}

// holdsResources reports whether the pod still takes room on the node.
func (p *podCheck) holdsResources() bool {
	return !kubelet.IsFinished(p.pod) || p.layers.HasProcesses()
}

// countRequests works out the pod's part of the node's totals.
func (p *podCheck) countRequests() {
	totals := &p.entry.Totals
	if !kubelet.IsFinished(p.pod) {
		totals.Spec = kubelet.Requests(p.pod, resourcehelper.PodResourcesOptions{})
		totals.Scheduler = kubelet.SchedulerRequests(p.pod)
		p.sums.allocated = amountsOf(p.entry.Allocated.Requests)
	}
	if p.holdsResources() {
		totals.Actual = amountsOf(valuesOr(p.entry.Actual.Requests, p.entry.Spec.Requests))
	}
	totals.Corrected = totals.Scheduler.Max(totals.Actual)
	totals.Replacement = totals.Corrected.Max(p.past.Replacement.Requests)

	if p.pod.Status.QOSClass == corev1.PodQOSGuaranteed {
		p.sums.guaranteed = p.sums.allocated
	}
	if p.pod.Status.QOSClass == corev1.PodQOSBurstable {
		p.sums.burstable = p.sums.allocated
	}
}

// countLimits works out the pod's part of the node's sums of limits.
func (p *podCheck) countLimits() {
	if !p.holdsResources() {
		return
	}
	for _, c := range p.containers {
		if c.entry.Running || c.RunsThroughout() {
			countLimit(c, cpuLimit, &p.sums.Limits.Unlimited.CPU)
			countLimit(c, memoryLimit, &p.sums.Limits.Unlimited.Memory)
		}
	}
}

// countLimit adds a container to the sums of limits. One that has no limit of its own counts as unlimited: the
// limits above it are shared, and summing those would count them once for each container.
func countLimit[T actuals.Unit](c *containerCheck, kind limitKind[T], unlimited *int) {
	limits := &c.pod.sums.Limits
	allocated := kind.of(c.entry.Allocated.Limits)
	promised, wasPromised := allocated.Get()
	*kind.amount(&limits.Allocated) += promised

	own := cmp.Or(kind.of(c.entry.Kernel.Limits), allocated)
	effective := kind.of(c.entry.Actual.Limits)
	isHeldByPod := wasPromised && kubelet.IsLimit(kind.of(c.pod.entry.Kernel.Limits))
	hasOnlySharedLimit := own.IsUnlimited() && !isHeldByPod && effective != allocated
	if effective.IsUnlimited() || hasOnlySharedLimit {
		*unlimited++
		return
	}
	enforced, _ := effective.Get()
	*kind.amount(&limits.Enforced) += enforced
}
