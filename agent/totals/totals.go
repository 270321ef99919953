// Package totals works out what a pod really gets, and adds up the figures of a node. It does no I/O.
package totals

import (
	"cmp"

	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/verify"
)

// Sums is the figures of a node, or one pod's part of them.
type Sums struct {
	Totals actuals.Totals
	Limits actuals.Limits
	// Rounding is what rounding adds to the containers' limits.
	Rounding actuals.Amounts
	Coverage actuals.Coverage
	// ReplacementUnknown counts the pods whose size at creation is not known.
	ReplacementUnknown int
}

// Add counts a pod's part.
func (s *Sums) Add(part *Sums) {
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
}

// Pod gives a verdict its actual values and its totals, and returns its part of the node's sums. suspects has the
// candidates that have not settled.
func Pod(pod *verify.PodResult, findings, suspects []*verify.Candidate) Sums {
	sums := Sums{Rounding: pod.Rounding}
	if pod.Observed.Object == nil {
		countOrphan(pod)
	} else {
		fillActuals(pod, findings, suspects)
		countRequests(pod)
		sums.Limits = limitsOf(pod)
	}
	sums.Totals = pod.Totals
	pod.CountIn(&sums.Coverage)
	if pod.ReplacementUnknown {
		sums.ReplacementUnknown = 1
	}
	return sums
}

// holdsResources reports whether the pod still takes room on the node.
func holdsResources(pod *verify.PodResult) bool {
	return !kubelet.IsFinished(pod.Observed.Object) || pod.Observed.HasProcesses()
}

func countRequests(pod *verify.PodResult) {
	if !pod.Seen.API {
		return
	}
	object := pod.Observed.Object
	totals := &pod.Totals
	if !kubelet.IsFinished(object) {
		totals.Spec = kubelet.Requests(object, resourcehelper.PodResourcesOptions{})
		totals.Scheduler = kubelet.SchedulerRequests(object)
	}
	if holdsResources(pod) {
		totals.Actual = pod.Actual.Requests.Or(pod.Spec.Requests).Amounts()
	}
	totals.Corrected = totals.Scheduler.Max(totals.Actual)
	totals.Replacement = totals.Corrected.Max(pod.Past.Replacement.Requests)
}

func limitsOf(pod *verify.PodResult) actuals.Limits {
	var limits actuals.Limits
	if !holdsResources(pod) {
		return limits
	}
	podLimits := pod.Kernel.Limits
	for i := range pod.Containers {
		c := &pod.Containers[i]
		if !c.Running && !pod.Runs[i].RunsThroughout() {
			continue
		}
		limits.Allocated = limits.Allocated.Add(c.Allocated.Limits.Amounts())
		enforced := actuals.Values{
			CPU:    ownLimit(c.Allocated.Limits.CPU, c.Kernel.Limits.CPU, c.Actual.Limits.CPU, podLimits.CPU),
			Memory: ownLimit(c.Allocated.Limits.Memory, c.Kernel.Limits.Memory, c.Actual.Limits.Memory, podLimits.Memory),
		}
		limits.Enforced = limits.Enforced.Add(enforced.Amounts())
		if enforced.CPU.IsUnlimited() {
			limits.Unlimited.CPU++
		}
		if enforced.Memory.IsUnlimited() {
			limits.Unlimited.Memory++
		}
	}
	return limits
}

// ownLimit returns the limit that a container counts for. One that has none of its own counts as unlimited: the limits
// above it are shared, and summing those would count them once for each container.
func ownLimit[T actuals.Unit](allocated, inKernel, effective, ofPod actuals.Value[T]) actuals.Value[T] {
	_, wasPromised := allocated.Get()
	isHeldByPod := wasPromised && kubelet.IsLimit(ofPod)
	if cmp.Or(inKernel, allocated).IsUnlimited() && !isHeldByPod && effective != allocated {
		return actuals.Unlimited[T]()
	}
	return effective
}
