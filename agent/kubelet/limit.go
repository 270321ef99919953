package kubelet

import (
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// Limit is a limit in a cgroup file, with the rules that lead there from an allocation.
type Limit[T actuals.Unit] interface {
	// Value returns what the kernel enforces.
	Value() actuals.Value[T]
	// Explain reports whether allocating a limit leads to what the kernel holds. If the two are not the same
	// amount, rounding says why.
	Explain(allocated actuals.Value[T]) (rounding string, ok bool)
	// Contrast sets what the file should hold for a limit against what it holds.
	Contrast(allocated actuals.Value[T]) string
	// ResultsFrom reports whether a runtime's record leads to what the kernel holds.
	ResultsFrom(record cri.Resources) bool
	// IsRightRecord reports whether a runtime's record is what kubelet sends for a limit.
	IsRightRecord(allocated actuals.Value[T], record cri.Resources) bool
	// IsRightStatus reports whether status is how kubelet reports a limit in container status.
	IsRightStatus(allocated, status actuals.Value[T]) bool
	// IsStatusExact reports whether only one limit can lie behind a value in container status.
	IsStatusExact(status actuals.Value[T]) bool
}

// FromRecord returns a runtime's record in Kubernetes' units.
func FromRecord(record cri.Resources) actuals.Resources {
	resources := actuals.Resources{Limits: noLimits()}
	if record.Shares > 0 {
		resources.Requests.CPU = actuals.Of(Request(record.Shares))
	}
	if record.Quota > 0 {
		resources.Limits.CPU = cpuOf(cgroup.Microseconds(record.Quota), periodOf(record))
	}
	if record.MemoryLimit > 0 {
		resources.Limits.Memory = actuals.Of(actuals.Bytes(record.MemoryLimit))
	}
	return resources
}

func noLimits() actuals.Values {
	return actuals.Values{CPU: actuals.Unlimited[actuals.Millicores](), Memory: actuals.Unlimited[actuals.Bytes]()}
}
