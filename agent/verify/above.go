package verify

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file judges every limit from the root down to the pods.

// promise is what some cgroups above the pods must allow.
type promise struct {
	groups  []cgroup.Group
	amounts actuals.Amounts
	detail  Detail
}

func (n *nodeCheck) checkCgroupsAbovePods() {
	if i := slices.IndexFunc(n.facts.above, func(group cgroup.Group) bool { return group.Err != nil }); i >= 0 {
		n.raise(unreadableGroup(n.facts.above[i]))
	}
	promises := []promise{{n.facts.above, n.facts.Allocatable, BelowAllocatable}}
	// With qosReserved, kubelet holds each class to what the classes above it have not requested.
	unrequested := less(n.facts.Allocatable, n.demand.Guaranteed)
	swapping := n.facts.above
	if group := n.qosGroup(corev1.PodQOSBurstable); group != nil {
		burstable := []cgroup.Group{*group}
		promises = append(promises, promise{burstable, n.demand.Burstable, BelowRequests}, promise{burstable, unrequested, BelowUnrequested})
		swapping = slices.Concat(swapping, burstable)
	}
	if group := n.qosGroup(corev1.PodQOSBestEffort); group != nil {
		promises = append(promises, promise{[]cgroup.Group{*group}, less(unrequested, n.demand.Burstable), BelowUnrequested})
	}
	for _, promised := range promises {
		n.requireQuota(promised)
		n.requireCPUs(promised)
		n.requireMemory(memoryMax, promised)
		n.requireMemory(memoryHigh, promised)
	}
	n.requireMemory(swapMax, promise{swapping, actuals.Amounts{Memory: n.demand.Swap}, BelowSwap})
	n.checkHugePages()
}

func less(amounts, taken actuals.Amounts) actuals.Amounts {
	return actuals.Amounts{CPU: amounts.CPU - taken.CPU, Memory: amounts.Memory - taken.Memory}.Max(actuals.Amounts{})
}

// raiseBroken keeps one candidate for each setting of a cgroup, that of the first promise which it breaks.
func (n *nodeCheck) raiseBroken(finding *Candidate, group cgroup.Group, detail Detail) {
	finding.Cgroup = group.Path
	finding.Detail = detail
	// No pod was promised what it has not requested.
	if detail == BelowUnrequested {
		finding.Severity = actuals.Info
	}
	if detail == BelowRequests || detail == BelowUnrequested {
		finding.Settling = max(finding.Settling, InFlux)
	}
	if Find(n.candidates, finding.Key()) == nil {
		n.raise(finding)
	}
}

// lowestBelow returns the cgroup with the lowest limit, if that is below what was promised.
func lowestBelow[T actuals.Unit](groups []cgroup.Group, promised T, limitIn func(cgroup.Group) kubelet.Limit[T]) (at cgroup.Group, isBelow bool) {
	lowest := actuals.Of(promised)
	for _, group := range groups {
		if limit := limitIn(group); limit.Value().Less(lowest) && !explains(limit, actuals.Of(promised)) {
			lowest = limit.Value()
			at = group
			isBelow = true
		}
	}
	return at, isBelow
}

func (n *nodeCheck) requireQuota(promised promise) {
	limitIn := func(group cgroup.Group) kubelet.Limit[actuals.Millicores] { return cpuLimit.in(n.facts, group, 0) }
	if group, isBelow := lowestBelow(promised.groups, promised.amounts.CPU, limitIn); isBelow {
		finding := mismatch(actuals.NodeCgroupMismatch, report.CPULimit, ofCPU(actuals.Of(promised.amounts.CPU)), ofCPU(limitIn(group).Value()))
		finding.File = "cpu.max"
		n.raiseBroken(finding, group, promised.detail)
	}
}

func (n *nodeCheck) requireMemory(file memoryFile, promised promise) {
	limitIn := func(group cgroup.Group) kubelet.Limit[actuals.Bytes] {
		return kubelet.MemoryLimit{Max: file.in(group), PageSize: n.facts.PageSize}
	}
	if group, isBelow := lowestBelow(promised.groups, promised.amounts.Memory, limitIn); isBelow {
		n.raiseBroken(file.mismatch(actuals.NodeCgroupMismatch, actuals.Of(promised.amounts.Memory), file.value(group)), group, promised.detail)
	}
}

func (n *nodeCheck) requireCPUs(promised promise) {
	for _, group := range promised.groups {
		if usable := n.usableCPUs(group); hasTooFew(usable, promised.amounts.CPU) {
			finding := wrongCPUs(actuals.NodeCgroupMismatch, TooFewCPUs, report.Value{}, usable, wholeCPUs(promised.amounts.CPU))
			n.raiseBroken(finding, group, promised.detail)
			return
		}
	}
}

// usableCPUs returns the CPUs that the pods under a cgroup can use. It is empty if the cgroup does not restrict them.
// The kernel takes the CPUs of a partition, such as CRI-O makes for exclusive ones, out of its parents' effective sets.
func (n *nodeCheck) usableCPUs(group cgroup.Group) cpuset.CPUSet {
	switch {
	case group.EffectiveCPUs == nil:
		return ptr.Deref(group.CPUs, cpuset.CPUSet{})
	case group.ExclusiveCPUs != nil:
		return group.EffectiveCPUs.Union(*group.ExclusiveCPUs)
	default:
		// Not every snapshot has that file. The exclusive CPUs of the containers may then be in partitions.
		return group.EffectiveCPUs.Union(cpuset.New(slices.Collect(maps.Keys(n.facts.exclusiveCPUs))...))
	}
}

// checkHugePages holds the QoS cgroups to the node's allocatable too, as kubelet leaves those unlimited.
func (n *nodeCheck) checkHugePages() {
	if len(n.facts.above) == 0 || n.facts.above[0].HugePages == nil || n.reading.Node == nil {
		return
	}
	groups := slices.Clone(n.facts.above)
	for _, qos := range n.reading.Cgroups.QoS {
		groups = append(groups, *qos)
	}
	for _, size := range slices.Sorted(maps.Keys(groups[0].HugePages.Max)) {
		allocatable, _ := hugePagesIn(n.reading.Node.Status.Allocatable, size)
		n.requireMemory(hugePageFile(size), promise{groups, actuals.Amounts{Memory: allocatable}, BelowAllocatable})
	}
}
