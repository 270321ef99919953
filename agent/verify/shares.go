package verify

import (
	"fmt"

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
	Cgroups  []report.NodeCgroup
	Findings []*Finding
}

// JudgeShares checks the weights and the protections above the pods. It needs an observation that is full.
func JudgeShares(reading *observation.Reading, facts *Facts, sums Sums, past Past) Shares {
	if !facts.Sees.API || !facts.Sees.Kernel || len(facts.above) == 0 {
		return Shares{}
	}
	n := &nodeCheck{findingList: findingList{past: past, now: reading.At}, reading: reading, facts: facts, sums: sums}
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
		allocatable = actuals.Of(facts.allocatable.CPU)
	}
	checkWeight(kubepods, allocatable)
	checkWeight(burstable, actuals.Of(sums.burstable.CPU))
	checkWeight(n.qosGroup(corev1.PodQOSBestEffort), actuals.Of[actuals.Millicores](0))

	if facts.reservation != kubelet.NoReservation {
		n.checkProtection(kubepods, memoryMin, sums.guaranteed.Memory+sums.burstable.Memory)
		for _, file := range protectionFiles() {
			if file.name == facts.reservation.File(corev1.PodQOSBurstable) {
				n.checkProtection(burstable, file, sums.burstable.Memory)
			}
		}
	}
	shares.Findings = n.findings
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
		finding.Cgroup = group.Path
		finding.Summary = fmt.Sprintf("cgroup %s has weight %d, but the %s that its pods may request gives %d", group.Path, weight, request, wanted)
		finding.Remark = ""
		n.addAsInfo(finding)
	}
	return described
}

func (n *nodeCheck) checkProtection(group *cgroup.Group, file memoryFile, requested actuals.Bytes) {
	if group == nil {
		return
	}
	if finding := n.shortfall(*group, file, requested, "its pods have requested"); finding != nil {
		n.addAsInfo(finding)
	}
}

func (n *nodeCheck) addAsInfo(finding *Finding) {
	finding.Severity = actuals.Info
	finding.Diagnosis = Diagnosis{
		Cause:       causeUndetermined,
		Explanation: "kubelet updates this file once a minute, and counts some resizes that it has refused. If it lasts, something else may write it.",
		Advice:      "Look again in two minutes. It matters only while the node is short of that resource.",
	}
	n.add(finding)
}
