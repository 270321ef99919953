// Package cpu says why a container is slow, and what share of its node the weights give it. It does no I/O.
package cpu

import (
	"cmp"
	"math"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// Verdict says what keeps a container from the CPU.
type Verdict string

// The verdicts. docs/commands.md describes each.
const (
	// Throttled is a container that runs out of quota.
	Throttled Verdict = "Throttled"
	// Starved is one that has quota left, and waits for a CPU that others are using.
	Starved             Verdict = "Starved"
	ThrottledAndStarved Verdict = "ThrottledAndStarved"
	Unhindered          Verdict = "Unhindered"
	// NotThrottled is for a kernel that keeps no pressure, where starvation cannot be told.
	NotThrottled Verdict = "NotThrottled"
)

// IsThrottled reports whether a higher limit would help.
func (v Verdict) IsThrottled() bool { return v == Throttled || v == ThrottledAndStarved }

// IsStarved reports whether a higher request would help.
func (v Verdict) IsStarved() bool { return v == Starved || v == ThrottledAndStarved }

// hindered is the part of the time from which throttling or waiting is worth a verdict.
const hindered = 0.25

// Use is how a container has fared between two readings.
type Use struct {
	Verdict Verdict            `json:"verdict"`
	Seconds float64            `json:"seconds"`
	Used    actuals.Millicores `json:"used"`
	// Throttled is the part of the periods in which it ran out of quota. ByPod says that the quota was its pod's.
	Throttled float64 `json:"throttled"`
	ByPod     bool    `json:"byPod,omitempty"`
	// Waiting is the part of the time in which it had work to do and none of it ran, for either reason. It is nil where
	// the kernel keeps no pressure.
	Waiting *float64 `json:"waiting,omitempty"`
}

// UseOf returns nil unless the container's cgroup has two readings.
func UseOf(pod *report.Pod, container *report.Container) *Use {
	use := between(container.Cgroup)
	if use == nil {
		return nil
	}
	// The pod's quota holds up all its containers, but an idle one does not feel that.
	if whole := between(pod.Cgroup); whole != nil && whole.Throttled > use.Throttled && use.feelsThrottlingOf(whole) {
		use.ByPod = pod.Kernel.Limits.CPU.Less(container.Kernel.Limits.CPU)
		use.Throttled = whole.Throttled
	}
	use.Verdict = use.verdict()
	return use
}

func (u *Use) feelsThrottlingOf(pod *Use) bool {
	if u.Waiting == nil {
		return float64(u.Used) >= hindered*float64(pod.Used)
	}
	return *u.Waiting >= hindered/2
}

// starved is the part of the time in which it waited with quota to spare. All the waiting of a throttled period is taken for throttling.
func (u *Use) starved() float64 {
	if u.Waiting == nil {
		return 0
	}
	return *u.Waiting - u.Throttled
}

func (u *Use) verdict() Verdict {
	isThrottled := u.Throttled >= hindered
	isStarved := u.starved() >= hindered
	switch {
	case isThrottled && isStarved:
		return ThrottledAndStarved
	case isThrottled:
		return Throttled
	case isStarved:
		return Starved
	case u.Waiting == nil:
		return NotThrottled
	default:
		return Unhindered
	}
}

// between returns a cgroup's figures with no verdict, or nil.
func between(group *report.Cgroup) *Use {
	const usualPeriod cgroup.Microseconds = 100_000
	if group == nil || group.Evidence == nil || group.Evidence.EarlierCPU.At.IsZero() {
		return nil
	}
	earlier := group.Evidence.EarlierCPU
	later := group.Evidence.CPU
	interval := later.At.Sub(earlier.At)
	if interval < time.Second || later.UsedMicroseconds < earlier.UsedMicroseconds {
		return nil
	}
	microseconds := float64(interval.Microseconds())
	// The kernel counts only the periods in which a cgroup ran. Of those, one that wakes once a minute could have 100%.
	bandwidth, _ := cgroup.ParseBandwidth(group.CPUMax)
	periods := microseconds / float64(cmp.Or(bandwidth.Period, usualPeriod))
	use := &Use{
		Seconds:   interval.Round(100 * time.Millisecond).Seconds(),
		Used:      actuals.Millicores(math.Round(1000 * float64(later.UsedMicroseconds-earlier.UsedMicroseconds) / microseconds)),
		Throttled: part(float64(later.ThrottledPeriods-earlier.ThrottledPeriods), periods),
	}
	if earlier.HasPressure && later.HasPressure {
		use.Waiting = new(part(float64(later.WaitingMicroseconds-earlier.WaitingMicroseconds), microseconds))
	}
	return use
}

// part returns a fraction from 0 to 1, with three decimals.
func part(amount, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return math.Round(1000*min(max(amount/whole, 0), 1)) / 1000
}
