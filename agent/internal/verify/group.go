package verify

import (
	"cmp"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// withLeaf returns what holds a container's processes. crun has two cgroups for them: both sets of limits
// apply, and only the outer one's weight competes with other containers.
func withLeaf(container *cgroup.Container) cgroup.Group {
	group, leaf := container.Group, container.Leaf
	if leaf == nil {
		return group
	}
	if leafQuota, ok := leaf.CPUMax.Quota.Get(); ok {
		quota, capped := group.CPUMax.Quota.Get()
		if !capped || float64(leafQuota)/float64(leaf.CPUMax.Period) < float64(quota)/float64(group.CPUMax.Period) {
			group.CPUMax = leaf.CPUMax
		}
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

func lowerSetting(scope, leaf cgroup.Setting[cgroup.Bytes]) cgroup.Setting[cgroup.Bytes] {
	leafLimit, leafLimited := leaf.Get()
	if scopeLimit, scopeLimited := scope.Get(); leafLimited && (!scopeLimited || leafLimit < scopeLimit) {
		return leaf
	}
	return scope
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
