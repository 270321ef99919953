package kubelet

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// The rules of this file are those of generateLinuxContainerResources and ApplyPodLevelMemoryHigh:
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/kuberuntime/kuberuntime_container_linux.go
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/helpers_linux.go#L45

// ThrottlingFactor is kubelet's memoryThrottlingFactor. With the zero factor, kubelet sets no memory.high.
type ThrottlingFactor float64

// MemoryRange is a memory request, and the limit above it. For a container with no limit, that is the node's allocatable.
type MemoryRange struct {
	Request, Limit, PageSize actuals.Bytes
}

// High returns memory.high: the request, plus the factor's share of the room above it, rounded down to a page.
// With a request of 32Mi, a limit of 128Mi and a factor of 0.9, that is 118.4Mi. It holds for 1.27 and later.
func (r MemoryRange) High(factor ThrottlingFactor) actuals.Value[actuals.Bytes] {
	exact := float64(r.Request) + (float64(r.Limit)-float64(r.Request))*float64(factor)
	high := actuals.Bytes(math.Floor(exact)/float64(r.PageSize)) * r.PageSize
	if factor == 0 || high <= r.Request {
		return actuals.Unlimited[actuals.Bytes]()
	}
	return actuals.Of(high)
}

// FactorOf returns the factor of the fewest decimals, and at most that many, that gives a memory.high.
func (r MemoryRange) FactorOf(high actuals.Bytes, decimals int) (ThrottlingFactor, bool) {
	if high <= r.Request || high > r.Limit {
		return 0, false
	}
	// The value was rounded down, so the factor is at least this.
	lowest := float64(high-r.Request) / float64(r.Limit-r.Request)
	for digits := 1; digits <= decimals; digits++ {
		scale := math.Pow10(digits)
		for _, steps := range []float64{math.Floor(lowest * scale), math.Ceil(lowest * scale)} {
			if factor := ThrottlingFactor(steps / scale); r.High(factor) == actuals.Of(high) {
				return factor, true
			}
		}
	}
	return 0, false
}

// Reservation is how kubelet protects memory requests from reclaim.
type Reservation int

// The reservations.
const (
	// NoReservation is the default.
	NoReservation Reservation = iota
	// HardReservation puts every request in memory.min, as the MemoryQoS gate does up to 1.35.
	HardReservation
	// TieredReservation is the memoryReservationPolicy of that name, from 1.36.
	TieredReservation
)

// The files that protect a request.
const (
	MemoryMin = "memory.min"
	MemoryLow = "memory.low"
)

// File returns the cgroup file that holds the requests of a pod of some class, or "" if none does.
func (r Reservation) File(class corev1.PodQOSClass) string {
	switch {
	case r == NoReservation:
		return ""
	case r == TieredReservation && class != corev1.PodQOSGuaranteed:
		return MemoryLow
	default:
		return MemoryMin
	}
}

// LimitedSwap returns memory.swap.max under that swapBehavior: the same share of the node's swap as the request is of
// its memory. Only a container of a Burstable pod gets any, and only if its request is below its limit. It holds for
// 1.30 and later.
func LimitedSwap(class corev1.PodQOSClass, own actuals.Resources, nodeMemory, nodeSwap actuals.Bytes) actuals.Bytes {
	request, _ := own.Requests.Memory.Get()
	limit, _ := own.Limits.Memory.Get()
	if class != corev1.PodQOSBurstable || request == limit || request > nodeMemory || nodeMemory == 0 {
		return 0
	}
	return actuals.Bytes(float64(request) / float64(nodeMemory) * float64(nodeSwap))
}
