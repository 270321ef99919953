package verify

import (
	"cmp"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// memoryFile is a cgroup file that holds bytes, and that kubelet sets by name. The kernel rounds each down to a page.
type memoryFile struct {
	field report.Field
	name  string
	in    func(cgroup.Group) cgroup.Setting[cgroup.Bytes]
}

var (
	memoryMin  = memoryFile{report.MemoryRequest, kubelet.MemoryMin, func(g cgroup.Group) cgroup.Setting[cgroup.Bytes] { return g.MemoryMin }}
	memoryLow  = memoryFile{report.MemoryRequest, kubelet.MemoryLow, func(g cgroup.Group) cgroup.Setting[cgroup.Bytes] { return g.MemoryLow }}
	memoryMax  = memoryFile{report.MemoryLimit, "memory.max", func(g cgroup.Group) cgroup.Setting[cgroup.Bytes] { return g.MemoryMax }}
	memoryHigh = memoryFile{report.MemoryHigh, "memory.high", func(g cgroup.Group) cgroup.Setting[cgroup.Bytes] { return g.MemoryHigh }}
	swapMax    = memoryFile{report.MemorySwap, "memory.swap.max", func(g cgroup.Group) cgroup.Setting[cgroup.Bytes] { return g.SwapMax }}
)

func noMemoryLimit() memoryValue { return actuals.Unlimited[actuals.Bytes]() }

// value returns what a cgroup has in the file.
func (f memoryFile) value(group cgroup.Group) memoryValue {
	return kubelet.MemoryLimit{Max: f.in(group)}.Value()
}

// holds reports whether a cgroup has a value in the file, after rounding.
func (f memoryFile) holds(node *Facts, group cgroup.Group, value memoryValue) bool {
	return explains(kubelet.MemoryLimit{Max: f.in(group), PageSize: node.PageSize}, value)
}

// recordedIn returns what a record asks for in a file. It is absent if the record does not say.
func recordedIn(record cri.Resources, file memoryFile) memoryValue {
	asked, err := cgroup.ParseBytes(record.Unified[file.name])
	if err != nil {
		return memoryValue{}
	}
	return kubelet.MemoryLimit{Max: asked}.Value()
}

// unifiedRecord returns the record, if it tells which files kubelet has set by name. It returns nil otherwise.
func (c *containerCheck) unifiedRecord() *cri.Resources {
	if record := c.record(); record != nil && len(record.Unified) > 0 {
		return record
	}
	return nil
}

// isSizeInDoubt reports whether the values that kubelet derives from the container's memory cannot be worked out now.
func (c *containerCheck) isSizeInDoubt() bool {
	return c.pod.resize.IsMoving() || c.entry.Allocated.Limits.Memory.IsAbsent()
}

// orByRule returns the value that the container's cgroup should hold. That follows from the record, unless the record may
// be from before a resize and the kernel has what kubelet's rule gives now. So distrust excuses the right value, and no other.
func (c *containerCheck) orByRule(file memoryFile, byRecord, byRule memoryValue) memoryValue {
	if c.recordMayBeFromCreation() && file.holds(c.pod.node, *c.group, byRule) {
		return byRule
	}
	return byRecord
}

// compareFile raises a mismatch, and reports false, if the container's cgroup does not hold the expected value.
func (c *containerCheck) compareFile(file memoryFile, expected memoryValue) (isRight bool) {
	held := file.value(*c.group)
	if expected.IsAbsent() || held.IsAbsent() || file.holds(c.pod.node, *c.group, expected) {
		return true
	}
	why := c.blame(func(record cri.Resources) bool { return file.holds(c.pod.node, *c.group, recordedIn(record, file)) })
	finding := file.mismatch(why, expected, held)
	finding.RestsOnRecord = c.unifiedRecord() != nil
	c.raiseMismatch(finding)
	return false
}

// compareFile raises a mismatch if the pod's cgroup does not hold the expected value.
func (p *Check) compareFile(file memoryFile, expected memoryValue) {
	held := file.value(p.cgroup.Group)
	if expected.IsAbsent() || held.IsAbsent() || file.holds(p.node, p.cgroup.Group, expected) {
		return
	}
	p.raise(file.mismatch(actuals.PodCgroupMismatch, expected, held))
}

func (f memoryFile) mismatch(why actuals.Reason, expected, held memoryValue) *Candidate {
	finding := mismatch(why, f.field, ofMemory(expected), ofMemory(held))
	finding.File = f.name
	return finding
}

// listFile adds a limit to the container's entry in the report, unless there is none and should be none.
func (c *containerCheck) listFile(file memoryFile, expected memoryValue) {
	setting, isSet := c.pod.describeFile(file, expected, file.value(*c.group), c.nestedGroups()...)
	if record := c.record(); record != nil {
		setting.Runtime = ofMemory(recordedIn(*record, file))
	}
	if isSet {
		c.entry.Settings = append(c.entry.Settings, setting)
	}
}

// listFile is the same for the pod's entry.
func (p *Check) listFile(file memoryFile, expected memoryValue) {
	if setting, isSet := p.describeFile(file, expected, file.value(p.cgroup.Group)); isSet {
		p.entry.Settings = append(p.entry.Settings, setting)
	}
}

func (p *Check) describeFile(file memoryFile, expected, held memoryValue, nested ...cgroup.Group) (setting report.Setting, isSet bool) {
	effective := cmp.Or(held, noMemoryLimit()).Lower(file.value(p.cgroup.Group))
	for _, group := range nested {
		effective = effective.Lower(file.value(group))
	}
	for group := range p.node.groupsAbove(p.cgroup) {
		effective = effective.Lower(file.value(group))
	}
	_, isExpected := expected.Get()
	setting = report.Setting{Field: file.field, File: file.name, Expected: ofMemory(expected), Kernel: ofMemory(held), Effective: ofMemory(effective)}
	return setting, isExpected || !effective.IsUnlimited()
}
