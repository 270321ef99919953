package verify

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// limitKind is what differs between checking a CPU limit and a memory limit.
type limitKind[T actuals.Unit] struct {
	field report.Field
	of    func(actuals.Values) actuals.Value[T]
	value func(actuals.Value[T]) report.Value
	// in takes the limit from a cgroup. period is kubelet's CFS period, or 0 if that is not known.
	in func(node *Facts, group cgroup.Group, period cgroup.Microseconds) kubelet.Limit[T]
	// amount points to this resource's amount.
	amount func(*actuals.Amounts) *T
}

var cpuLimit = limitKind[actuals.Millicores]{
	field: report.CPULimit,
	of:    func(values actuals.Values) cpuValue { return values.CPU },
	value: ofCPU,
	in: func(node *Facts, group cgroup.Group, period cgroup.Microseconds) kubelet.Limit[actuals.Millicores] {
		return kubelet.CPULimit{Max: group.CPUMax, Driver: node.driver, Period: period}
	},
	amount: func(amounts *actuals.Amounts) *actuals.Millicores { return &amounts.CPU },
}

var memoryLimit = limitKind[actuals.Bytes]{
	field: report.MemoryLimit,
	of:    func(values actuals.Values) memoryValue { return values.Memory },
	value: ofMemory,
	in: func(node *Facts, group cgroup.Group, _ cgroup.Microseconds) kubelet.Limit[actuals.Bytes] {
		return kubelet.MemoryLimit{Max: group.MemoryMax, PageSize: node.PageSize}
	},
	amount: func(amounts *actuals.Amounts) *actuals.Bytes { return &amounts.Memory },
}

func (c *containerCheck) checkMemoryLimit() { checkContainerLimit(c, memoryLimit) }

func (p *Check) checkMemoryLimit() {
	// A limit below one page is 0 in the kernel, and kubelet's metrics have 0 for no limit too.
	if p.entry.Allocated.Limits.Memory.Less(actuals.Of(p.node.PageSize)) && p.cgroup.MemoryMax.IsMax() {
		p.markUnseen("", report.MemoryLimit)
		return
	}
	checkPodLimit(p, memoryLimit)
}

// wrongLimit returns the finding for a cgroup that does not hold the allocated limit.
func (kind limitKind[T]) wrongLimit(why actuals.Reason, allocated actuals.Value[T], limit kubelet.Limit[T]) *Candidate {
	finding := mismatch(why, kind.field, kind.value(allocated), kind.value(limit.Value()))
	finding.Arithmetic = limit.Contrast(allocated)
	return finding
}

// checkContainerLimit compares a container's limit through every layer.
func checkContainerLimit[T actuals.Unit](c *containerCheck, kind limitKind[T]) {
	limit := kind.in(c.pod.node, *c.group, c.period())
	if limit.Value().IsAbsent() {
		return
	}
	allocated := kind.of(c.entry.Allocated.Limits)
	if rounding, isRight := limit.Explain(allocated); isRight {
		if rounding != "" {
			c.add(rounded(kind.field, kind.value(allocated), kind.value(limit.Value()), rounding))
			enforced, _ := limit.Value().Get()
			promised, _ := allocated.Get()
			*kind.amount(&c.pod.result.Rounding) += enforced - promised
		}
		checkReportedLimit(c, kind, limit)
		return
	}

	resize := c.pod.resize
	pick := func(size kubelet.Size) actuals.Value[T] { return kind.of(size.Containers[c.Name].Limits) }
	oldLimitIsKnown := statusShowsOldLimit(c, kind, limit)
	switch {
	case resize.IsMoving() && (!oldLimitIsKnown || spanOf(c.pod.sizes(), pick).admits(limit)):
		// kubelet has not come to this limit yet.
		c.markUnseen(kind.field)
	case allocated.IsAbsent() || (!resize.IsAdmitted() && !oldLimitIsKnown):
		c.markUnseen(kind.field)
		c.add(unverifiable(kind.field, AllocationNotShown))
	case statusLagsPendingResize(c.pod, pick, limit):
		c.markUnseen(kind.field)
	default:
		c.raiseMismatch(kind.wrongLimit(c.blame(limit.ResultsFrom), allocated, limit))
	}
}

