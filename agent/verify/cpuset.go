package verify

import (
	"cmp"

	"k8s.io/utils/cpuset"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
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
	quotaCanShowIt := record.Period > 0 && c.pod.node.Kubelet.Has(kubelet.LiftsQuotaOfExclusiveCPUs)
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
	if c.group.CPUs == nil {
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
	request := c.entry.Allocated.Requests.Amounts().CPU
	taken := c.othersExclusiveCPUs(held)
	switch {
	case c.pod.resize.IsMoving():
		c.markUnseen(report.CPUSet)
	case !asked.IsEmpty() && !asked.Equals(held):
		c.raiseWrongCPUs("", ofCPUs(asked), asked.Size())
	case exclusive > 0 && held.Size() != exclusive:
		c.raiseWrongCPUs(WrongCPUCount, report.Value{}, exclusive)
	case hasTooFew(held, request):
		c.raiseWrongCPUs(TooFewCPUs, report.Value{}, wholeCPUs(request))
	case !taken.IsEmpty() && !c.byCRIO.SharedCPUs:
		c.raiseWrongCPUs(TakesExclusiveCPUs, report.Value{CPUs: held.Difference(taken).String()}, 0)
	}
}

// hasTooFew reports whether a set cannot give a request. That takes no record to tell.
func hasTooFew(cpus cpuset.CPUSet, request actuals.Millicores) bool {
	return !cpus.IsEmpty() && cpus.Size() < wholeCPUs(request)
}

func wholeCPUs(amount actuals.Millicores) int { return int((amount + oneCPU - 1) / oneCPU) }

// checkCPUs is for the pod's cgroup, where kubelet sets none.
func (p *Check) checkCPUs() {
	request := p.entry.Allocated.Requests.Amounts().CPU
	if held := p.cgroup.CPUs; held != nil && hasTooFew(*held, request) && !p.resize.IsMoving() {
		p.raise(wrongCPUs(actuals.PodCgroupMismatch, TooFewCPUs, report.Value{}, *held, wholeCPUs(request)))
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

func (c *containerCheck) raiseWrongCPUs(detail Detail, expected report.Value, promised int) {
	held := *c.group.CPUs
	why := c.blame(func(record cri.Resources) bool {
		cpus, err := cgroup.ParseCPUs(record.CPUs)
		return err == nil && cpus.Equals(held)
	})
	finding := wrongCPUs(why, detail, expected, held, promised)
	finding.RestsOnRecord = c.record() != nil
	c.raiseMismatch(finding)
}

// wrongCPUs is critical if a cgroup has fewer CPUs than it was promised.
func wrongCPUs(why actuals.Reason, detail Detail, expected report.Value, held cpuset.CPUSet, promised int) *Candidate {
	finding := mismatch(why, report.CPUSet, expected, ofCPUs(held))
	finding.Detail = detail
	finding.Count = promised
	finding.Settling = InFlux
	if detail == TakesExclusiveCPUs || detail == TooFewCPUs {
		finding.Settling = CPUManager
	}
	if !held.IsEmpty() && held.Size() < promised {
		finding.Severity = actuals.Critical
	}
	return finding
}
