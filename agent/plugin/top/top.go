// Package top gives what each container has in the kernel, and how it fares with that.
package top

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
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
	// Enforced is from the kernel if FromKernel says so, and otherwise from container status.
	Enforced   actuals.Resources `json:"enforced,omitzero"`
	FromKernel bool              `json:"fromKernel"`
	// Template is nil if the pod has none that the user may read, or if that lacks the container.
	Template *actuals.Resources `json:"template,omitempty"`
	// Evidence is nil if the agent was not asked, or the container is not running.
	Evidence *report.Evidence `json:"evidence,omitempty"`
	Restarts int32            `json:"restarts"`
	// OOMKills counts those of earlier runs too, as far as they are known.
	OOMKills int64 `json:"oomKills"`
}

// Top is the containers of some pods, as `actuary top -o json` prints them.
type Top struct {
	// Containers is ordered worst first.
	Containers []Usage `json:"containers"`
}

// Memory returns what the container uses that the kernel cannot drop, and whether that is known.
func (u Usage) Memory() (actuals.Bytes, bool) {
	if u.Evidence == nil {
		return 0, false
	}
	return max(u.Evidence.MemoryUsage-u.Evidence.FileCache, 0), true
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

// ThrottledShare returns the part of its periods in which the container ran out of CPU, and whether it has had any.
func (u Usage) ThrottledShare() (float64, bool) {
	if u.Evidence == nil || u.Evidence.Periods == 0 {
		return 0, false
	}
	return float64(u.Evidence.ThrottledPeriods) / float64(u.Evidence.Periods), true
}

// Of reads the selected pods. Where it cannot ask an agent, it gives what the API has, and says why as askErr.
func Of(ctx context.Context, source *cluster.Selected) (top Top, askErr, err error) {
	gatherer := evidence.NewGatherer(source)
	pods, err := gatherer.Selected(ctx, source)
	if err != nil {
		return Top{}, nil, err
	}
	pods = slices.DeleteFunc(pods, func(known *verdict.Evidence) bool { return kubelet.IsFinished(known.Pod) })
	askErr = gatherer.AskNodes(ctx, pods)
	source.ForgetOwners()
	var all []Usage
	for _, known := range pods {
		pod := verdict.Of(*known)
		object := known.Pod
		usages := usagesFromAPI(pod, object)
		if pod.Report != nil {
			usages = usagesFromReport(pod)
		}
		// The template only adds a note.
		owners, _ := source.OwnersOf(ctx, object)
		if owner := owners.WithTemplate(); owner != nil {
			addTemplate(usages, owner.Template)
		}
		all = append(all, usages...)
	}
	return topOf(all), askErr, nil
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
	usage := Usage{Namespace: pod.Namespace, Pod: pod.Name, Container: container, Node: pod.Node, State: pod.State, Reason: pod.Reason, Restarts: restarts}
	if wasOOMKilled {
		usage.OOMKills = 1
	}
	return usage
}

func usagesFromAPI(pod verdict.PodResult, object *corev1.Pod) []Usage {
	var usages []Usage
	for _, container := range kubelet.Containers(object) {
		if container.RunsThroughout() || container.IsRunning() {
			usage := usageOf(pod, container.Name, container.Status.RestartCount, container.WasOOMKilled())
			usage.Spec = kubelet.ResourcesOf(&container.Spec)
			usage.Enforced = kubelet.ResourcesOf(container.Status.Resources)
			usages = append(usages, usage)
		}
	}
	return usages
}

func usagesFromReport(pod verdict.PodResult) []Usage {
	entry := pod.Report.Pods[0]
	var usages []Usage
	for _, container := range entry.Containers {
		if container.Kind != report.App && container.Kind != report.Sidecar && !container.Running {
			continue
		}
		usage := usageOf(pod, container.Name, container.Restarts, container.OOMKilled)
		usage.Spec = container.Spec
		usage.Enforced = container.Actual
		usage.FromKernel = true
		usage.OOMKills = max(usage.OOMKills, killsInHistory(pod.Report.History, container.Name))
		if container.Cgroup != nil && container.Cgroup.Evidence != nil {
			usage.Evidence = container.Cgroup.Evidence
			usage.OOMKills = max(usage.OOMKills, usage.Evidence.OOMKills)
		}
		// A container's own count starts anew with each run, and its pod's does not.
		if len(entry.Containers) == 1 && entry.Cgroup != nil && entry.Cgroup.Evidence != nil {
			usage.OOMKills = max(usage.OOMKills, entry.Cgroup.Evidence.OOMKills)
		}
		usages = append(usages, usage)
	}
	return usages
}

func killsInHistory(history []report.PodHistory, container string) (kills int64) {
	for _, past := range history {
		for _, change := range past.Changes {
			if change.Kind == report.OOMKilled && change.Container == container {
				kills++
			}
		}
	}
	return kills
}

func addTemplate(usages []Usage, template *corev1.PodTemplateSpec) {
	for _, container := range kubelet.Containers(&corev1.Pod{Spec: template.Spec}) {
		if i := slices.IndexFunc(usages, func(usage Usage) bool { return usage.Container == container.Name }); i >= 0 {
			usages[i].Template = new(kubelet.Defaulted(kubelet.ResourcesOf(&container.Spec)))
		}
	}
}

func topOf(usages []Usage) Top {
	// strain is how near a container is to either of its limits.
	strain := func(usage Usage) float64 {
		memory, _ := usage.MemoryShare()
		throttled, _ := usage.ThrottledShare()
		return max(memory, throttled)
	}
	slices.SortFunc(usages, func(a, b Usage) int {
		return cmp.Or(
			cmp.Compare(verdict.Verdict{State: a.State, Reason: a.Reason}.Rank(), verdict.Verdict{State: b.State, Reason: b.Reason}.Rank()),
			cmp.Compare(b.OOMKills, a.OOMKills),
			cmp.Compare(strain(b), strain(a)),
			cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Pod, b.Pod),
			cmp.Compare(a.Container, b.Container),
		)
	})
	return Top{Containers: append([]Usage{}, usages...)}
}
