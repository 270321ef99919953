package track

import (
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// This file works out which values have changed between two verdicts on a pod.

// longestLag is how late the API is taken to deliver a resize.
const longestLag = time.Minute

// recordValues records them, and who changed the kernel.
func (p pass) recordValues(pod *trackedPod, after *verify.PodResult) {
	if !pod.wasSeenInAPI() || !after.Seen.API {
		return
	}
	before := &pod.last.Pod
	if after.Generation != before.Generation {
		// The kernel can be ahead of a slow watch, so what looked like a write from outside may have been this resize.
		p.options.History.WithdrawNoResize(pod.uid, p.now.Add(-longestLag))
	}
	for _, change := range valueChanges(before, &after.Pod, p.now) {
		if change.Stage == report.InKernel && change.Field == report.CPURequest && haveSameWeight(before, &after.Pod, change.Container) {
			// One weight stands for a range of requests, and the other layers decide which of them is shown.
			continue
		}
		if change.Stage == report.InKernel {
			change.NoResize = isWrongIn(after, change) && haveSameAllocation(before, &after.Pod) && after.Resize.IsSettled()
			change.Writer = p.writerOf(change, after.CgroupOf(change.Container), pod.last.JudgedAt)
		}
		p.record(change)
	}
}

func haveSameWeight(before, after *report.Pod, container string) bool {
	then := before.CgroupOf(container)
	now := after.CgroupOf(container)
	return then != nil && now != nil && then.CPUWeight == now.CPUWeight
}

// isWrongIn reports whether a verdict has a changed value as wrong.
func isWrongIn(pod *verify.PodResult, change report.Change) bool {
	return slices.ContainsFunc(pod.Candidates, func(finding *verify.Candidate) bool {
		return finding.IsWrongValue() && finding.Container == change.Container && finding.Field == change.Field
	})
}

// valueChanges returns each restart between two verdicts on a pod, and each value that has changed at a layer.
func valueChanges(before, after *report.Pod, now time.Time) []report.Change {
	about := report.Change{At: now, Kind: report.ValueChanged, Namespace: after.Namespace, Pod: after.Name, UID: after.UID}
	// A pod's status is a read-back so lossy that it would only mislead.
	podStages := []report.Stage{report.InSpec, report.InAllocation, report.InKernel}
	if !slices.ContainsFunc(before.Containers, func(container report.Container) bool { return container.ID != "" }) {
		// A new cgroup has the kernel's defaults until kubelet has set it up, which it does before the first container.
		podStages = []report.Stage{report.InSpec, report.InAllocation}
	}
	var changes []report.Change
	if before.Layers != after.Layers || !slices.Equal(before.Settings, after.Settings) {
		changes = diff(about, valuesOf(before.Layers, before.Settings, podStages), valuesOf(after.Layers, after.Settings, podStages))
	}

	for i := range after.Containers {
		later := &after.Containers[i]
		then := before.Container(later.Name)
		if then == nil {
			continue
		}
		if then.ID == later.ID && then.Layers == later.Layers && slices.Equal(then.Settings, later.Settings) {
			continue
		}
		about.Container = later.Name
		stages := []report.Stage{report.InSpec, report.InAllocation, report.InRuntime, report.InKernel, report.InStatus}
		hasRestarted := then.ID != "" && later.ID != "" && then.ID != later.ID
		if hasRestarted {
			// The new run has a record and a cgroup of its own, so nothing has changed in those.
			stages = []report.Stage{report.InSpec, report.InAllocation}
		}
		changes = append(changes, diff(about, valuesOf(then.Layers, then.Settings, stages), valuesOf(later.Layers, later.Settings, stages))...)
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
