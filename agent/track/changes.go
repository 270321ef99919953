package track

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/settle"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/agent/verify/reason"
)

// Changes is what has happened between two reports. It is worked out here once, for every consumer.
type Changes struct {
	// Started and Ended have the findings that did so, without expected differences such as rounding. One that is out
	// of sight has not ended. One that goes from info to an alarm ends, and starts anew.
	Started, Ended []*verify.Finding
	// Timeline has the same, with each new value of a layer, restart, OOM kill and deletion, oldest first.
	Timeline []report.Change
	// Judged has the pods that have a new verdict, and Gone those that have left the node.
	Judged []*verify.Pod
	Gone   []types.UID
	// IsFirst says that there was no report before. What has started may then have been there all along.
	IsFirst bool
}

func (p pass) record(changes ...report.Change) {
	p.changes.Timeline = append(p.changes.Timeline, changes...)
	for _, change := range changes {
		p.options.History.Add(change)
	}
}

// recordFinding records the start or the end of a finding. A start that an earlier agent has recorded is not doubled.
func (p pass) recordFinding(kind report.ChangeKind, finding *verify.Finding) {
	change := findingChange(kind, finding, p.now)
	p.changes.Timeline = append(p.changes.Timeline, change)
	if !isWorthKeeping(finding) {
		return
	}
	hasStarted := kind == report.FindingStarted && slices.ContainsFunc(openIn(p.options.History.Of(change.UID)), isLike(finding))
	if !hasStarted {
		p.options.History.Add(change)
	}
}

// isWorthKeeping leaves out of the history the info that every resize and deletion brings, and that of what is not checked.
func isWorthKeeping(finding *verify.Finding) bool {
	isWaitingResize := finding.Class() == reason.Resize && finding.Reason != actuals.ResizeInProgress
	return finding.IsAlarm() || finding.Class() == reason.Mismatch || isWaitingResize
}

// notePresence records the deletion of a pod that the API had at the last look. object is nil if it does not have it now.
func (p pass) notePresence(pod *trackedPod, object *corev1.Pod) {
	last := pod.inAPI
	pod.inAPI = observation.PodRef{}
	switch {
	case object != nil:
		pod.inAPI = pod.layers.Ref()
	case last.UID != "":
		p.record(report.Change{At: p.now, Kind: report.PodDeleted, Namespace: last.Namespace, Pod: last.Name, UID: last.UID})
	}
}

// recordValues records what has changed between two verdicts on a pod, and who changed the kernel.
func (p pass) recordValues(before, after *verify.Pod) {
	for _, change := range valueChanges(before, after) {
		if change.Stage == report.InKernel && change.Field == report.CPURequest && haveSameWeight(before, after, change.Container) {
			// One weight stands for a range of requests, and the other layers decide which of them is shown.
			continue
		}
		if change.Stage == report.InKernel {
			change.NoResize = isWrongIn(after, change) && haveSameAllocation(before, after) && !awaitsAllocation(after)
			change.Writer = p.writerOf(change, before, after)
		}
		p.record(change)
	}
}

// cgroupOf returns the cgroup of a container, or with "" that of the pod. It is nil if there is none.
func cgroupOf(pod *verify.Pod, name string) *report.Cgroup {
	if container := pod.Container(name); container != nil {
		return container.Cgroup
	}
	return pod.Cgroup
}

func haveSameWeight(before, after *verify.Pod, container string) bool {
	then := cgroupOf(before, container)
	now := cgroupOf(after, container)
	return then != nil && now != nil && then.CPUWeight == now.CPUWeight
}

// isWrongIn reports whether a verdict has a changed value as wrong, or as suspect.
func isWrongIn(pod *verify.Pod, change report.Change) bool {
	return slices.ContainsFunc(slices.Concat(pod.Findings, pod.Suspects), func(finding *verify.Finding) bool {
		return finding.IsWrongValue() && finding.Container == change.Container && finding.Field == change.Field
	})
}

// awaitsAllocation reports whether a pod's spec asks for a size that kubelet's status does not yet show as allocated.
// The kernel may be ahead of that status.
func awaitsAllocation(pod *verify.Pod) bool {
	return pod.Spec != pod.Allocated || slices.ContainsFunc(pod.Findings, func(finding *verify.Finding) bool { return finding.Reason == actuals.ResizeInProgress })
}

