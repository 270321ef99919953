// Package diagnose names the likely cause of a pod's findings, and the next step.
package diagnose

import (
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Diagnosis is a likely cause, and what to do about it.
type Diagnosis struct {
	Cause, Next string
}

// Pod returns a diagnosis for each cause behind a pod's findings, worst first. node is the whole node's report.
func Pod(node *report.Report, pod *report.Pod, findings []report.Finding) []Diagnosis {
	var all []Diagnosis
	for _, finding := range findings {
		diagnosis, shown := fromEvidence(node, pod, finding)
		if !shown {
			diagnosis = usual(finding.Reason)
		}
		if diagnosis.Cause != "" && !slices.Contains(all, diagnosis) {
			all = append(all, diagnosis)
		}
	}
	return all
}

// fromEvidence returns the cause where the node itself shows it.
func fromEvidence(node *report.Report, pod *report.Pod, finding report.Finding) (Diagnosis, bool) {
	switch finding.Reason {
	case actuals.ResizeFailed, actuals.ResizeStuck:
		if diagnosis, ok := usageAboveLimit(pod); ok {
			return diagnosis, true
		}
		if diagnosis, ok := burstAboveQuota(pod); ok {
			return diagnosis, true
		}
		return usageMissing(finding)
	case actuals.ResizeInProgress:
		return usageMissing(finding)
	case actuals.ResizeDeferred, actuals.ResizeInfeasible:
		return shortfall(node, pod, finding.Reason)
	case actuals.PodCgroupMismatch:
		return crashLoopBug(node, pod)
	default:
		return Diagnosis{}, false
	}
}

func crashLoopBug(node *report.Report, pod *report.Pod) (Diagnosis, bool) {
	restarted := slices.ContainsFunc(pod.Containers, func(c report.Container) bool { return c.Restarts > 0 })
	return Diagnosis{
		Cause: "A bug in kubelet 1.34: a container that is resized while it crash-loops restarts with its new size, " +
			"under a pod cgroup that keeps the old one. No condition says so.",
		Next: "Re-create the pod at the new size. kubelet 1.37 does not have the bug.",
	}, restarted && strings.HasPrefix(node.NodeInfo.Kubelet, "v1.34.")
}

// usual returns what most often lies behind a reason. Expected differences have no diagnosis.
func usual(reason actuals.Reason) Diagnosis {
	return map[actuals.Reason]Diagnosis{
		actuals.KernelMismatch: {
			"The runtime reported an update that it did not make, or something else wrote the container's cgroup.",
			"Look in the runtime's log, and for agents that write cgroups. kubelet will not apply the size again; a restart of the container does.",
		},
		actuals.RuntimeMismatch: {
			"Something changed the container through the runtime: an NRI plugin, or `crictl update`.",
			"List the node's NRI plugins. If the change is not meant, stop its source and restart the container.",
		},
		actuals.PodCgroupMismatch: {
			"kubelet writes the pod's cgroup only at creation and in a resize. It missed one, or something else wrote the cgroup since.",
			"Resize the pod again, or re-create it. Restarting a container does not help.",
		},
		actuals.NodeCgroupMismatch: {
			"A limit on kubepods or above it is lower than what the scheduler hands out.",
			"Raise that limit, or lower the node's allocatable with systemReserved or kubeReserved.",
		},
		actuals.StatusMismatch: {
			"The kernel is right, but the runtime's record or kubelet's copy of it is stale. CRI-O can go back to creation values when it restarts.",
			"The workload is fine, but autoscalers read the wrong figure. Restart the container to renew the record.",
		},
		actuals.ResizeFailed: {
			"kubelet or the runtime refused the new size; the finding has its message.",
			"kubelet keeps trying. Cure what the message names, or resize the pod back.",
		},
		actuals.ResizeStuck: {
			"kubelet has not finished the resize, and reports no error.",
			"Check that kubelet and the runtime are answering, and read kubelet's log for this pod.",
		},
		actuals.ResizeDeferred: {
			"The node has no room for the new size at present.",
			"Free room on the node, ask for less, or re-create the pod so that it is scheduled elsewhere.",
		},
		actuals.ResizeInfeasible: {
			"kubelet cannot give this pod the new size on this node; the finding has its message.",
			"Resize the pod back, or re-create it at the new size.",
		},
		actuals.Orphan: {
			"The Pod was force-deleted, or deleted while kubelet was down, and its processes still run.",
			"Check that kubelet is running. If it is, stop the sandbox with `crictl stopp`.",
		},
		actuals.Lingering: {
			"kubelet has not stopped the pod's processes: it is down, the runtime is stalled, or they cannot be killed.",
			"Check kubelet and the runtime, then look for processes in state D in the pod's cgroup.",
		},
	}[reason]
}
