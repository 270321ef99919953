package cpu

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Step is a code for what to do about a container that is held up.
type Step string

// The steps. docs/commands.md describes each.
const (
	RaiseLimit    Step = "RaiseCPULimit"
	RaisePodLimit Step = "RaisePodCPULimit"
	RaiseRequest  Step = "RaiseCPURequest"
	// MendValue is for a container whose kernel has less than its spec. A larger spec would only hide that.
	MendValue Step = "MendCPUValue"
)

// Container is all that can be said of one container's CPU.
type Container struct {
	Name string `json:"name"`
	// Use is nil without two readings, and Share without the whole node's weights.
	Use   *Use   `json:"use,omitempty"`
	Share *Share `json:"share,omitempty"`
	// LosesTo is set for a starved container.
	LosesTo *Rival `json:"losesTo,omitempty"`
	Next    []Step `json:"next,omitempty"`
}

// Rival is the cgroup that used most of the CPU for which a container waited. It is that of another container in the same
// pod, or of another pod. The zero Rival is something outside the pods' cgroups, such as the node's own services.
type Rival struct {
	Cgroup    string             `json:"cgroup,omitempty"`
	Namespace string             `json:"namespace,omitempty"`
	Pod       string             `json:"pod,omitempty"`
	Container string             `json:"container,omitempty"`
	Used      actuals.Millicores `json:"used,omitzero"`
}

// Explain returns each container of a pod of which anything can be said. node must have all the node's pods.
func Explain(node *report.Report, pod *report.Pod) []Container {
	all := weightsOf(node)
	var containers []Container
	for i := range pod.Containers {
		entry := &pod.Containers[i]
		container := Container{Name: entry.Name, Use: UseOf(pod, entry), Share: shareOf(node, all, entry)}
		if use := container.Use; use != nil {
			container.Next = stepsFor(use, func(field report.Field) bool { return hasShortfall(node, pod, entry.Name, field) })
			if use.Verdict.IsStarved() {
				container.LosesTo = rivalOf(node, pod, entry.Name, use)
			}
		}
		if container.Use != nil || container.Share != nil {
			containers = append(containers, container)
		}
	}
	return containers
}

func stepsFor(use *Use, isShort func(report.Field) bool) []Step {
	var steps []Step
	switch {
	case !use.Verdict.IsThrottled():
	case isShort(report.CPULimit):
		steps = append(steps, MendValue)
	case use.ByPod:
		steps = append(steps, RaisePodLimit)
	default:
		steps = append(steps, RaiseLimit)
	}
	switch {
	case !use.Verdict.IsStarved():
	// A quota above the pod's cgroup shows only as waiting.
	case isShort(report.CPURequest) || isShort(report.CPULimit):
		steps = append(steps, MendValue)
	default:
		steps = append(steps, RaiseRequest)
	}
	return slices.Compact(steps)
}

// hasShortfall reports whether an alarm says that a container, or a cgroup above it, has less than it should.
func hasShortfall(node *report.Report, pod *report.Pod, container string, field report.Field) bool {
	return slices.ContainsFunc(node.Findings, func(finding report.Finding) bool {
		holdsIt := finding.UID == "" || (finding.UID == pod.UID && (finding.Container == "" || finding.Container == container))
		return holdsIt && finding.Field == field && finding.IsAlarm() && finding.IsWrongValue() && finding.IsShortfall()
	})
}

// rivalOf returns nil if the other cgroups were not measured.
func rivalOf(node *report.Report, starved *report.Pod, name string, own *Use) *Rival {
	var busiest Rival
	var byAllPods actuals.Millicores
	consider := func(group *report.Cgroup, pod *report.Pod, container string) {
		if use := between(group); use != nil && use.Used > busiest.Used {
			busiest = Rival{Cgroup: group.Path, Namespace: pod.Namespace, Pod: pod.Name, Container: container, Used: use.Used}
		}
	}
	isAnyUnmeasured := false
	for i := range node.Pods {
		pod := &node.Pods[i]
		if use := between(pod.Cgroup); use != nil {
			byAllPods += use.Used
		} else if competes(pod) {
			isAnyUnmeasured = true
		}
		if pod.UID != starved.UID {
			consider(pod.Cgroup, pod, "")
		}
	}
	for _, sibling := range starved.Containers {
		if sibling.Name != name {
			consider(sibling.Cgroup, starved, sibling.Name)
		}
	}
	// While it was starved, all the CPUs were full. What the other containers have not used of that, something else has.
	switch lost := own.starved() * float64(node.NodeInfo.Allocatable.CPU); {
	case float64(byAllPods-own.Used) >= lost/2 && busiest.Used > 0:
		return &busiest
	case isAnyUnmeasured || len(node.NodeCgroups) == 0 || node.NodeInfo.Allocatable.CPU == 0:
		return nil
	default:
		return &Rival{}
	}
}
