package verify

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

const oneCPU actuals.Millicores = 1000

// checkQuota compares a container's CPU limit, unless it is left without a quota on purpose.
func (c *containerCheck) checkQuota() {
	held := cpuLimit.in(c.pod.node, *c.group, c.period())
	allocated := c.entry.Allocated.Limits.CPU
	switch exemption := c.quotaExemption(); {
	case exemption != nil && lacksQuota(*c.group, allocated):
		c.add(exemption.finding(allocated))
	case c.byCRIO.SharedCPUs && allocated.Less(held.Value()):
		c.add(unverifiable(report.CPULimit, QuotaHasSharedCPUs))
	case c.byCRIO.CPULimit > 0 && explains(held, actuals.Of(c.byCRIO.CPULimit)):
		// Under workload partitioning the limit is in an annotation, and not in the spec.
	default:
		checkContainerLimit(c, cpuLimit)
	}
}

// checkQuota compares a pod's CPU limit. Its cgroup has no quota if any of its containers is spared one.
func (p *Check) checkQuota() {
	held := cpuLimit.in(p.node, p.cgroup.Group, p.period())
	allocated := p.entry.Allocated.Limits.CPU
	hasSharedCPUs := slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.byCRIO.SharedCPUs })
	switch exemption := p.quotaExemption(); {
	case exemption != nil && lacksQuota(p.cgroup.Group, allocated):
		p.add(exemption.finding(allocated))
	case hasSharedCPUs && allocated.Less(held.Value()):
		p.add(unverifiable(report.CPULimit, QuotaHasSharedCPUs))
	default:
		checkPodLimit(p, cpuLimit)
	}
}

// quotaExemption is why a cgroup may have no CPU quota although a limit is allocated.
type quotaExemption struct {
	// reason is QuotaDisabled, or Unverifiable if that is only possible.
	reason actuals.Reason
	detail Detail
}

func (e *quotaExemption) finding(allocated cpuValue) *Candidate {
	return candidate(e.reason, actuals.Info, e.detail).about(report.CPULimit, ofCPU(allocated), ofCPU(actuals.Unlimited[actuals.Millicores]()))
}

// quotaExemption returns nil if the container should have a quota. kubelet's two cases are in calculateLinuxResources:
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/kuberuntime/kuberuntime_container_linux.go
func (c *containerCheck) quotaExemption() *quotaExemption {
	switch record := c.record(); {
	case c.byCRIO.NoQuota:
		return &quotaExemption{actuals.QuotaDisabled, QuotaLiftedByCRIO}
	case record == nil && c.pod.node.config.SetsNoQuotas:
		return &quotaExemption{actuals.QuotaDisabled, QuotaOff}
	case record == nil && (c.mayHaveExclusiveCPUs() || !c.pod.node.setsQuotas):
		return &quotaExemption{actuals.Unverifiable, QuotaMayBeOff}
	case record != nil && record.Period == 0 && record.Quota <= 0:
		return &quotaExemption{actuals.QuotaDisabled, QuotaOff}
	case record != nil && record.Quota < 0 && c.mayHaveExclusiveCPUs():
		return &quotaExemption{actuals.QuotaDisabled, HasExclusiveCPUs}
	default:
		return nil
	}
}

// quotaExemption returns the most certain of its containers' exemptions, or nil.
func (p *Check) quotaExemption() *quotaExemption {
	var possible *quotaExemption
	for _, c := range p.containers {
		exemption := c.quotaExemption()
		if exemption != nil && exemption.reason == actuals.QuotaDisabled {
			return exemption
		}
		possible = cmp.Or(exemption, possible)
	}
	return possible
}

// mayHaveExclusiveCPUs applies the static CPU policy's test, to the container's request or else the pod's.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/cpumanager/policy_static.go
func (c *containerCheck) mayHaveExclusiveCPUs() bool {
	allocated := c.pod.expected.allocated
	request, isSet := allocated.Containers[c.Name].Requests.CPU.Get()
	if !isSet && c.pod.pod.Spec.Resources != nil {
		request, isSet = allocated.Pod.Requests.CPU.Get()
	}
	return !c.pod.node.config.SharesAllCPUs && c.pod.pod.Status.QOSClass == corev1.PodQOSGuaranteed && isSet && request%oneCPU == 0
}

// hasAllocatedQuota reports whether one of the pod's cgroups shows that kubelet sets quotas. A quota of another
// size does not: someone else may have written it.
func (p *Check) hasAllocatedQuota() bool {
	has := func(group cgroup.Group, allocated cpuValue) bool {
		return kubelet.IsLimit(allocated) && explains(cpuLimit.in(p.node, group, p.period()), allocated)
	}
	if p.cgroup != nil && has(p.cgroup.Group, p.entry.Allocated.Limits.CPU) {
		return true
	}
	return slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.group != nil && has(*c.group, c.entry.Allocated.Limits.CPU) })
}

// lacksQuota reports whether a cgroup has no quota, though a limit is or may be allocated.
func lacksQuota(group cgroup.Group, allocated cpuValue) bool {
	return group.CPUMax.Quota.IsMax() && !allocated.IsUnlimited()
}

// period returns kubelet's CFS period as the runtime recorded it, or 0.
func (c *containerCheck) period() cgroup.Microseconds {
	if record := c.record(); record != nil {
		return cgroup.Microseconds(record.Period)
	}
	return 0
}

func (p *Check) period() cgroup.Microseconds {
	for _, c := range p.containers {
		if period := c.period(); period > 0 {
			return period
		}
	}
	return 0
}
