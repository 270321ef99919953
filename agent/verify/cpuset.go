package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet/crio"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// Under kubelet's static CPU policy, a Guaranteed container with a whole number of CPUs gets that many to itself, and
// all others share the rest. kubelet updates the others every 10 seconds.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/cpumanager/cpu_manager.go

// ofCPUs returns a set as a finding has it. A cgroup with the empty set may use any CPU.
func ofCPUs(cpus cpuset.CPUSet) report.Value {
	return report.Value{CPUs: cmp.Or(cpus.String(), actuals.Unlimited[actuals.Millicores]().String())}
}

// recordedCPUs is empty where kubelet chose none.
func (c *containerCheck) recordedCPUs() cpuset.CPUSet {
	if record := c.record(); record != nil {
		cpus, _ := cgroup.ParseCPUs(record.CPUs)
		return cpus
	}
	return cpuset.CPUSet{}
}

// exclusiveCount returns how many CPUs the container should have to itself, or 0 if nothing shows that it should.
func (c *containerCheck) exclusiveCount() int {
	request, isSet := c.entry.Allocated.Requests.CPU.Get()
	record := c.record()
	if !isSet || record == nil || !c.mayHaveExclusiveCPUs() || c.byCRIO.SharedCPUs {
		return 0
	}
	count := int(request / oneCPU)
	hasLiftedQuota := record.Quota < 0 && record.Period > 0
	// Where the quota cannot show the policy, the size of the set must. An NRI plugin can give a set of that size too.
	quotaCanShowIt := record.Period > 0 && c.pod.node.kubelet.LiftsQuotaOfExclusiveCPUs()
	if hasLiftedQuota || (!quotaCanShowIt && c.recordedCPUs().Size() == count) {
		return count
	}
	return 0
}

// cpuClues names the CPUs that are the container's own. A set of the wrong size is its fault, and claims none.
func (c *containerCheck) cpuClues() []Clue {
	held := c.group.CPUs
	if held == nil || held.Size() != c.exclusiveCount() {
		return nil
	}
	var clues []Clue
	for _, cpu := range held.List() {
		clues = append(clues, Clue{kind: exclusiveCPU, cpu: cpu})
	}
	return clues
}

func (c *containerCheck) checkCPUs() {
	if c.group.CPUs == nil || c.byCRIO.SharedCPUs {
		return
	}
	held := *c.group.CPUs
	asked := c.recordedCPUs()
	exclusive := c.exclusiveCount()
	// The shared CPUs change whenever an exclusive container comes or goes, and CRI-O's record forgets that when it restarts.
	if crio.Runs(c.Status) && exclusive == 0 {
		asked = cpuset.CPUSet{}
	}
	if !held.IsEmpty() || !asked.IsEmpty() {
		c.listCPUs(held)
	}
	taken := c.othersExclusiveCPUs(held)
	switch {
	case c.pod.resize.IsMoving():
		c.markUnseen(report.CPUSet)
	case !asked.IsEmpty() && !asked.Equals(held):
		c.raiseWrongCPUs(ofCPUs(asked), asked.Size(), InFlux, "")
	case exclusive > 0 && held.Size() != exclusive:
		summary := fmt.Sprintf("the container should have %d exclusive CPUs, but its cpuset is %s", exclusive, ofCPUs(held))
		c.raiseWrongCPUs(report.Value{}, exclusive, InFlux, summary)
	case !taken.IsEmpty():
		summary := fmt.Sprintf("the container may use CPUs %s, which are exclusive to another container", taken)
		c.raiseWrongCPUs(report.Value{CPUs: held.Difference(taken).String()}, 0, CPUManager, summary)
	}
}

func (c *containerCheck) listCPUs(held cpuset.CPUSet) {
	setting := report.Setting{Field: report.CPUSet, File: "cpuset.cpus", Kernel: ofCPUs(held)}
	setting.Runtime.CPUs = c.recordedCPUs().String()
	c.entry.Settings = append(c.entry.Settings, setting)
}

// othersExclusiveCPUs returns those of the container's CPUs that another container should have to itself.
func (c *containerCheck) othersExclusiveCPUs(held cpuset.CPUSet) cpuset.CPUSet {
	ownClaims := 0
	if held.Size() == c.exclusiveCount() {
		ownClaims = 1
	}
	var taken []int
	for cpu, claims := range c.pod.node.exclusiveCPUs {
		if claims > ownClaims && held.Contains(cpu) {
			taken = append(taken, cpu)
		}
	}
	return cpuset.New(taken...)
}

// raiseWrongCPUs is critical if the container has fewer CPUs than it was promised.
func (c *containerCheck) raiseWrongCPUs(expected report.Value, promised int, settling Settling, summary string) {
	held := *c.group.CPUs
	why := c.blame(func(record cri.Resources) bool {
		cpus, err := cgroup.ParseCPUs(record.CPUs)
		return err == nil && cpus.Equals(held)
	})
	finding := mismatch(why, report.CPUSet, expected, ofCPUs(held))
	finding.Summary = summary
	finding.Settling = settling
	finding.RestsOnRecord = c.record() != nil
	if !held.IsEmpty() && held.Size() < promised {
		finding.Severity = actuals.Critical
	}
	c.raiseMismatch(finding)
}

// checkCPUs looks for a set on kubepods or above it that has fewer CPUs than the scheduler hands out.
func (n *nodeCheck) checkCPUs() {
	for _, group := range n.facts.above {
		// The effective set is read only for kubepods, and snapshots of the first release lack it.
		cpus := cmp.Or(group.EffectiveCPUs, group.CPUs)
		if cpus == nil || cpus.IsEmpty() {
			continue
		}
		// The kernel takes the CPUs of a partition, such as CRI-O makes for exclusive ones, out of its parents' sets.
		usable := cpus.Union(cpuset.New(slices.Collect(maps.Keys(n.facts.exclusiveCPUs))...))
		if allocatable := n.facts.allocatable.CPU; actuals.Millicores(usable.Size())*oneCPU < allocatable {
			finding := mismatch(actuals.NodeCgroupMismatch, report.CPUSet, report.Value{}, ofCPUs(usable))
			finding.Severity = actuals.Critical
			finding.Settling = CPUManager
			finding.Summary = fmt.Sprintf("cgroup %s lets pods use only CPUs %s, but the node's allocatable is %s CPUs", group.Path, usable, allocatable)
			n.addIfConfirmed(finding)
			return
		}
	}
}
