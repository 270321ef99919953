package verify

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// This file fills in a pod's entry in the report.

// fillAPILayers starts the entry with all that does not come from the kernel.
func (p *podCheck) fillAPILayers() {
	p.entry = report.Pod{
		Namespace: p.pod.Namespace, Name: p.pod.Name, UID: p.pod.UID, Labels: p.pod.Labels, Owner: ownerOf(p.pod), Phase: string(p.pod.Status.Phase),
	}
	p.entry.Spec = p.expected.spec.Pod
	p.entry.Allocated = p.expected.allocated.Pod
	p.entry.Status = kubelet.ResourcesOf(p.pod.Status.Resources)
	p.entry.Actual.Requests = p.entry.Allocated.Requests
	for _, c := range p.containers {
		c.entry = report.Container{
			Name: c.Name, Kind: c.Kind, ID: c.ID(), Running: c.runs() && !kubelet.IsFinished(p.pod),
			Restarts: c.Status.RestartCount, OOMKilled: c.WasOOMKilled(),
		}
		c.entry.Spec = kubelet.ResourcesOf(&c.Spec)
		c.entry.Allocated = c.allocation()
		c.entry.Status = kubelet.ResourcesOf(c.Status.Resources)
		c.entry.Actual.Requests = c.entry.Allocated.Requests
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

// fillActuals sets what the pod and its containers really get.
func (p *podCheck) fillActuals() {
	var ceiling actuals.Values
	if p.cgroup != nil {
		p.entry.Cgroup = describe(p.cgroup.Group)
		p.entry.Kernel.Limits = limitsIn(p.cgroup.Group)
		ceiling = p.node.ceiling(p.cgroup)
	}
	p.entry.Actual = p.believed("", p.entry.Layers)
	p.entry.Actual.Limits = lowerLimits(p.entry.Actual.Limits, ceiling)
	if p.cgroup != nil {
		ceiling = p.entry.Actual.Limits
	}
	for _, c := range p.containers {
		c.entry.Actual = p.believed(c.Name, c.entry.Layers)
		c.entry.Actual.Limits = lowerLimits(lowerLimits(c.entry.Actual.Limits, c.nestedLimits()), ceiling)
	}
}

// believed returns what the cgroup of a container, or of the pod, holds. A difference that may be only a race does
// not show in the figures: the allocation stands for that one field.
func (p *podCheck) believed(container string, layers report.Layers) actuals.Resources {
	allocated := layers.Allocated
	held := actuals.Resources{Requests: allocated.Requests, Limits: valuesOr(layers.Kernel.Limits, allocated.Limits)}
	held.Requests.CPU = cmp.Or(layers.Kernel.Requests.CPU, allocated.Requests.CPU)
	for _, suspect := range wrongValuesOf(container, p.suspects) {
		switch suspect.Field {
		case report.CPURequest:
			held.Requests.CPU = allocated.Requests.CPU
		case report.CPULimit:
			held.Limits.CPU = allocated.Limits.CPU
		case report.MemoryLimit:
			held.Limits.Memory = allocated.Limits.Memory
		}
	}
	// A finding can show a limit that the cgroup does not: that of a container that is down, or a wrong memory.high.
	for _, finding := range wrongValuesOf(container, p.findings) {
		isLimit := finding.Field == report.CPULimit || finding.Field == report.MemoryLimit || finding.Field == report.MemoryHigh
		if isLimit && finding.isShortfall() {
			held.Limits = lowerLimits(held.Limits, actuals.Values{CPU: finding.Actual.CPU, Memory: finding.Actual.Memory})
		}
	}
	return held
}

func wrongValuesOf(container string, findings []*Finding) []*Finding {
	var wrong []*Finding
	for _, finding := range findings {
		if finding.Container == container && finding.IsWrongValue() {
			wrong = append(wrong, finding)
		}
	}
	return wrong
}

func valuesOr(values, fallback actuals.Values) actuals.Values {
	return actuals.Values{CPU: cmp.Or(values.CPU, fallback.CPU), Memory: cmp.Or(values.Memory, fallback.Memory)}
}

// result completes the entry, and returns the verdict.
func (p *podCheck) result() *Pod {
	p.entry.Containers = make([]report.Container, len(p.containers))
	for i, c := range p.containers {
		p.entry.Containers[i] = c.entry
	}
	if p.node.RuntimeStandsIn {
		p.forgetMadeUpLayers()
	}
	p.sums.Totals = p.entry.Totals
	p.sums.Coverage.Add(&p.entry)
	sortFindings(p.findings)

	seen := p.node.Sees
	seen.Runtime = p.layers.HasCurrentRecords()
	isStarting := p.cgroup == nil || slices.ContainsFunc(p.containers, (*containerCheck).isStarting)
	return &Pod{
		Pod: p.entry, Observed: p.layers, JudgedAt: p.now, JudgeAgainIn: p.judgeAgainIn, Seen: seen,
		Findings: p.findings, Suspects: p.suspects,
		unseen: p.unseen, notChecked: p.notChecked, isSettled: p.resize.IsSettled() && !isStarting, runtime: p.node.runtime, sums: p.sums,
	}
}
