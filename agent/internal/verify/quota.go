package verify

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

const oneCPU actuals.Millicores = 1000

// uncapped returns the finding for a container that kubelet leaves without a CPU quota on purpose, or may.
// It reports false if the container should have one.
func (c *containerCheck) uncapped() (report.Finding, bool) {
	finding := report.Finding{Reason: actuals.QuotaDisabled, Severity: actuals.Info, Field: report.CPULimit}
	switch record := c.record(); {
	case record == nil && (c.mayHaveExclusiveCPUs() || !c.pod.node.quotaInForce):
		finding.Reason = actuals.Unverifiable
		finding.Message = "there is no CPU quota, and without the runtime's record that may be kubelet's choice " +
			"(exclusive CPUs, or cpuCFSQuota: false)"
	case record != nil && record.Period == 0 && record.Quota <= 0:
		finding.Message = "kubelet runs with cpuCFSQuota: false, so it sets no CPU quota and does not update the limit in status"
	case record != nil && record.Quota < 0 && c.mayHaveExclusiveCPUs():
		finding.Message = "kubelet sets no CPU quota where a container has exclusive CPUs"
	default:
		return report.Finding{}, false
	}
	return finding, true
}

// mayHaveExclusiveCPUs applies the static CPU policy's test, to the container's request or else the pod's.
func (c *containerCheck) mayHaveExclusiveCPUs() bool {
	request, set := c.pod.expected.allocated.Containers[c.Name].Requests.CPU.Get()
	if !set && c.pod.pod.Spec.Resources != nil {
		request, set = c.pod.expected.allocated.Pod.Requests.CPU.Get()
	}
	return c.pod.pod.Status.QOSClass == corev1.PodQOSGuaranteed && set && request%oneCPU == 0
}

// uncapped is for the pod's cgroup, which has no quota if any of its containers is spared one.
func (p *podCheck) uncapped() (report.Finding, bool) {
	var finding report.Finding
	for _, c := range p.containers {
		if found, ok := c.uncapped(); ok && finding.Reason != actuals.QuotaDisabled {
			finding = found
		}
	}
	return finding, finding.Reason != ""
}

// hasAllocatedQuota reports whether one of the pod's cgroups shows that kubelet sets quotas. A quota of another
// size does not: someone else may have written it.
func (p *podCheck) hasAllocatedQuota() bool {
	has := func(group cgroup.Group, allocated actuals.Resources) bool {
		return kubelet.IsLimit(allocated.Limits.CPU) && explains(cpuLimit.in(p.node, group, p.period()), allocated.Limits.CPU)
	}
	return p.cgroup != nil && has(p.cgroup.Group, p.expected.allocated.Pod) ||
		slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.group != nil && has(*c.group, c.allocation()) })
}

// lacksQuota reports whether a cgroup has no quota, though a limit is or may be allocated.
func lacksQuota(group cgroup.Group, allocated actuals.Resources) bool {
	return group.CPUMax.Quota.IsMax() && !allocated.Limits.CPU.IsUnlimited()
}

func withoutQuota(finding report.Finding, allocated actuals.Resources) report.Finding {
	finding.Expected, finding.Actual = allocated.Limits.CPU.String(), actuals.Unlimited[actuals.Millicores]().String()
	return finding
}

// period returns kubelet's CFS period as the runtime recorded it, or 0.
func (c *containerCheck) period() cgroup.Microseconds {
	if record := c.record(); record != nil {
		return cgroup.Microseconds(record.Period)
	}
	return 0
}

func (p *podCheck) period() cgroup.Microseconds {
	for _, c := range p.containers {
		if period := c.period(); period > 0 {
			return period
		}
	}
	return 0
}
