package verify

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// NodeResult is the verdict on the node itself.
type NodeResult struct {
	Candidates []*Candidate
	sees       Seen
}

// CouldSee reports whether this verdict would have an earlier finding, if that still held. If not, it has not ended.
func (n *NodeResult) CouldSee(earlier *Candidate) bool {
	return earlier.Class() == actuals.Unchecked || (n.sees.API && n.sees.Node && n.sees.Kernel)
}

// nodeCheck is the state of the node's check.
type nodeCheck struct {
	reading    *observation.Reading
	facts      *Facts
	demand     Demand
	candidates []*Candidate
}

// JudgeNode reports the layers that could not be read, and checks the cgroups above the pods. demand is that of all pods.
func JudgeNode(reading *observation.Reading, facts *Facts, demand Demand) *NodeResult {
	n := &nodeCheck{reading: reading, facts: facts, demand: demand}
	n.checkLayers()
	if facts.Sees.API && facts.Sees.Kernel {
		n.checkCgroupsAbovePods()
		n.checkStrays()
	}
	return &NodeResult{Candidates: n.candidates, sees: facts.Sees}
}

func (n *nodeCheck) checkLayers() {
	for _, layer := range []actuals.Layer{actuals.LayerKernel, actuals.LayerAPI, actuals.LayerNode, actuals.LayerRuntime} {
		err := n.reading.Errors[layer]
		if err == nil {
			continue
		}
		finding := unverifiable("", LayerUnreadable)
		finding.Layer = layer
		finding.Err = err
		// Without either of these, nothing at all can be compared.
		if layer == actuals.LayerKernel || layer == actuals.LayerAPI {
			finding.Severity = actuals.Warning
		}
		if layer == actuals.LayerKernel && n.hasNoPodCgroups() {
			finding.Detail = NoPodCgroups
		}
		n.candidates = append(n.candidates, finding)
	}
	if n.facts.podsNotFound > 0 {
		finding := kernelUnreadable(NoPodFound, "")
		if n.hasNoPodCgroups() {
			finding.Detail = NoPodCgroups
		}
		finding.Count = n.facts.podsNotFound
		finding.Quote = n.reading.NodeName
		n.raise(finding)
	}
}

// hasNoPodCgroups reports whether the runtime gives the cgroups of running containers, and none is under kubepods.
func (n *nodeCheck) hasNoPodCgroups() bool {
	givesAny := false
	for _, pod := range n.reading.Pods {
		for _, container := range pod.Containers() {
			if container.State != cri.Running || container.CgroupsPath == "" {
				continue
			}
			if strings.Contains(container.CgroupsPath, "kubepods") {
				return false
			}
			givesAny = true
		}
	}
	return givesAny
}

// raise is for a candidate that has to settle.
func (n *nodeCheck) raise(finding *Candidate) {
	finding.Settling = max(finding.Settling, AtRest)
	if n.facts.Kubelet.IsNewerThanTable() && finding.Reason == actuals.NodeCgroupMismatch && n.isKubelets(finding.Cgroup) {
		finding = finding.unverified(KubeletIsNewer)
	}
	n.facts.lowerIfHarmless(finding, nil)
	n.candidates = append(n.candidates, finding)
}

// qosGroup returns the cgroup of the Burstable or the BestEffort class, or nil.
func (n *nodeCheck) qosGroup(class corev1.PodQOSClass) *cgroup.Group {
	name := strings.ToLower(string(class))
	for _, group := range n.reading.Cgroups.QoS {
		if strings.HasSuffix(strings.TrimSuffix(group.Path, ".slice"), name) {
			return group
		}
	}
	return nil
}
