package verify

import (
	"cmp"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// With a memoryThrottlingFactor, kubelet sets memory.high between the request and the limit. It sends none where the
// two are equal, so a resize to such a size leaves the old value in the kernel and in the runtime's record alike.

const (
	// usualDecimals is as exact as people write a factor. More would explain almost any value.
	usualDecimals = 2
	// mostDecimals is for a value that is known to be kubelet's.
	mostDecimals = 6
	// leastRoomInPages is how far a limit must be above its request for each usual factor to give a value of its own.
	leastRoomInPages = 200
)

func (c *containerCheck) checkMemoryHigh() {
	if c.isSizeInDoubt() {
		c.markUnseen(report.MemoryHigh)
		return
	}
	expected := c.expectedHigh(c.askedHigh())
	if c.recordMayBeFromCreation() {
		expected = c.orByRule(memoryHigh, expected, c.highAfterResize())
	}
	c.listFile(memoryHigh, expected)
	if !throttlesNothing(*c.group, expected) {
		c.compareFile(memoryHigh, expected)
	}
}

// throttlesNothing reports whether a cgroup should have no memory.high, and has none that it can reach.
func throttlesNothing(group cgroup.Group, expected memoryValue) bool {
	limit := memoryMax.value(group)
	return !limit.IsAbsent() && !expected.Less(limit) && !memoryHigh.value(group).Less(limit)
}

// highAfterResize returns what a resize gives under the node's factor. Where that is not known, the kernel shows it.
func (c *containerCheck) highAfterResize() memoryValue {
	if c.pod.node.knowsThrottling && c.hasOwnMemoryLimit() {
		return c.throttlingRanges()[0].High(c.pod.node.throttling)
	}
	return c.expectedHigh(memoryHigh.value(*c.group))
}

// expectedHigh takes what kubelet seems to have asked for, if its rule can give that for the allocation. So a
// container that started under another factor raises no alarm.
func (c *containerCheck) expectedHigh(asked memoryValue) memoryValue {
	if high, isSet := asked.Get(); !isSet || c.couldKubeletAsk(high) {
		return asked
	}
	return c.throttlingRanges()[0].High(c.pod.node.throttling)
}

// askedHigh is the record's memory.high. Without a record it is the kernel's.
func (c *containerCheck) askedHigh() memoryValue {
	if record := c.unifiedRecord(); record != nil {
		return cmp.Or(recordedIn(*record, memoryHigh), noMemoryLimit())
	}
	return memoryHigh.value(*c.group)
}

// throttlingRanges has the range that kubelet applies its factor to. A container with no limit of its own takes the
// node's allocatable, or the pod-level limit once it has been resized.
func (c *containerCheck) throttlingRanges() []kubelet.MemoryRange {
	request, _ := c.entry.Allocated.Requests.Memory.Get()
	upTo := func(limit actuals.Bytes) kubelet.MemoryRange {
		return kubelet.MemoryRange{Request: request, Limit: limit, PageSize: c.pod.node.PageSize}
	}
	var ranges []kubelet.MemoryRange
	if limit, isLimited := c.entry.Allocated.Limits.Memory.Get(); isLimited {
		ranges = append(ranges, upTo(limit))
	}
	if !c.hasOwnMemoryLimit() || len(ranges) == 0 {
		ranges = append(ranges, upTo(c.pod.node.Allocatable.Memory))
	}
	return ranges
}

func (c *containerCheck) hasOwnMemoryLimit() bool { return kubelet.IsLimit(c.entry.Spec.Limits.Memory) }

func (c *containerCheck) couldKubeletAsk(high actuals.Bytes) bool {
	const leastFactor = 0.01
	ranges := c.throttlingRanges()
	fits := func(room kubelet.MemoryRange) bool {
		_, fitsSomeFactor := room.FactorOf(high, usualDecimals)
		return fitsSomeFactor
	}
	switch {
	case high <= ranges[0].Request:
		return false
	case c.unifiedRecord() != nil && !c.pod.wasResized():
		return true
	case slices.ContainsFunc(ranges, func(room kubelet.MemoryRange) bool { return room.High(c.pod.node.throttling) == actuals.Of(high) }):
		return true
	case c.isHighFromAnEarlierSize(high):
		return false
	case !c.hasOwnMemoryLimit():
		// kubelet starts from more than the Node's allocatable, by an amount that no API shows, and that can change.
		least, _ := ranges[len(ranges)-1].High(leastFactor).Get()
		return high >= least || slices.ContainsFunc(ranges, fits)
	default:
		return fits(ranges[0])
	}
}

// isHighFromAnEarlierSize reports whether a memory.high is the one of the container's creation, at another limit.
func (c *containerCheck) isHighFromAnEarlierSize(high actuals.Bytes) bool {
	created := c.creation()
	if created == nil || recordedIn(*created, memoryHigh) != actuals.Of(high) {
		return false
	}
	return !kubelet.MemoryLimit{}.IsRightRecord(c.entry.Allocated.Limits.Memory, *created)
}

// throttlingClues names the factor that the container's memory.high shows. None at all shows the zero factor.
func (c *containerCheck) throttlingClues() []Clue {
	if c.isSizeInDoubt() || !c.hasOwnMemoryLimit() || c.recordMayBeFromCreation() {
		return nil
	}
	room := c.throttlingRanges()[0]
	asked := c.askedHigh()
	if room.Limit-room.Request < leastRoomInPages*room.PageSize || asked.IsAbsent() {
		return nil
	}
	high, isSet := asked.Get()
	if !isSet {
		return []Clue{{kind: throttlingFactor}}
	}
	decimals := usualDecimals
	if c.unifiedRecord() != nil && !c.pod.wasResized() {
		decimals = mostDecimals
	}
	if factor, fits := room.FactorOf(high, decimals); fits && !c.isHighFromAnEarlierSize(high) {
		return []Clue{{kind: throttlingFactor, factor: factor}}
	}
	return nil
}

// checkMemoryHigh is for the pod's cgroup. From 1.37 kubelet sets it there for a pod with pod-level resources, and for no other.
func (p *Check) checkMemoryHigh() {
	if !p.resize.IsSettled() || (p.pod.Spec.Resources != nil && p.mayLag(true)) {
		p.markUnseen("", report.MemoryHigh)
		return
	}
	expected := p.expectedHigh()
	p.listFile(memoryHigh, expected)
	switch held := memoryHigh.value(p.cgroup.Group); {
	case throttlesNothing(p.cgroup.Group, expected), held == expected:
		// It is right.
	case p.isHighOfEarlierRequest(held, expected):
		finding := memoryHigh.mismatch(actuals.PodCgroupMismatch, expected, held)
		finding.Detail = OfEarlierRequest
		if finding.IsAlarm() {
			finding.Severity = actuals.Warning
		}
		p.raise(finding)
	default:
		p.compareFile(memoryHigh, expected)
	}
}

// isHighOfEarlierRequest reports whether the pod's memory.high is what its limit gives with another request. The pod then
// still has its request, and as much of its limit as kubelet gives any pod.
func (p *Check) isHighOfEarlierRequest(held, expected memoryValue) bool {
	if !kubelet.IsLimit(expected) || !p.wasResized() || !p.node.Kubelet.Has(kubelet.MemoryRequestBug) {
		return false
	}
	allocated := p.entry.Allocated
	least := kubelet.MemoryRange{Limit: allocated.Limits.Amounts().Memory, PageSize: p.node.PageSize}.High(p.node.throttling)
	return !held.Less(least) && allocated.Requests.Memory.Less(held) && held.Less(allocated.Limits.Memory)
}

func (p *Check) expectedHigh() memoryValue {
	high, isSet := memoryHigh.value(p.cgroup.Group).Get()
	request, _ := p.entry.Allocated.Requests.Memory.Get()
	limit, isLimited := p.entry.Allocated.Limits.Memory.Get()
	if !isSet || !isLimited || p.pod.Spec.Resources == nil {
		return noMemoryLimit()
	}
	room := kubelet.MemoryRange{Request: request, Limit: limit, PageSize: p.node.PageSize}
	// A pod that was never resized may have started under another factor.
	mayHaveOtherFactor := !p.node.knowsThrottling || !p.wasResized()
	if _, fitsSomeFactor := room.FactorOf(high, usualDecimals); fitsSomeFactor && mayHaveOtherFactor {
		return actuals.Of(high)
	}
	return room.High(p.node.throttling)
}
