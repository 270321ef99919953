package verify

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// This file fills in a pod's entry in the report.

// fillAPILayers starts the entry with all that does not come from the kernel.
func (p *Check) fillAPILayers() {
	p.entry = report.Pod{
		Namespace: p.pod.Namespace, Name: p.pod.Name, UID: p.pod.UID, Labels: p.pod.Labels, Owner: ownerOf(p.pod),
		Generation: p.pod.Generation, Phase: string(p.pod.Status.Phase),
	}
	p.entry.Spec = p.expected.spec.Pod
	p.entry.Allocated = p.expected.allocated.Pod
	p.entry.Status = kubelet.ResourcesOf(p.pod.Status.Resources)
	for _, c := range p.containers {
		c.entry = report.Container{
			Name: c.Name, Kind: c.Kind, ID: c.ID(), Running: c.runs() && !kubelet.IsFinished(p.pod),
			Restarts: c.Status.RestartCount, OOMKilled: c.WasOOMKilled(),
		}
		c.entry.Spec = kubelet.ResourcesOf(&c.Spec)
		c.entry.Allocated = c.allocation()
		c.entry.Status = kubelet.ResourcesOf(c.Status.Resources)
		if record := c.record(); record != nil {
			c.entry.Runtime = kubelet.FromRecord(*record)
		}
	}
}

// ownerOf names a Deployment in place of its ReplicaSet, whose name is the Deployment's and the template's hash.
func ownerOf(pod *corev1.Pod) report.Owner {
	const templateHashLabel = "pod-template-hash"
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return report.Owner{}
	}
	deployment, hasHash := strings.CutSuffix(owner.Name, "-"+pod.Labels[templateHashLabel])
	if owner.Kind == "ReplicaSet" && hasHash {
		return report.Owner{Kind: "Deployment", Name: deployment}
	}
	return report.Owner{Kind: owner.Kind, Name: owner.Name}
}

// verdict completes the result, and returns it.
func (p *Check) verdict() *PodResult {
	result := p.result
	result.Pod = p.entry
	result.Observed = p.layers
	result.Past = p.past
	result.Node = p.node
	result.Resize = p.resize
	result.Seen = p.node.Sees
	result.Seen.Runtime = p.layers.HasCurrentRecords()
	result.isStarting = p.cgroup == nil || slices.ContainsFunc(p.containers, (*containerCheck).isStarting)
	result.Containers = make([]report.Container, len(p.containers))
	result.Runs = make([]Run, len(p.containers))
	for i, c := range p.containers {
		result.Containers[i] = c.entry
		result.Runs[i] = c.run()
	}
	if p.node.RuntimeStandsIn {
		result.forgetMadeUpLayers()
	} else if p.pod != nil && !kubelet.IsFinished(p.pod) {
		result.Demand.count(p.pod.Status.QOSClass, p.entry.Allocated.Requests.Amounts())
	}
	slices.SortStableFunc(result.Candidates, func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(a.Container, b.Container), cmp.Compare(a.Field, b.Field))
	})
	return &result
}

func (c *containerCheck) run() Run {
	return Run{
		Container: c.Container, Runtime: c.runtime, Cgroup: c.cgroup, Group: c.group, IsDown: c.isDown(),
		StartedAtAllocation: c.startedAtAllocation(), RecordMayBeOld: c.recordMayBeFromCreation(),
		FirstLimits: c.firstLimits(), NestedLimits: c.nestedLimits(),
	}
}