func (p pass) recordOutcome(outcome settle.Outcome) {
	for _, finding := range outcome.Ended {
		p.recordFinding(report.FindingEnded, finding)
	}
	for _, finding := range outcome.Started {
		p.recordFinding(report.FindingStarted, finding)
	}
	p.changes.Ended = append(p.changes.Ended, outcome.Ended...)
	p.changes.Started = append(p.changes.Started, outcome.Started...)
}

func findingChange(kind report.ChangeKind, finding *verify.Finding, now time.Time) report.Change {
	return report.Change{
		At: now, Kind: kind, Namespace: finding.Pod.Namespace, Pod: finding.Pod.Name, UID: finding.Pod.UID,
		Container: finding.Container, Field: finding.Field, From: finding.Expected, To: finding.Actual,
		Reason: finding.Reason, Severity: finding.Severity, Since: finding.Since,
	}
}

// valueChanges returns each restart between two verdicts on a pod, and each value that has changed at a layer.
func valueChanges(before, after *verify.Pod) []report.Change {
	about := report.Change{At: after.JudgedAt, Kind: report.ValueChanged, Namespace: after.Namespace, Pod: after.Name, UID: after.UID}
	// A pod's status is a read-back so lossy that it would only mislead.
	podStages := []report.Stage{report.InSpec, report.InAllocation, report.InKernel}
	if !slices.ContainsFunc(before.Containers, func(container report.Container) bool { return container.ID != "" }) {
		// A new cgroup has the kernel's defaults until kubelet has set it up, which it does before the first container.
		podStages = []report.Stage{report.InSpec, report.InAllocation}
	}
	changes := diff(about, valuesOf(before.Layers, before.Settings, podStages), valuesOf(after.Layers, after.Settings, podStages))

	for i := range after.Containers {
		now := &after.Containers[i]
		then := before.Container(now.Name)
		if then == nil {
			continue
		}
		if then.ID == now.ID && then.Layers == now.Layers && slices.Equal(then.Settings, now.Settings) {
			continue
		}
		about.Container = now.Name
		stages := []report.Stage{report.InSpec, report.InAllocation, report.InRuntime, report.InKernel, report.InStatus}
		hasRestarted := then.ID != "" && now.ID != "" && then.ID != now.ID
		if hasRestarted {
			// The new run has a record and a cgroup of its own, so nothing has changed in those.
			stages = []report.Stage{report.InSpec, report.InAllocation}
		}
		changes = append(changes, diff(about, valuesOf(then.Layers, then.Settings, stages), valuesOf(now.Layers, now.Settings, stages))...)
		if hasRestarted {
			restart := about
			restart.Kind = report.Restarted
			changes = append(changes, restart)
		}
	}
	return changes
}

// stageValue is what one layer has for one field.
type stageValue struct {
	stage report.Stage
	field report.Field
	value report.Value
}

// valuesOf leaves out what is absent.
func valuesOf(layers report.Layers, settings []report.Setting, stages []report.Stage) []stageValue {
	const requestsAndLimits = 4
	values := make([]stageValue, 0, len(stages)*requestsAndLimits)
	for _, stage := range stages {
		add := func(field report.Field, value report.Value) {
			if value != (report.Value{}) {
				values = append(values, stageValue{stage, field, value})
			}
		}
		resources := layers.At(stage)
		add(report.CPURequest, report.Value{CPU: resources.Requests.CPU})
		add(report.CPULimit, report.Value{CPU: resources.Limits.CPU})
		add(report.MemoryRequest, report.Value{Memory: resources.Requests.Memory})
		add(report.MemoryLimit, report.Value{Memory: resources.Limits.Memory})
		for _, setting := range settings {
			add(setting.Field, setting.At(stage))
		}
	}
	return values
}

// diff leaves out a value that only one side has: a layer that was not read has not changed.
func diff(about report.Change, before, after []stageValue) []report.Change {
	var changes []report.Change
	for _, now := range after {
		i := slices.IndexFunc(before, func(then stageValue) bool { return then.stage == now.stage && then.field == now.field })
		if i >= 0 && before[i].value != now.value {
			change := about
			change.Stage = now.stage
			change.Field = now.field
			change.From = before[i].value
			change.To = now.value
			changes = append(changes, change)
		}
	}
	return changes
}
