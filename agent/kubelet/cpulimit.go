package kubelet

import (
	"fmt"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

const (
	// minQuota is the least that the kernel accepts, and kubelet raises a smaller quota to it.
	minQuota      cgroup.Microseconds = 1_000
	defaultPeriod cgroup.Microseconds = 100_000
	second        cgroup.Microseconds = 1_000_000
	// systemdStep is one percent of a CPU each second, the finest quota that systemd can store.
	systemdStep cgroup.Microseconds = 10_000
)

// CPULimit is cpu.max.
type CPULimit struct {
	Max    cgroup.Bandwidth
	Driver cgroup.Driver
	// Period is the one that kubelet is configured with, or 0 to take the cgroup's.
	Period cgroup.Microseconds
}

// quota is MilliCPUToQuota without its minimum. It holds for every version.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/helpers_linux.go
func quota(limit actuals.Millicores, period cgroup.Microseconds) cgroup.Microseconds {
	return cgroup.Microseconds(limit) * period / milliPerCPU
}

// cpuOf rounds to the nearest millicore, which undoes quota's truncation at any period.
func cpuOf(quota, period cgroup.Microseconds) actuals.Value[actuals.Millicores] {
	return actuals.Of(actuals.Millicores((quota*milliPerCPU + period/2) / period))
}

// Value implements Limit.
func (l CPULimit) Value() actuals.Value[actuals.Millicores] {
	if held, ok := l.Max.Quota.Get(); ok {
		return cpuOf(held, l.Max.Period)
	}
	if l.Max.Quota.IsMax() {
		return actuals.Unlimited[actuals.Millicores]()
	}
	return actuals.Value[actuals.Millicores]{}
}

func (l CPULimit) period() cgroup.Microseconds {
	if l.Period > 0 {
		return l.Period
	}
	return l.Max.Period
}

// Explain implements Limit.
func (l CPULimit) Explain(allocated actuals.Value[actuals.Millicores]) (string, bool) {
	limit, limited := allocated.Get()
	held, capped := l.Max.Quota.Get()
	if !limited || !capped {
		return "", allocated.IsUnlimited() && l.Max.Quota.IsMax()
	}
	if held == quota(limit, l.Max.Period) {
		return "", true
	}
	asked := quota(limit, l.period())
	steps := fmt.Sprintf("%s -> quota %d", limit, asked)
	if asked < minQuota {
		asked = minQuota
		steps += fmt.Sprintf(" -> kubelet raises it to the kernel's minimum of %d", minQuota)
	}
	if l.holds(asked, l.period()) {
		return steps, true
	}
	if l.holdsRounded(asked, l.period()) {
		return fmt.Sprintf("%s -> systemd rounds to %d", steps, held), true
	}
	return "", false
}

// Contrast implements Limit.
func (l CPULimit) Contrast(allocated actuals.Value[actuals.Millicores]) string {
	if limit, limited := allocated.Get(); limited {
		return fmt.Sprintf("%s -> quota %d per %d, but cpu.max is %s", limit, max(quota(limit, l.period()), minQuota), l.period(), l.Max)
	}
	return fmt.Sprintf("no limit -> max, but cpu.max is %s", l.Max)
}

// holds compares ratios, as the cgroup's period need not be the one asked for.
func (l CPULimit) holds(asked, period cgroup.Microseconds) bool {
	return l.Max.Quota == cgroup.Number(asked*l.Max.Period/period)
}

// holdsRounded applies the rule of the systemd driver, which rounds up so that systemd will not round down.
// Whether the rounded or the exact quota ends up in the file depends on the writer's version, and on who wrote last.
// https://github.com/opencontainers/cgroups/blob/v0.1.2/systemd/common.go
func (l CPULimit) holdsRounded(asked, period cgroup.Microseconds) bool {
	perSecond := systemdQuotaPerSecond(asked, period)
	return l.Driver == cgroup.Systemd && l.holds(perSecond, second)
}

// ResultsFrom implements Limit.
func (l CPULimit) ResultsFrom(record cri.Resources) bool {
	if record.Quota <= 0 {
		return l.Max.Quota.IsMax()
	}
	asked := cgroup.Microseconds(record.Quota)
	period := periodOf(record)
	return l.holds(asked, period) || l.holdsRounded(asked, period)
}

// IsRightRecord implements Limit.
func (CPULimit) IsRightRecord(allocated actuals.Value[actuals.Millicores], record cri.Resources) bool {
	limit, limited := allocated.Get()
	if !limited {
		return record.Quota <= 0
	}
	return cgroup.Microseconds(record.Quota) == max(quota(limit, periodOf(record)), minQuota)
}

// IsRightStatus implements Limit. Status has the quota read back, which a custom period can truncate or raise.
func (l CPULimit) IsRightStatus(allocated, status actuals.Value[actuals.Millicores]) bool {
	limit, limited := allocated.Get()
	if !limited || allocated == status || l.period() == 0 {
		return allocated == status
	}
	return status == actuals.Of(actuals.Millicores(max(quota(limit, l.period()), minQuota)*milliPerCPU/l.period()))
}

// IsStatusExact implements Limit. All limits that get the least quota read back as one, a period that is not whole
// milliseconds truncates, and up to 10m kubelet shows the allocation in place of the record.
func (l CPULimit) IsStatusExact(status actuals.Value[actuals.Millicores]) bool {
	const allocationShownUpTo actuals.Millicores = 10
	limit, limited := status.Get()
	if !limited {
		return true
	}
	isAboveTheFloor := limit > allocationShownUpTo && quota(limit, l.period()) > minQuota
	return isAboveTheFloor && l.period()%milliPerCPU == 0
}

func periodOf(record cri.Resources) cgroup.Microseconds {
	if record.Period > 0 {
		return cgroup.Microseconds(record.Period)
	}
	return defaultPeriod
}
