package verify

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// kubelet can choose a value by rules that Actuary does not know: a later release may have new ones, and a DRA claim can
// add CPU and memory. Such a value is not verified, and is no fault. A kernel that differs from what kubelet sent still is.

// unknownRules says why the pod's sizes may follow other rules than ours. It is empty if they do not.
func (p *Check) unknownRules() Detail {
	hasClaims := len(p.pod.Spec.ResourceClaims) > 0 || p.pod.Status.ExtendedResourceClaimStatus != nil
	switch {
	case p.node.Kubelet.IsNewerThanTable():
		return KubeletIsNewer
	case hasClaims && p.node.Kubelet.Has(kubelet.AddsClaimedResources):
		return MayBeClaimed
	default:
		return ""
	}
}

// mayBeKubeletsChoice reports whether kubelet itself can have chosen the value in a finding about this pod.
func (p *Check) mayBeKubeletsChoice(finding *Candidate) bool {
	if finding.Class() != actuals.Mismatch || finding.Field == "" {
		return false
	}
	i := slices.IndexFunc(p.containers, func(c *containerCheck) bool { return c.Name == finding.Container })
	if i < 0 {
		// kubelet writes the pod's cgroup itself, and keeps no record of it.
		return true
	}
	c := p.containers[i]
	switch {
	case c.record() == nil, strings.HasPrefix(string(finding.Field), corev1.ResourceHugePagesPrefix):
		// Nothing shows what kubelet sent.
		return true
	case finding.Reason == actuals.RuntimeMismatch:
		// The OCI spec has what an NRI plugin or a hook has made of the record.
		applied := finding.ValueIn(c.runtime.Spec)
		return applied == report.Value{} || applied == finding.ValueIn(c.record())
	case finding.Reason == actuals.StatusMismatch:
		return finding.Disagrees == report.InStatus || c.kernelFollowsRecord(finding.Field)
	default:
		return false
	}
}

// kernelFollowsRecord is for a record that differs from the allocation. Both can lead to one value in the kernel.
func (c *containerCheck) kernelFollowsRecord(field report.Field) bool {
	switch field {
	case report.CPURequest:
		weight, _ := c.group.CPUWeight.Get()
		return requestOf(weight, bothRules(), c.recordedRequests()...).isKnown()
	case report.CPULimit:
		return cpuLimit.in(c.pod.node, *c.group, c.period()).ResultsFrom(*c.record())
	default:
		return memoryLimit.in(c.pod.node, *c.group, 0).ResultsFrom(*c.record())
	}
}

// unverified returns what to report in place of a mismatch that may be kubelet's choice.
func (c *Candidate) unverified(why Detail) *Candidate {
	finding := unverifiable(c.Field, why).about(c.Field, c.Values.Expected, c.Values.Actual)
	finding.Container = c.Container
	finding.Cgroup = c.Cgroup
	finding.Settling = c.Settling
	return finding
}

// isKubelets reports whether kubelet writes a cgroup above the pods. It does not write those above kubepods.
func (n *nodeCheck) isKubelets(path string) bool {
	return len(n.facts.above) > 0 && strings.HasPrefix(path, n.facts.above[0].Path)
}

// ValueIn returns what a runtime's record has for the finding's field, as the kernel would hold it. It is zero for no record.
func (c *Candidate) ValueIn(record *cri.Resources) report.Value {
	if record == nil {
		return report.Value{}
	}
	resources := kubelet.FromRecord(*record)
	switch c.Field {
	case report.CPURequest:
		return ofCPU(resources.Requests.CPU)
	case report.CPULimit:
		return ofCPU(resources.Limits.CPU)
	case report.MemoryLimit:
		return ofMemory(resources.Limits.Memory)
	case report.CPUSet:
		return report.Value{CPUs: record.CPUs}
	default:
		asked, _ := cgroup.ParseBytes(record.Unified[c.File])
		return ofMemory(kubelet.MemoryLimit{Max: asked}.Value())
	}
}
