package verify

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// checkLayers reports what could not be read, and decides whether the cgroups can be compared at all.
func (n *nodeCheck) checkLayers(pods []*podCheck, shown traits) {
	for _, gap := range []struct {
		layer    actuals.Layer
		severity actuals.Severity
		effect   string
	}{
		{actuals.LayerKernel, actuals.Warning, "cannot read the cgroups"},
		{actuals.LayerAPI, actuals.Warning, "cannot read the node's pods"},
		{actuals.LayerNode, actuals.Info, "cannot read the Node, so limits above the pods and swap are not checked"},
		{actuals.LayerRuntime, actuals.Info, "cannot read the runtime, so its records are not compared"},
	} {
		if err := n.Errors[gap.layer]; err != nil {
			n.add(report.Finding{Reason: actuals.Unverifiable, Severity: gap.severity, Layer: gap.layer, Message: gap.effect + ": " + err.Error()})
		}
	}
	if n.blind = n.Cgroups == nil; n.blind || shown.found > 0 {
		return
	}
	running := 0
	for _, pod := range pods {
		if pod.shouldHaveCgroup() {
			running++
		}
	}
	if n.blind = running > 0; n.blind {
		n.raise(kernelUnreadable(fmt.Sprintf("found the cgroup of none of the %d running pods: check that this machine is node %q, "+
			"and that the cgroups are the host's", running, n.NodeName)), false)
	}
}

// checkCoverage keeps a node from being OK when its containers' cgroups are somewhere unknown.
func (n *nodeCheck) checkCoverage() {
	if n.missing > 0 && n.tally.coverage.Checked == 0 {
		n.raise(kernelUnreadable(fmt.Sprintf("found the cgroup of none of the %d running containers: "+
			"check that kubelet and the runtime use the same cgroup driver", n.missing)), false)
	}
}

func kernelUnreadable(message string) report.Finding {
	return report.Finding{Reason: actuals.Unverifiable, Severity: actuals.Warning, Layer: actuals.LayerKernel, Message: message}
}

// unreadableGroup returns the finding for a cgroup with a file that cannot be read, or that lacks one it needs.
func unreadableGroup(group cgroup.Group) (report.Finding, bool) {
	switch {
	case errors.Is(group.Err, fs.ErrPermission):
		return kernelUnreadable(group.Err.Error() + ": run as root"), true
	case group.Err != nil:
		return kernelUnreadable(group.Err.Error()), true
	case group.CPUWeight.IsAbsent() || group.CPUMax.Quota.IsAbsent():
		return kernelUnreadable(group.Path + " lacks cpu.weight or cpu.max: enable the cpu controller"), true
	case group.MemoryMax.IsAbsent():
		return kernelUnreadable(group.Path + " lacks memory.max: enable the memory controller"), true
	default:
		return report.Finding{}, false
	}
}

// checkNodeCgroups looks for a limit on kubepods or above it that keeps pods from what the scheduler hands out.
func (n *nodeCheck) checkNodeCgroups() {
	for _, group := range n.Cgroups.Node {
		if group.Err != nil {
			finding, _ := unreadableGroup(group)
			n.raise(finding, false)
			break
		}
	}
	allocatable := n.report.NodeInfo.Allocatable
	checkNodeLimit(n, cpuLimit, allocatable.CPU)
	checkNodeLimit(n, memoryLimit, allocatable.Memory)
}

func checkNodeLimit[T actuals.Unit](n *nodeCheck, kind limitKind[T], allocatable T) {
	promised := actuals.Of(allocatable)
	lowest, path := promised, ""
	for _, group := range n.Cgroups.Node {
		limit := kind.in(n, group, 0)
		if _, rounded := limit.Explain(promised); !rounded && limit.Value().Less(lowest) {
			lowest, path = limit.Value(), group.Path
		}
	}
	if path != "" {
		n.raise(report.Finding{
			Reason: actuals.NodeCgroupMismatch, Severity: actuals.Critical, Field: kind.field,
			Expected: promised.String(), Actual: lowest.String(),
			Message: fmt.Sprintf("cgroup %s holds all pods to %s, but the node's allocatable is %s", path, lowest, promised),
		}, false)
	}
}

func (n *nodeCheck) hasSwap() bool {
	if n.Node == nil || n.Node.Status.NodeInfo.Swap == nil {
		return false
	}
	capacity := n.Node.Status.NodeInfo.Swap.Capacity
	return capacity != nil && *capacity > 0
}

// ceiling returns the lowest limits from a pod's cgroup up to the root.
func (n *nodeCheck) ceiling(pod *cgroup.Pod) actuals.Values {
	lowest := limitsIn(pod.Group)
	if pod.QoS != nil {
		lowest = lowerLimits(lowest, limitsIn(*pod.QoS))
	}
	for _, group := range n.Cgroups.Node {
		lowest = lowerLimits(lowest, limitsIn(group))
	}
	return lowest
}

func limitsIn(group cgroup.Group) actuals.Values {
	return actuals.Values{
		CPU:    kubelet.CPULimit{Max: group.CPUMax}.Value(),
		Memory: kubelet.MemoryLimit{Max: group.MemoryMax}.Value(),
	}
}

// lowerLimits applies outer limits to inner ones. An inner limit that is not known stays so.
func lowerLimits(inner, outer actuals.Values) actuals.Values {
	return actuals.Values{CPU: lower(inner.CPU, outer.CPU), Memory: lower(inner.Memory, outer.Memory)}
}

func lower[T actuals.Unit](inner, outer actuals.Value[T]) actuals.Value[T] {
	if outer.Less(inner) {
		return outer
	}
	return inner
}
