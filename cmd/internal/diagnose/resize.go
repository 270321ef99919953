package diagnose

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// holder is a pod or one of its containers.
type holder struct {
	name      string
	allocated actuals.Resources
	cgroup    *report.Cgroup
}

// holders has the containers first, as they are the more exact place.
func holders(pod *report.Pod) []holder {
	var all []holder
	for i := range pod.Containers {
		if c := &pod.Containers[i]; c.Cgroup != nil {
			all = append(all, holder{"Container " + c.Name, c.Allocated, c.Cgroup})
		}
	}
	if pod.Cgroup != nil {
		all = append(all, holder{"The pod", pod.Allocated, pod.Cgroup})
	}
	return all
}

func usageAboveLimit(pod *report.Pod) (Diagnosis, bool) {
	for _, h := range holders(pod) {
		limit, limited := h.allocated.Limits.Memory.Get()
		evidence := h.cgroup.Evidence
		if !limited || evidence == nil || evidence.MemoryUsage < limit {
			continue
		}
		diagnosis := Diagnosis{
			Cause: fmt.Sprintf("%s uses %s, above its new limit of %s, and kubelet will not lower a limit below usage. %s of that is file cache.",
				h.name, units.Usage(evidence.MemoryUsage), units.Usage(limit), units.Usage(evidence.FileCache)),
			Next: fmt.Sprintf("Choose a limit above %s, have the application free memory, or restart the container.", units.Usage(evidence.MemoryUsage)),
		}
		if evidence.MemoryUsage-evidence.FileCache < limit {
			diagnosis.Next = "It would fit without the cache, which kubelet does not reclaim. Write the excess to the cgroup's memory.reclaim, or restart the container."
		}
		return diagnosis, true
	}
	return Diagnosis{}, false
}

var missingUsage = regexp.MustCompile(`(missing|unable to read) .*memory usage`)

// usageMissing goes by kubelet's message, which the finding quotes.
func usageMissing(finding report.Finding) (Diagnosis, bool) {
	return Diagnosis{
		Cause: "kubelet will not lower a memory limit until it has measured the usage, and it has no figure for this pod. That follows a restart of a container.",
		Next:  "It often goes at a retry. If it lasts, remove the container's exited run with `crictl rm`.",
	}, missingUsage.MatchString(finding.Message)
}

func burstAboveQuota(pod *report.Pod) (Diagnosis, bool) {
	const milliPerCPU = 1000
	for _, h := range holders(pod) {
		limit, limited := h.allocated.Limits.CPU.Get()
		_, periodText, _ := strings.Cut(h.cgroup.CPUMax, " ")
		period, _ := strconv.ParseInt(periodText, 10, 64)
		burst, _ := strconv.ParseInt(h.cgroup.CPUBurst, 10, 64)
		if quota := int64(limit) * period / milliPerCPU; limited && burst > quota {
			return Diagnosis{
				Cause: fmt.Sprintf("%s has a cpu.max.burst of %d, above its new quota of %d, and the kernel refuses a quota below the burst.", h.name, burst, quota),
				Next:  fmt.Sprintf("Have whatever set the burst lower it to %d or less. kubelet then finishes the resize.", quota),
			}, true
		}
	}
	return Diagnosis{}, false
}

// shortfall works out what a refused resize lacks, as kubelet's admission does: from what the other pods were allocated.
func shortfall(node *report.Report, pod *report.Pod, reason actuals.Reason) (Diagnosis, bool) {
	free, room := node.NodeInfo.Allocatable, "the node has"
	if free == (actuals.Amounts{}) {
		return Diagnosis{}, false
	}
	if reason == actuals.ResizeDeferred {
		room = "the other pods leave"
		for i := range node.Pods {
			if other := &node.Pods[i]; other.UID != pod.UID && other.Phase != string(corev1.PodSucceeded) && other.Phase != string(corev1.PodFailed) {
				cpu, _ := other.Allocated.Requests.CPU.Get()
				memory, _ := other.Allocated.Requests.Memory.Get()
				free = free.Add(actuals.Amounts{CPU: -cpu, Memory: -memory})
			}
		}
	}
	cause := lack("CPU", pod.Spec.Requests.CPU, free.CPU, room, units.CPU) + lack("memory", pod.Spec.Requests.Memory, free.Memory, room, units.Usage)
	return Diagnosis{Cause: strings.TrimSpace(cause), Next: usual(reason).Next}, cause != ""
}

func lack[T actuals.Unit](resource string, request actuals.Value[T], free T, room string, format func(T) string) string {
	asked, _ := request.Get()
	if asked <= free {
		return ""
	}
	return fmt.Sprintf("The resize lacks %s of %s: the pod asks for %s, and %s %s. ", format(asked-free), resource, format(asked), room, format(free))
}
