package verify

import (
	"fmt"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// limitKind is what differs between checking a CPU limit and a memory limit.
type limitKind[T actuals.Unit] struct {
	field report.Field
	of    func(actuals.Values) actuals.Value[T]
	// in takes the limit from a cgroup. period is kubelet's CFS period, or 0 if that is not known.
	in func(n *nodeCheck, group cgroup.Group, period cgroup.Microseconds) kubelet.Limit[T]
	// amount points to this resource's amount.
	amount func(*actuals.Amounts) *T
}

var cpuLimit = limitKind[actuals.Millicores]{
	field: report.CPULimit,
	of:    func(values actuals.Values) actuals.Value[actuals.Millicores] { return values.CPU },
	in: func(n *nodeCheck, group cgroup.Group, period cgroup.Microseconds) kubelet.Limit[actuals.Millicores] {
		return kubelet.CPULimit{Max: group.CPUMax, Driver: n.Cgroups.Driver, Period: period}
	},
	amount: func(amounts *actuals.Amounts) *actuals.Millicores { return &amounts.CPU },
}

var memoryLimit = limitKind[actuals.Bytes]{
	field: report.MemoryLimit,
	of:    func(values actuals.Values) actuals.Value[actuals.Bytes] { return values.Memory },
	in: func(n *nodeCheck, group cgroup.Group, _ cgroup.Microseconds) kubelet.Limit[actuals.Bytes] {
		return kubelet.MemoryLimit{Max: group.MemoryMax, PageSize: n.PageSize}
	},
	amount: func(amounts *actuals.Amounts) *actuals.Bytes { return &amounts.Memory },
}

func rounded[T actuals.Unit](field report.Field, expected, actual actuals.Value[T], rule string) report.Finding {
	return report.Finding{
		Reason: actuals.Rounded, Severity: actuals.Info, Field: field,
		Expected: expected.String(), Actual: actual.String(), Message: rule,
	}
}

// limitMismatch is critical if the workload gets less than it was promised.
func limitMismatch[T actuals.Unit](reason actuals.Reason, field report.Field, expected, actual actuals.Value[T]) report.Finding {
	finding := mismatch(reason, field, expected.String(), actual.String())
	if actual.Less(expected) {
		finding.Severity = actuals.Critical
	}
	return finding
}

func mismatch(reason actuals.Reason, field report.Field, expected, actual string) report.Finding {
	holder := map[actuals.Reason]string{
		actuals.KernelMismatch:    "the container's cgroup has",
		actuals.RuntimeMismatch:   "the runtime applied",
		actuals.PodCgroupMismatch: "the pod's cgroup has",
	}[reason]
	return report.Finding{
		Reason: reason, Severity: actuals.Warning, Field: field, Expected: expected, Actual: actual,
		Message: fmt.Sprintf("%s is allocated as %s, but %s %s", field, expected, holder, actual),
	}
}

// checkContainerLimit compares a container's limit through every layer.
func checkContainerLimit[T actuals.Unit](c *containerCheck, kind limitKind[T]) {
	limit := kind.in(c.pod.node, *c.group, c.period())
	pick := func(size kubelet.Size) actuals.Value[T] { return kind.of(size.Containers[c.Name].Limits) }
	allocated := kind.of(c.entry.Allocated.Limits)
	resize := c.pod.resize

	if rule, ok := limit.Explain(allocated); ok {
		if rule != "" {
			c.add(rounded(kind.field, allocated, limit.Value(), rule))
			enforced, _ := limit.Value().Get()
			promised, _ := allocated.Get()
			*kind.amount(&c.pod.tally.rounding) += enforced - promised
		}
		checkLimitEchoes(c, kind, limit)
		return
	}
	// Status shows neither an inherited limit nor, under a custom period, the exact size of every other.
	oldSizeKnown := c.Status.Resources != nil && limit.Reveals(kind.of(c.entry.Status.Limits)) &&
		!inherits(kind.of(c.entry.Spec.Limits), kind.of(kubelet.PodLevel(c.pod.pod).Limits))
	switch {
	case resize.IsMoving() && (!oldSizeKnown || spanOf(c.pod.sizes(), pick).admits(limit)):
	case allocated.IsAbsent() || !resize.IsAdmitted() && !oldSizeKnown:
		c.unverifiable(kind.field, "the API does not show which limit kubelet allocated")
	case !resize.IsAdmitted() && pick(c.pod.expected.spec) != allocated && explains(limit, pick(c.pod.expected.runtime)):
		// The spec does not show the allocated limit, and status can lag the runtime's record of it.
	default:
		finding := limitMismatch(c.blame(limit.Follows), kind.field, allocated, limit.Value())
		finding.Arithmetic = limit.Contrast(allocated)
		c.raiseMismatch(finding)
	}
}

// checkLimitEchoes compares the layers that only repeat a limit, once the kernel is known to be right.
func checkLimitEchoes[T actuals.Unit](c *containerCheck, kind limitKind[T], limit kubelet.Limit[T]) {
	allocated, status := kind.of(c.entry.Allocated.Limits), kind.of(c.entry.Status.Limits)
	switch record := c.record(); {
	case record != nil && !limit.Recorded(allocated, *record):
		c.raiseEcho(kind.field, inRecord, allocated, kind.of(c.entry.Runtime.Limits))
	case kubelet.IsLimit(status) && !limit.Shown(allocated, status):
		c.raiseEcho(kind.field, inStatus, allocated, status)
	}
}

// checkPodLimit compares the limit of a pod's cgroup with the allocation.
func checkPodLimit[T actuals.Unit](p *podCheck, kind limitKind[T]) {
	limit := kind.in(p.node, p.cgroup.Group, p.period())
	pick := func(size kubelet.Size) actuals.Value[T] { return kind.of(size.Pod.Limits) }
	allocated := pick(p.expected.allocated)

	if rule, ok := limit.Explain(allocated); ok {
		if rule != "" {
			p.add(rounded(kind.field, allocated, limit.Value(), rule))
		}
		return
	}
	// kubelet raises a pod before its containers and lowers it after them, so only too low is wrong in mid-resize.
	inResize := span[T]{low: spanOf(append(p.sizes(), p.expected.runtime), pick).low, high: actuals.Unlimited[T]()}
	oldSizeKnown := !allocated.IsAbsent() && !kubelet.IsLimit(kind.of(kubelet.PodLevel(p.pod).Limits)) &&
		!slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return !limit.Reveals(kind.of(c.entry.Status.Limits)) })
	switch {
	case p.resize.IsMoving() && (!oldSizeKnown || inResize.admits(limit)):
	case !p.resize.IsAdmitted() && !oldSizeKnown:
		p.unverifiable(kind.field, "while the resize is pending, the API does not show which limit kubelet allocated to the pod")
	case !p.resize.IsAdmitted() && pick(p.expected.spec) != allocated && explains(limit, pick(p.expected.runtime)):
	default:
		finding := limitMismatch(actuals.PodCgroupMismatch, kind.field, allocated, limit.Value())
		finding.Arithmetic = limit.Contrast(allocated)
		p.raise(finding)
	}
}
