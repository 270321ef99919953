package verify

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// Shares is how the cgroups above the pods divide CPU time and protected memory. A request means little without that.
//
// What is wrong here is only info: kubelet updates these files once a minute, and has quirks of its own. On 1.34 a
// resize that it refuses as Infeasible still raises the Burstable weight.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/qos_container_manager_linux.go
type Shares struct {
	Cgroups    []report.NodeCgroup
	Candidates []*Candidate
}

// JudgeShares checks the weights and the protections above the pods. It needs an observation that is full.
func JudgeShares(reading *observation.Reading, facts *Facts, demand Demand) Shares {
	if !facts.Sees.API || !facts.Sees.Kernel || len(facts.above) == 0 {
		return Shares{}
	}
	n := &nodeCheck{reading: reading, facts: facts, demand: demand}
	kubepods := &facts.above[0]
	burstable := n.qosGroup(corev1.PodQOSBurstable)

	var shares Shares
	checkWeight := func(group *cgroup.Group, request cpuValue) {
		if group != nil && !group.CPUWeight.IsAbsent() {
			shares.Cgroups = append(shares.Cgroups, n.checkWeight(group, request))
		}
	}
	var allocatable cpuValue
	if facts.Sees.Node {
		allocatable = actuals.Of(facts.Allocatable.CPU)
	}
	checkWeight(kubepods, allocatable)
	checkWeight(burstable, actuals.Of(demand.Burstable.CPU))
	checkWeight(n.qosGroup(corev1.PodQOSBestEffort), actuals.Of[actuals.Millicores](0))

	if facts.reservation != kubelet.NoReservation {
		n.checkProtection(kubepods, memoryMin, demand.Guaranteed.Memory+demand.Burstable.Memory)
		for _, file := range protectionFiles() {
			if file.name == facts.reservation.File(corev1.PodQOSBurstable) {
				n.checkProtection(burstable, file, demand.Burstable.Memory)
			}
		}
	}
	if !facts.Kubelet.IsNewerThanTable() {
		shares.Candidates = n.candidates
	}
	return shares
}

func (n *nodeCheck) checkWeight(group *cgroup.Group, request cpuValue) report.NodeCgroup {
	weight, _ := group.CPUWeight.Get()
	described := report.NodeCgroup{Path: group.Path, Weight: int64(weight)}
	amount, isKnown := request.Get()
	if !isKnown || group.CPUIdle {
		return described
	}
	wanted := podWeight(amount)
	described.ExpectedWeight = int64(wanted)
	if weight != wanted {
		finding := requestOf(weight, []kubelet.WeightRule{kubelet.Linear}).mismatch(actuals.NodeCgroupMismatch, request, kubelet.Linear)
		finding.Detail = WrongShare
		finding.Count = int(wanted)
		n.addAsInfo(finding, group)
	}
	return described
}

func (n *nodeCheck) checkProtection(group *cgroup.Group, file memoryFile, requested actuals.Bytes) {
	if group == nil {
		return
	}
	expected := actuals.Of(requested)
	// Where there are three policies, the pods' clues do not always tell them apart.
	inEither := memoryMin.holds(n.facts, *group, expected) || memoryLow.holds(n.facts, *group, expected)
	if inEither && n.facts.Kubelet.Has(kubelet.HasSoftAndHardReservation) {
		return
	}
	if held := file.value(*group); held.Less(expected) && !file.holds(n.facts, *group, expected) {
		finding := file.mismatch(actuals.NodeCgroupMismatch, expected, held)
		finding.Detail = BelowRequests
		n.addAsInfo(finding, group)
	}
}

func (n *nodeCheck) addAsInfo(finding *Candidate, group *cgroup.Group) {
	finding.Severity = actuals.Info
	finding.Cgroup = group.Path
	n.candidates = append(n.candidates, finding)
}
