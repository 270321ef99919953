// Package reassert has the runtime apply a container's resources again, which kubelet never does.
//
// It sends no values and writes no cgroup. The runtime applies its own record, so it cannot undo a resize
// that comes in between.
package reassert

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Plan returns a repair for each container with a KernelMismatch: Planned, or Refused with the reason.
func Plan(r *report.Report) []report.Repair {
	var repairs []report.Repair
	for i := range r.Pods {
		pod := &r.Pods[i]
		for j := range pod.Containers {
			container := &pod.Containers[j]
			if !slices.ContainsFunc(r.Findings, func(f report.Finding) bool { return isMismatchOf(f, pod, container) }) {
				continue
			}
			repair := report.Repair{
				Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID, Container: container.Name, ContainerID: container.ID, Outcome: report.Planned,
			}
			if repair.Message = objection(r, pod, container); repair.Message != "" {
				repair.Outcome = report.Refused
			}
			repairs = append(repairs, repair)
		}
	}
	return repairs
}

func isMismatchOf(finding report.Finding, pod *report.Pod, container *report.Container) bool {
	return finding.Reason == actuals.KernelMismatch && finding.UID == pod.UID && finding.Container == container.Name
}

// objection returns why a container must be left alone, or "".
func objection(r *report.Report, pod *report.Pod, container *report.Container) string {
	if slices.Contains(r.Unreadable, actuals.LayerAPI) || container.Runtime == (actuals.Resources{}) {
		return "it takes both the API and the runtime's record to know that the record is right"
	}
	if !reappliesSafely(r.NodeInfo.Runtime) {
		return fmt.Sprintf("only containerd 2.4 and later 2.x are known to apply their record again safely, and this is %q", r.NodeInfo.Runtime)
	}
	for _, finding := range r.Findings {
		own := finding.Container == container.Name
		switch {
		case finding.UID != pod.UID:
		case strings.HasPrefix(string(finding.Reason), "Resize"):
			return "the pod is being resized"
		case own && finding.KnownWriter != "":
			return fmt.Sprintf("it would undo the %s that the known writer %s set", finding.Field, finding.KnownWriter)
		case own && finding.Flapping:
			return fmt.Sprintf("something keeps changing its %s", finding.Field)
		case own && (finding.Reason == actuals.RuntimeMismatch || finding.Reason == actuals.StatusMismatch):
			return "the runtime's record or status is wrong too"
		}
	}
	if !container.RecordAgrees {
		return "the runtime's record is not the allocation"
	}
	return memoryObjection(container)
}

// memoryObjection guards against a lower limit, which the kernel would enforce by killing the container.
func memoryObjection(container *report.Container) string {
	limit, limited := container.Runtime.Limits.Memory.Get()
	if !limited || !container.Runtime.Limits.Memory.Less(container.Kernel.Limits.Memory) {
		return ""
	}
	evidence := container.Cgroup.Evidence
	if evidence == nil {
		return "it would lower the memory limit, and the usage is not known"
	}
	// Usage can grow between the reading and the update, so a tenth is kept in hand.
	if evidence.MemoryUsage > limit-limit/10 {
		return fmt.Sprintf("it would lower the memory limit to %s, and the container uses %s", limit, evidence.MemoryUsage)
	}
	return ""
}

func reappliesSafely(runtime string) bool {
	name, number, _ := strings.Cut(runtime, " ")
	parsed, err := version.ParseGeneric(number)
	return name == "containerd" && err == nil && parsed.Major() == 2 && parsed.Minor() >= 4
}

// Conclude says whether a repair that was made has worked, by a report from after it.
func Conclude(repair report.Repair, after *report.Report) report.Repair {
	repair.Outcome, repair.Message = report.Failed, "the container could not be checked afterwards"
	for i := range after.Pods {
		for j := range after.Pods[i].Containers {
			pod, container := &after.Pods[i], &after.Pods[i].Containers[j]
			if container.ID != repair.ContainerID || !container.Checked {
				continue
			}
			repair.Outcome, repair.Message = report.Repaired, "the cgroup has the allocated values again"
			if k := slices.IndexFunc(after.Findings, func(f report.Finding) bool { return isMismatchOf(f, pod, container) }); k >= 0 {
				repair.Outcome, repair.Message = report.Failed, "the runtime accepted the update, but still "+after.Findings[k].Message
			}
		}
	}
	return repair
}
