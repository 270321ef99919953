package verify

import (
	"cmp"
	"iter"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file reads limits out of cgroups.

// withLeaf returns what holds a container's processes. crun has two cgroups for them: both sets of limits
// apply, and only the outer one's weight competes with other containers.
// https://github.com/containers/crun/blob/1.21/crun.1.md
func withLeaf(container *cgroup.Container) cgroup.Group {
	group := container.Group
	leaf := container.Leaf
	if leaf == nil {
		return group
	}
	if isLowerBandwidth(leaf.CPUMax, group.CPUMax) {
		group.CPUMax = leaf.CPUMax
	}
	group.MemoryMax = lowerSetting(group.MemoryMax, leaf.MemoryMax)
	group.MemoryHigh = lowerSetting(group.MemoryHigh, leaf.MemoryHigh)
	group.SwapMax = lowerSetting(group.SwapMax, leaf.SwapMax)
	// crun passes only some settings to systemd for the scope, and writes them all to the leaf.
	group.MemoryLow = cmp.Or(leaf.MemoryLow, group.MemoryLow)
	group.MemoryMin = cmp.Or(leaf.MemoryMin, group.MemoryMin)
	if burst, _ := leaf.CPUBurst.Get(); burst > 0 {
		group.CPUBurst = leaf.CPUBurst
	}
	if leaf.CPUs != nil && !leaf.CPUs.IsEmpty() {
		group.CPUs = leaf.CPUs
	}
	group.Err = cmp.Or(group.Err, leaf.Err)
	return group
}

func isLowerBandwidth(a, b cgroup.Bandwidth) bool {
	quotaA, isCappedA := a.Quota.Get()
	quotaB, isCappedB := b.Quota.Get()
	if !isCappedA || !isCappedB {
		return isCappedA
	}
	return float64(quotaA)/float64(a.Period) < float64(quotaB)/float64(b.Period)
}

func lowerSetting(scope, leaf cgroup.Setting[cgroup.Bytes]) cgroup.Setting[cgroup.Bytes] {
	leafLimit, isLeafLimited := leaf.Get()
	scopeLimit, isScopeLimited := scope.Get()
	if isLeafLimited && (!isScopeLimited || leafLimit < scopeLimit) {
		return leaf
	}
	return scope
}

// nestedGroups returns the container's own cgroups that hold all its processes.
func (c *containerCheck) nestedGroups() []cgroup.Group {
	if c.cgroup == nil || c.cgroup.Nested == nil {
		return nil
	}
	return c.cgroup.Nested.Enclosing
}

// nestedLimits returns the lowest limits that the container has put on itself.
func (c *containerCheck) nestedLimits() actuals.Values {
	return lowestLimits(slices.Values(c.nestedGroups()))
}

// groupsAbove returns the cgroups above a pod's, up to the root.
func (f *Facts) groupsAbove(pod *cgroup.PodGroups) iter.Seq[cgroup.Group] {
	return func(yield func(cgroup.Group) bool) {
		if pod.QoS == nil || yield(*pod.QoS) {
			slices.Values(f.above)(yield)
		}
	}
}

// ceiling returns the lowest limits above a pod's cgroup.
func (f *Facts) ceiling(pod *cgroup.PodGroups) actuals.Values {
	return lowestLimits(f.groupsAbove(pod))
}

// lowestLimits counts memory.high as a limit. It is for cgroups in which kubelet sets none.
func lowestLimits(groups iter.Seq[cgroup.Group]) actuals.Values {
	lowest := actuals.Values{CPU: actuals.Unlimited[actuals.Millicores](), Memory: noMemoryLimit()}
	for group := range groups {
		lowest = lowest.Lower(limitsIn(group))
		lowest.Memory = lowest.Memory.Lower(memoryHigh.value(group))
	}
	return lowest
}

func limitsIn(group cgroup.Group) actuals.Values {
	return actuals.Values{
		CPU:    kubelet.CPULimit{Max: group.CPUMax}.Value(),
		Memory: kubelet.MemoryLimit{Max: group.MemoryMax}.Value(),
	}
}

// unreadableGroup returns the candidate for a cgroup with a file that cannot be read, or that lacks one it needs.
// It returns nil for any other.
func unreadableGroup(group cgroup.Group) *Candidate {
	switch {
	case group.Err != nil:
		finding := kernelUnreadable(FileUnreadable, group.Path)
		finding.Err = group.Err
		return finding
	case group.CPUWeight.IsAbsent() || group.CPUMax.Quota.IsAbsent():
		return kernelUnreadable(NoCPUController, group.Path)
	case group.MemoryMax.IsAbsent():
		return kernelUnreadable(NoMemoryController, group.Path)
	default:
		return nil
	}
}

func describe(group cgroup.Group) *report.Cgroup {
	files := &report.Cgroup{
		Path:       group.Path,
		CPUWeight:  group.CPUWeight.String(),
		CPUMax:     group.CPUMax.String(),
		CPUBurst:   group.CPUBurst.String(),
		MemoryMax:  group.MemoryMax.String(),
		MemoryHigh: group.MemoryHigh.String(),
		MemoryLow:  group.MemoryLow.String(),
		MemoryMin:  group.MemoryMin.String(),
		SwapMax:    group.SwapMax.String(),
	}
	if group.CPUs != nil {
		files.CPUs = group.CPUs.String()
	}
	return files
}
