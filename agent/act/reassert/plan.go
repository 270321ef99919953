// Package reassert has the runtime apply a container's resources again, which kubelet never does.
//
// It sends no values and writes no cgroup. The runtime applies its own record, so it cannot undo a resize
// that comes in between.
package reassert

import (
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/cri"
)

// Plan returns a repair for each of a pod's containers that has a KernelMismatch: Planned, or Refused with the reason.
func Plan(pod *track.JudgedPod, runtime cri.Version) []report.Repair {
	var repairs []report.Repair
	for i := range pod.Containers {
		container := &pod.Containers[i]
		if mismatchOf(pod, container.Name) == nil {
			continue
		}
		repair := report.Repair{
			Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID, Container: container.Name, ContainerID: container.ID,
			Outcome: report.Planned,
		}
		if refusal := refusalFor(pod, container, runtime); refusal != "" {
			repair.Outcome = report.Refused
			repair.Refusal = string(refusal)
			repair.Message = refusal.text(pod, container.Name)
		}
		repairs = append(repairs, repair)
	}
	return repairs
}

// mismatchOf returns a container's KernelMismatch, or nil. It takes an alarm before a known writer's change, and leaves
// out one that flaps and is right at present.
func mismatchOf(pod *track.JudgedPod, container string) *report.Finding {
	var mismatch *report.Finding
	for _, finding := range pod.Findings {
		isPresent := finding.Reason == actuals.KernelMismatch && finding.Container == container && !finding.Away
		if isPresent && (mismatch == nil || finding.IsAlarm()) {
			mismatch = finding
		}
	}
	return mismatch
}

// Conclude says whether a repair that was made has worked, by a verdict from after it. That is nil if the pod has gone.
func Conclude(repair report.Repair, after *track.JudgedPod) report.Repair {
	var container *report.Container
	if after != nil {
		container = after.Container(repair.Container)
	}
	repair.Outcome = report.Failed
	if container == nil || container.ID != repair.ContainerID || !container.Checked {
		repair.Message = "the container could not be checked afterwards"
		return repair
	}
	if mismatch := mismatchOf(after, repair.Container); mismatch != nil {
		repair.Message = "the runtime accepted the update, but still " + mismatch.Message
		return repair
	}
	repair.Outcome = report.Repaired
	repair.Message = "the cgroup has the allocated values again"
	return repair
}