// statusShowsOldLimit reports whether container status tells which limit the container had before a resize.
func statusShowsOldLimit[T actuals.Unit](c *containerCheck, kind limitKind[T], limit kubelet.Limit[T]) bool {
	status := kind.of(c.entry.Status.Limits)
	isInherited := inherits(kind.of(c.entry.Spec.Limits), kind.of(kubelet.PodLevel(c.pod.pod).Limits))
	// When a resize adds a first limit, status shows it at once, before the runtime has it.
	runtimeHasLimit := kubelet.IsLimit(kind.of(c.entry.Runtime.Limits))
	mayBeFirstLimit := c.pod.resize.IsMoving() && limit.Value().IsUnlimited() && !runtimeHasLimit
	return c.Status.Resources != nil && limit.IsStatusExact(status) && !isInherited && !mayBeFirstLimit
}

// statusLagsPendingResize reports whether the runtime's record explains a limit that a pending resize would change.
// The spec then does not show the allocated limit, and status can lag the record.
func statusLagsPendingResize[T actuals.Unit](p *Check, pick func(kubelet.Size) actuals.Value[T], limit kubelet.Limit[T]) bool {
	specHasOtherLimit := !p.resize.IsAdmitted() && pick(p.expected.spec) != pick(p.expected.allocated)
	return specHasOtherLimit && explains(limit, pick(p.expected.runtime))
}

// checkReportedLimit compares the layers that only repeat a limit, once the kernel is known to be right.
func checkReportedLimit[T actuals.Unit](c *containerCheck, kind limitKind[T], limit kubelet.Limit[T]) {
	allocated := kind.of(c.entry.Allocated.Limits)
	status := kind.of(c.entry.Status.Limits)
	switch record := c.record(); {
	case record != nil && !limit.IsRightRecord(allocated, *record):
		c.raiseWrongReport(kind.field, report.InRuntime, kind.value(allocated), kind.value(kind.of(c.entry.Runtime.Limits)))
	case kubelet.IsLimit(status) && !limit.IsRightStatus(allocated, status):
		c.raiseWrongReport(kind.field, report.InStatus, kind.value(allocated), kind.value(status))
	}
}

// checkPodLimit compares the limit of a pod's cgroup with the allocation.
func checkPodLimit[T actuals.Unit](p *Check, kind limitKind[T]) {
	limit := kind.in(p.node, p.cgroup.Group, p.period())
	if limit.Value().IsAbsent() {
		return
	}
	pick := func(size kubelet.Size) actuals.Value[T] { return kind.of(size.Pod.Limits) }
	allocated := pick(p.expected.allocated)
	if rounding, isRight := limit.Explain(allocated); isRight {
		if rounding != "" {
			p.add(rounded(kind.field, kind.value(allocated), kind.value(limit.Value()), rounding))
		}
		return
	}

	// kubelet raises a pod before its containers and lowers it after them, so only too low is wrong in mid-resize.
	inResize := spanFrom(spanOf(append(p.sizes(), p.expected.runtime), pick).low)
	hasPodLevelLimit := kubelet.IsLimit(kind.of(kubelet.PodLevel(p.pod).Limits))
	isStatusInexact := slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return !limit.IsStatusExact(kind.of(c.entry.Status.Limits)) })
	oldLimitIsKnown := !allocated.IsAbsent() && !hasPodLevelLimit && !isStatusInexact
	switch {
	case p.resize.IsMoving() && (!oldLimitIsKnown || inResize.admits(limit)):
		// kubelet has not come to this limit yet.
		p.markUnseen("", kind.field)
	case !p.resize.IsAdmitted() && !oldLimitIsKnown:
		p.markUnseen("", kind.field)
		p.add(unverifiable(kind.field, AllocationNotShown))
	case statusLagsPendingResize(p, pick, limit):
		p.markUnseen("", kind.field)
	case kubelet.IsLimit(allocated) && p.mayLag(hasPodLevelLimit) && spanFrom(kind.of(p.runningSize().Limits)).admits(limit):
		p.add(unverifiable(kind.field, NotYetApplied))
	default:
		p.raise(kind.wrongLimit(actuals.PodCgroupMismatch, allocated, limit))
	}
}
