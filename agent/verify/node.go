package verify

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/verify/reason"
	"github.com/kube-actuary/actuary/cgroup"
)

// NodeVerdict is what was found about the node itself.
type NodeVerdict struct {
	// Findings is ordered by field. Suspects has those that may be only a race between layers.
	Findings, Suspects []*Finding
	Sums               Sums
	// Shares is set by the caller, from the last call of JudgeShares.
	Shares Shares
	sees   Seen
}

// CouldSee reports whether this verdict would have an earlier finding, if that still held. If not, it has not ended.
func (v *NodeVerdict) CouldSee(earlier *Finding) bool {
	return earlier.Class() == reason.Unchecked || (v.sees.API && v.sees.Node && v.sees.Kernel)
}

// nodeCheck is the state of the node's check.
type nodeCheck struct {
	findingList
	reading *observation.Reading
	facts   *Facts
	sums    Sums
}

// JudgeNode reports the layers that could not be read, and checks the limits above the pods.
func JudgeNode(reading *observation.Reading, facts *Facts, sums Sums, past Past) *NodeVerdict {
	n := &nodeCheck{findingList: findingList{past: past, now: reading.At}, reading: reading, facts: facts, sums: sums}
	n.checkLayers()
	if facts.Sees.API && facts.Sees.Kernel {
		n.checkCgroupsAbovePods()
	}
	for _, finding := range n.findings {
		finding.Diagnosis = undetermined(finding)
	}
	sortFindings(n.findings)
	return &NodeVerdict{Findings: n.findings, Suspects: n.suspects, Sums: sums, sees: facts.Sees}
}

func (n *nodeCheck) checkLayers() {
	for _, gap := range []struct {
		layer    actuals.Layer
		severity actuals.Severity
		effect   string
	}{
		{actuals.LayerKernel, actuals.Warning, "cannot read the cgroups"},
		{actuals.LayerAPI, actuals.Warning, "cannot read the node's pods"},
		{actuals.LayerNode, actuals.Info, "cannot read the Node, so limits above the pods and swap are not checked"},
		{actuals.LayerRuntime, actuals.Info, "cannot read the runtime, so its records are not compared"},
	} {
		if err := n.reading.Errors[gap.layer]; err != nil {
			n.add(&Finding{Reason: actuals.Unverifiable, Severity: gap.severity, Unreadable: gap.layer, Summary: gap.effect + ": " + err.Error()})
		}
	}
	if n.facts.podsNotFound > 0 {
		n.addIfConfirmed(kernelUnreadable(fmt.Sprintf("found the cgroup of none of the %d running pods: check that this machine is node %q, "+
			"and that the cgroups are the host's", n.facts.podsNotFound, n.reading.NodeName)))
	}
}

func (n *nodeCheck) checkCgroupsAbovePods() {
	if i := slices.IndexFunc(n.facts.above, func(group cgroup.Group) bool { return group.Err != nil }); i >= 0 {
		n.addIfConfirmed(unreadableGroup(n.facts.above[i]))
	}
	n.checkQuota()
	n.checkMemoryLimit()
	n.checkMemoryHigh()
	n.checkSwap()
	n.checkCPUs()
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

// requireAtLeast raises a finding if a cgroup above the pods has less in a file than was promised.
func (n *nodeCheck) requireAtLeast(group cgroup.Group, file memoryFile, amount actuals.Bytes, promise string) {
	if finding := n.shortfall(group, file, amount, promise); finding != nil {
		n.addIfConfirmed(finding)
	}
}

// shortfall returns nil if the cgroup has enough.
func (n *nodeCheck) shortfall(group cgroup.Group, file memoryFile, amount actuals.Bytes, promise string) *Finding {
	promised := actuals.Of(amount)
	held := file.value(group)
	if !held.Less(promised) || file.holds(n.facts, group, promised) {
		return nil
	}
	finding := mismatch(actuals.NodeCgroupMismatch, file.field, ofMemory(promised), ofMemory(held))
	finding.Cgroup = group.Path
	finding.Summary = fmt.Sprintf("cgroup %s has a %s of %s, but %s %s", group.Path, file.name, held, promise, promised)
	return finding
}
