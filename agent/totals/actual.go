package totals

import (
	"cmp"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cri"
)

// fillActuals sets what the pod and its containers really get.
func fillActuals(pod *verify.PodResult, findings, suspects []*verify.Candidate) {
	if !pod.Seen.Kernel {
		pod.Actual.Requests = pod.Allocated.Requests
		for i := range pod.Containers {
			pod.Containers[i].Actual.Requests = pod.Containers[i].Allocated.Requests
		}
		return
	}
	pod.Actual = believed("", pod.Layers, findings, suspects)
	pod.Actual.Limits = pod.Actual.Limits.Lower(pod.Ceiling)
	var ceiling actuals.Values
	if pod.Cgroup != nil {
		ceiling = pod.Actual.Limits
	}
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.Actual = believed(c.Name, c.Layers, findings, suspects)
		c.Actual.Limits = c.Actual.Limits.Lower(pod.Runs[i].NestedLimits).Lower(ceiling)
		// The allocation does not stand for a container that is known to have no cgroup of its own in the pod's.
		for _, finding := range findings {
			switch {
			case finding.Container != c.Name:
			case finding.Detail == verify.Sandboxed:
				c.Actual.Limits = ceiling
			case finding.Reason == actuals.OutsidePodCgroup, finding.Detail == verify.ContainerNotFound:
				c.Actual = actuals.Resources{}
			}
		}
	}
}

// believed returns what the cgroup of a container, or of the pod, holds. A difference that may be only a race does
// not show in the figures: the allocation stands for that one field.
func believed(container string, layers report.Layers, findings, suspects []*verify.Candidate) actuals.Resources {
	allocated := layers.Allocated
	held := actuals.Resources{Requests: allocated.Requests, Limits: layers.Kernel.Limits.Or(allocated.Limits)}
	held.Requests.CPU = cmp.Or(layers.Kernel.Requests.CPU, allocated.Requests.CPU)
	for _, suspect := range suspects {
		switch {
		case suspect.Container != container || !suspect.IsWrongValue():
			// It has no bearing on this cgroup's values.
		case suspect.Field == report.CPURequest:
			held.Requests.CPU = allocated.Requests.CPU
		case suspect.Field == report.CPULimit:
			held.Limits.CPU = allocated.Limits.CPU
		case suspect.Field == report.MemoryLimit:
			held.Limits.Memory = allocated.Limits.Memory
		}
	}
	// A finding can show a limit that the cgroup does not: that of a container that is down, or a wrong memory.high.
	for _, finding := range findings {
		isLimit := finding.Field == report.CPULimit || finding.Field == report.MemoryLimit || finding.Field == report.MemoryHigh
		if finding.Container == container && isLimit && finding.IsWrongValue() && finding.IsShortfall() {
			held.Limits = held.Limits.Lower(actuals.Values{CPU: finding.Values.Actual.CPU, Memory: finding.Values.Actual.Memory})
		}
	}
	return held
}

// countOrphan counts its processes at once, as they take room whether or not the finding has settled.
func countOrphan(pod *verify.PodResult) {
	if !pod.Observed.HasProcesses() {
		return
	}
	// Its memory request went with the Pod, so it counts for the most that it can take, or else for what it had.
	memory, isLimited := pod.Kernel.Limits.Memory.Get()
	if !isLimited {
		memory = pod.Past.Orphaned.Memory
	}
	cpu, _ := cmp.Or(recordedRequest(pod.Observed), pod.Kernel.Requests.CPU).Get()
	pod.Actual.Requests = actuals.Values{CPU: actuals.Of(cpu), Memory: actuals.Of(memory)}
	pod.Actual.Limits = pod.Kernel.Limits.Lower(pod.Ceiling)
	held := actuals.Amounts{CPU: cpu, Memory: memory}
	pod.Totals = actuals.Totals{Actual: held, Corrected: held, Replacement: held}
}

// recordedRequest sums the CPU requests of the pod's running containers. It is absent if the runtime has none of them.
func recordedRequest(pod *observation.PodLayers) actuals.Value[actuals.Millicores] {
	var sum actuals.Value[actuals.Millicores]
	for _, container := range pod.Containers() {
		if container.State != cri.Running || container.Record == nil {
			continue
		}
		total, _ := sum.Get()
		if container.Record.Shares > kubelet.MinShares {
			total += kubelet.Request(container.Record.Shares)
		}
		sum = actuals.Of(total)
	}
	return sum
}
