// Package reason is the one table of the reasons that a finding can have.
package reason

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Class is a group of reasons that the program treats alike.
type Class int

// The classes.
const (
	// Mismatch is a value that differs from the allocation, or a container that no value of its pod holds.
	Mismatch Class = iota + 1
	// Resize is a resize that kubelet has not finished.
	Resize
	// Leftover is a pod that runs although it should have gone.
	Leftover
	// Unchecked is something that could not be compared.
	Unchecked
	// Notice is worth knowing, and is no fault.
	Notice
	// Expected is a difference that kubelet or the kernel makes on purpose.
	Expected
)

// Row is all that depends on a reason alone.
type Row struct {
	Reason actuals.Reason
	Class  Class
	// State is what a finding above info makes of its node. Resizing holds for an info finding too.
	State actuals.State
	// SameFaultAs names the reason of which this one is a later stage or another view. A finding that goes from
	// one to the other stays one finding.
	SameFaultAs actuals.Reason
	// Possible and Advice are for a finding whose cause the evidence does not show.
	Possible, Advice string
}

// All returns the table. docs/reasons.md has a section for each row.
func All() []Row { return slices.Clone(table) }

// Of returns a reason's row. A reason of a later release is taken for a fault.
func Of(reason actuals.Reason) Row {
	for i := range table {
		if table[i].Reason == reason {
			return table[i]
		}
	}
	return Row{Reason: reason, State: actuals.Drift}
}

var table = []Row{
	{
		Reason: actuals.KernelMismatch, Class: Mismatch, State: actuals.Drift,
		Possible: "Either the runtime reported an update that it did not make, or something else wrote the container's cgroup.",
		Advice: "The runtime's log shows whether an update was made, and `sudo actuary verify --watch` shows each later write. " +
			"kubelet will not apply the size again by itself.",
	},
	{
		Reason: actuals.RuntimeMismatch, Class: Mismatch, State: actuals.Drift, SameFaultAs: actuals.KernelMismatch,
		Possible: "Something changed the container through the runtime, such as an NRI plugin or `crictl update`.",
		Advice:   "List the node's NRI plugins. If the change is meant, declare a known writer. If not, stop its source, and only then restart the container.",
	},
	{
		Reason: actuals.PodCgroupMismatch, Class: Mismatch, State: actuals.Drift,
		Possible: "kubelet writes the pod's cgroup only at creation and in a resize. Either it missed one, or something else has written the cgroup since.",
		Advice:   "kubelet's log shows whether it resized the pod's cgroup. Resize the pod again, or re-create it. Restarting a container does not help.",
	},
	{
		Reason: actuals.NodeCgroupMismatch, Class: Mismatch, State: actuals.Drift,
		Possible: "A setting of a cgroup above the pods gives them less than the scheduler hands out.",
		Advice:   "Raise that setting, or lower the node's allocatable with systemReserved or kubeReserved.",
	},
	{
		Reason: actuals.OutsidePodCgroup, Class: Mismatch, State: actuals.Drift,
		Possible: "The runtime may have started the container in another cgroup, or something moved its processes. Neither the pod's limits nor the node's allocatable then hold them. Or the container has exited, and an overloaded runtime has missed that.",
		Advice:   "If it has no processes, see the runtime's log. Otherwise /proc/PID/cgroup shows where they are. Check that the runtime handler uses kubelet's cgroup driver, and then re-create the pod.",
	},
	{
		Reason: actuals.StatusMismatch, Class: Mismatch, State: actuals.Drift,
		Possible: "The kernel is right. Either the runtime's record is stale, or kubelet's copy of it is.",
		Advice:   "The workload is fine, but autoscalers read the wrong figure. `crictl inspect` shows the record, and the container's next restart renews it.",
	},
	{
		Reason: actuals.ResizeFailed, Class: Resize, State: actuals.Drift,
		Possible: "kubelet or the runtime refused the new size. The finding has its message.",
		Advice:   "kubelet keeps trying. Cure what the message names, or resize the pod back.",
	},
	{
		Reason: actuals.ResizeStuck, Class: Resize, State: actuals.Drift, SameFaultAs: actuals.ResizeInProgress,
		Possible: "kubelet has not finished the resize, and reports no error. It may be down, or the runtime may be stalled.",
		Advice:   "Check that kubelet and the runtime are answering, and read kubelet's log for this pod.",
	},
	{
		Reason: actuals.ResizeDeferred, Class: Resize, State: actuals.Resizing,
		Possible: "The node has no room for the new size at present.",
		Advice:   "Free room on the node, ask for less, or re-create the pod so that it is scheduled elsewhere.",
	},
	{
		Reason: actuals.ResizeInfeasible, Class: Resize, State: actuals.Resizing,
		Possible: "kubelet cannot give this pod the new size on this node. The finding has its message.",
		Advice:   "Resize the pod back, or re-create it at the new size.",
	},
	{Reason: actuals.ResizeInProgress, Class: Resize, State: actuals.Resizing},
	{
		Reason: actuals.Orphan, Class: Leftover, State: actuals.Drift,
		Possible: "The processes belong either to a pod that kubelet has failed to stop, or to a static pod that has no mirror.",
		Advice:   "Check that kubelet is running. Stop nothing until `crictl inspectp` shows that the sandbox's kubernetes.io/config.source is api.",
	},
	{
		Reason: actuals.Lingering, Class: Leftover, State: actuals.Drift,
		Possible: "kubelet has not stopped the pod's processes. It may be down, the runtime may be stalled, or they cannot be killed.",
		Advice:   "Check kubelet and the runtime, then look for processes in state D in the pod's cgroup.",
	},
	{Reason: actuals.Unverifiable, Class: Unchecked, State: actuals.Unknown},
	{Reason: actuals.Shrunk, Class: Notice, State: actuals.OK},
	{Reason: actuals.VolumeNotResized, Class: Notice, State: actuals.OK},
	{Reason: actuals.Rounded, Class: Expected, State: actuals.OK},
	{Reason: actuals.QuotaDisabled, Class: Expected, State: actuals.OK},
}
