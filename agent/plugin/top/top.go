// Package top gives what each container has in the kernel, and how it fares with that.
package top

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/cpu"
	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// Usage is what a container has, and how it fares with that.
type Usage struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Node      string `json:"node,omitempty"`
	// State and Reason are the pod's.
	State  actuals.State     `json:"state"`
	Reason actuals.Reason    `json:"reason,omitempty"`
	Spec   actuals.Resources `json:"spec,omitzero"`
	// Source is where the state is from.
	Source verdict.Source `json:"source"`
	// Enforced is from the kernel if FromKernel says so. Otherwise it is container status, less what is known to differ.
	Enforced   actuals.Resources `json:"enforced,omitzero"`
	FromKernel bool              `json:"fromKernel"`
	// Template is nil if the pod has none that the user may read, or if that lacks the container.
	Template *actuals.Resources `json:"template,omitempty"`
	// Evidence is nil if the node was not asked, or the container is not running. CPU takes two readings besides.
	Evidence *report.Evidence `json:"evidence,omitempty"`
	CPU      *cpu.Use         `json:"cpu,omitempty"`
	// Metrics is the usage that the metrics API has, where the node gave none. Its memory is the working set.
	Metrics  *actuals.Amounts `json:"metrics,omitempty"`
	Restarts int32            `json:"restarts"`
	// OOMKills counts kills and not processes, with those of earlier runs too, as far as they are known.
	OOMKills int64 `json:"oomKills"`
}

// Top is the containers of some pods, as `actuary top -o json` prints them.
type Top struct {
	// Containers is ordered worst first.
	Containers []Usage `json:"containers"`
}

// Memory returns what the container uses that the kernel cannot drop, and whether that is known.
func (u Usage) Memory() (actuals.Bytes, bool) {
	switch {
	case u.Evidence != nil:
		return max(u.Evidence.MemoryUsage-u.Evidence.FileCache, 0), true
	case u.Metrics != nil:
		return u.Metrics.Memory, true
	default:
		return 0, false
	}
}

// MemoryShare returns the part of its limit that Memory is, and whether it has a limit and a known usage.
func (u Usage) MemoryShare() (float64, bool) {
	used, isKnown := u.Memory()
	limit, _ := u.Enforced.Limits.Memory.Get()
	if !isKnown || limit <= 0 {
		return 0, false
	}
	return float64(used) / float64(limit), true
}

// CPUInUse returns what the container has used of late, and whether that is known.
func (u Usage) CPUInUse() (actuals.Millicores, bool) {
	switch {
	case u.CPU != nil:
		return u.CPU.Used, true
	case u.Metrics != nil:
		return u.Metrics.CPU, true
	default:
		return 0, false
	}
}

// strain is how near the container is to its memory limit, or how much it is held back from the CPU.
func (u Usage) strain() float64 {
	memory, _ := u.MemoryShare()
	if u.CPU == nil {
		return memory
	}
	return max(memory, u.CPU.Throttled, ptr.Deref(u.CPU.Waiting, 0))
}

// OfReport returns the containers of the pods of one node's report that a filter picks.
func OfReport(node *report.Report, filter query.Filter) Top {
	var all []Usage
	for _, pod := range query.FromReport(node, filter).Pods {
		if phase := corev1.PodPhase(pod.Report.Pods[0].Phase); phase != corev1.PodSucceeded && phase != corev1.PodFailed {
			all = append(all, usagesFromReport(pod)...)
		}
	}
	return topOf(all)
}

func usageOf(pod verdict.PodResult, container string, restarts int32, wasOOMKilled bool) Usage {
	usage := Usage{Namespace: pod.Namespace, Pod: pod.Name, Container: container, Node: pod.Node, State: pod.State, Reason: pod.Reason, Source: pod.Source, Restarts: restarts}
	if wasOOMKilled {
		usage.OOMKills = 1
	}
	return usage
}

func usagesOf(known *verdict.Evidence) []Usage {
	pod := verdict.Of(*known)
	if pod.Report != nil {
		return usagesFromReport(pod)
	}
	differences, isWhole := known.Differences()
	var usages []Usage
	for _, container := range kubelet.Containers(known.Pod) {
		if container.RunsThroughout() || container.IsRunning() {
			usage := usageOf(pod, container.Name, container.Status.RestartCount, container.WasOOMKilled())
			usage.Spec = kubelet.ResourcesOf(&container.Spec)
			// Status repeats the spec, whatever the kernel has.
			if isWhole && pod.Reason != actuals.OutsidePodCgroup {
				usage.Enforced = withDifferences(kubelet.ResourcesOf(container.Status.Resources), container.Name, differences)
			}
			usages = append(usages, usage)
		}
	}
	return usages
}

// withDifferences returns a container's size with the values that its pod's condition lists in their place.
func withDifferences(size actuals.Resources, container string, differences []actuals.Difference) actuals.Resources {
	var own actuals.Resources
	var ceiling actuals.Values
	for _, difference := range differences {
		isOwn := difference.Container == container
		if !isOwn && difference.Container != "" {
			continue
		}
		// A value that does not parse stays absent.
		var actual actuals.Values
		_ = actual.CPU.UnmarshalText([]byte(difference.Actual))
		_ = actual.Memory.UnmarshalText([]byte(difference.Actual))
		switch field := report.Field(difference.Field); {
		case field == report.CPURequest && isOwn:
			own.Requests.CPU = actual.CPU
		case field == report.CPULimit && isOwn:
			own.Limits.CPU = actual.CPU
		case field == report.MemoryLimit && isOwn:
			own.Limits.Memory = actual.Memory
		case field == report.CPULimit:
			ceiling.CPU = actual.CPU
		case field == report.MemoryLimit, field == report.MemoryHigh:
			ceiling.Memory = cmp.Or(ceiling.Memory, actual.Memory).Lower(actual.Memory)
		}
	}
	return actuals.Resources{Requests: own.Requests.Or(size.Requests), Limits: own.Limits.Or(size.Limits).Or(ceiling).Lower(ceiling)}
}

func usagesFromReport(pod verdict.PodResult) []Usage {
	entry := &pod.Report.Pods[0]
	var usages []Usage
	for _, container := range entry.Containers {
		if container.Kind != report.App && container.Kind != report.Sidecar && !container.Running {
			continue
		}
		usage := usageOf(pod, container.Name, container.Restarts, container.OOMKilled)
		usage.Spec = container.Spec
		usage.Enforced = entry.Effective(container.Layers, pod.Report.Findings)
		usage.CPU = cpu.UseOf(entry, &container)
		usage.FromKernel = true
		usage.OOMKills = max(usage.OOMKills, container.OOMKills)
		if container.Cgroup != nil {
			usage.Evidence = container.Cgroup.Evidence
		}
		usages = append(usages, usage)
	}
	return usages
}

func addTemplate(usages []Usage, template cluster.TemplateSizes) {
	for i := range usages {
		if size, isInTemplate := template[usages[i].Container]; isInTemplate {
			usages[i].Template = &size
		}
	}
}

func topOf(usages []Usage) Top {
	slices.SortFunc(usages, func(a, b Usage) int {
		return cmp.Or(
			cmp.Compare(verdict.Verdict{State: a.State, Reason: a.Reason}.Rank(), verdict.Verdict{State: b.State, Reason: b.Reason}.Rank()),
			cmp.Compare(b.OOMKills, a.OOMKills),
			cmp.Compare(b.strain(), a.strain()),
			cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Pod, b.Pod),
			cmp.Compare(a.Container, b.Container),
		)
	})
	if usages == nil {
		usages = []Usage{}
	}
	return Top{Containers: usages}
}
