package kubelet

import (
	"fmt"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// MemoryLimit is memory.max, or another file that the kernel keeps in whole pages.
type MemoryLimit struct {
	Max      cgroup.Setting[cgroup.Bytes]
	PageSize actuals.Bytes
}

// Value implements Limit.
func (l MemoryLimit) Value() actuals.Value[actuals.Bytes] {
	if held, ok := l.Max.Get(); ok {
		return actuals.Of(actuals.Bytes(held))
	}
	if l.Max.IsMax() {
		return actuals.Unlimited[actuals.Bytes]()
	}
	return actuals.Value[actuals.Bytes]{}
}

// Explain implements Limit.
func (l MemoryLimit) Explain(allocated actuals.Value[actuals.Bytes]) (string, bool) {
	if allocated == l.Value() {
		return "", !allocated.IsAbsent()
	}
	limit, limited := allocated.Get()
	if pages := limit / l.PageSize * l.PageSize; limited && l.Value() == actuals.Of(pages) {
		return fmt.Sprintf("%s -> %d bytes -> the kernel rounds down to %d, in pages of %d", limit, limit, pages, l.PageSize), true
	}
	return "", false
}

// Contrast implements Limit.
func (l MemoryLimit) Contrast(allocated actuals.Value[actuals.Bytes]) string {
	if limit, limited := allocated.Get(); limited {
		return fmt.Sprintf("%s -> %d bytes, but memory.max is %s", limit, limit/l.PageSize*l.PageSize, l.Max)
	}
	return fmt.Sprintf("no limit -> max, but memory.max is %s", l.Max)
}

// ResultsFrom implements Limit.
func (l MemoryLimit) ResultsFrom(record cri.Resources) bool {
	_, ok := l.Explain(FromRecord(record).Limits.Memory)
	return ok
}

// IsRightRecord implements Limit.
func (MemoryLimit) IsRightRecord(allocated actuals.Value[actuals.Bytes], record cri.Resources) bool {
	return allocated == FromRecord(record).Limits.Memory
}

// IsRightStatus implements Limit.
func (MemoryLimit) IsRightStatus(allocated, status actuals.Value[actuals.Bytes]) bool {
	return allocated == status
}

// IsStatusExact implements Limit.
func (MemoryLimit) IsStatusExact(actuals.Value[actuals.Bytes]) bool { return true }
