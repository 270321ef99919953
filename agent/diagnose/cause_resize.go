package diagnose

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file has the causes of a resize that kubelet has not finished. Each rests on what kubelet itself says.

var (
	refused = of(actuals.ResizeDeferred, actuals.ResizeInfeasible)
	failed  = of(actuals.ResizeFailed)
)

var causesOfResizes = []row{
	{
		kubelet.SchedulerPreempting, refused, hasDetail(verify.Preempting),
		say("The scheduler is evicting pods of lower priority from the node, and the new size fits once they have stopped."),
		then(AwaitAdmission),
	},
	{"RoomHasBeenFreed", refused, hasDetail(verify.FitsNow), say("Room has been freed since kubelet last tried, and the new size fits now."), then(AwaitAdmission)},
	{kubelet.NodeLacksRoom, refused, says(kubelet.NodeLacksRoom), (*diagnosis).shortage, (*diagnosis).stepForRoom},
	{
		kubelet.NodeUnderPressure, refused, says(kubelet.NodeUnderPressure),
		say("The node is short of disk, memory or process IDs. kubelet admits no resize while that lasts, not even to a smaller size."),
		then(RelievePressure),
	},
	{kubelet.NodeShuttingDown, refused, says(kubelet.NodeShuttingDown), say("The node is shutting down, and kubelet admits nothing more."), then(ResizeTemplate)},
	{
		kubelet.NodeNoLongerMatches, refused, says(kubelet.NodeNoLongerMatches),
		say("kubelet admits a resize as it would a new pod, and the node's labels or taints no longer suit this one."),
		then(RestoreMatch),
	},
	{
		kubelet.StaticManagerPolicy, refused, says(kubelet.StaticManagerPolicy),
		say("Under a static CPU or memory policy, kubelet does not resize that resource of a Guaranteed pod."),
		then(ResizeBack),
	},
	{
		kubelet.ContainerHasSwap, refused, says(kubelet.ContainerHasSwap),
		say("kubelet does not change the memory of a container that may swap, unless its resizePolicy is RestartContainer."),
		then(ResizeBack),
	},
	{kubelet.ResizeUnsupported, refused, says(kubelet.ResizeUnsupported), say("This kubelet does not make this kind of resize in place."), then(ResizeBack)},
	{"SharedMemoryAboveLimit", failed, (*diagnosis).isBlockedBySharedMemory, (*diagnosis).sharedMemory, then(DeleteSharedFiles)},
	{kubelet.UsageAboveLimit, failed, says(kubelet.UsageAboveLimit), (*diagnosis).usage, (*diagnosis).lowerUsage},
	{
		kubelet.UsageNotMeasured, of(actuals.ResizeFailed, actuals.ResizeInProgress), says(kubelet.UsageNotMeasured),
		say("kubelet will not lower a memory limit until it has measured the usage, and it has no figure for this pod. That follows a restart of a container."),
		then(AwaitUsage),
	},
	{kubelet.BurstAboveQuota, of(actuals.ResizeFailed, actuals.ResizeStuck), (*diagnosis).hasBurstAboveQuota, (*diagnosis).burst, then(LowerBurst)},
	{kubelet.RuntimeCannotResize, failed, says(kubelet.RuntimeCannotResize), say("The pod's runtime does not resize a running container."), then(ResizeBack)},
	{kubelet.RuntimeRefused, failed, says(kubelet.RuntimeRefused), say("The runtime answered kubelet's update with an error, or not in time."), then(ReadRuntimeLog)},
}

func says(obstacle kubelet.Code) func(*diagnosis) bool {
	return func(d *diagnosis) bool { return d.step().Obstacle() == obstacle }
}

func (d *diagnosis) step() *kubelet.Step { return &kubelet.Step{Message: d.Quote} }

func (d *diagnosis) shortage() string {
	short, hasFigures := d.step().Shortage()
	if !hasFigures {
		return "The node has too little of a resource that the pod requests."
	}
	name := "CPU"
	amount := func(millicores int64) string { return fmt.Sprintf("%dm", millicores) }
	if short.Resource == corev1.ResourceMemory {
		name = "memory"
		amount = func(bytes int64) string { return actuals.Bytes(bytes).Approx() }
	}
	whose := "the node has"
	if d.Reason == actuals.ResizeDeferred {
		whose = "the other pods leave"
	}
	// kubelet's figure is of its last try.
	neighbours := d.pod.Past.Neighbours
	if free := short.Of(d.pod.Node.Allocatable) - short.Of(neighbours.Requested); neighbours.KnowsRequests && free >= 0 && free < short.Requested {
		short.Free = free
	}
	return fmt.Sprintf("The resize lacks %s of %s: the pod asks for %s, and %s %s.",
		amount(short.Requested-short.Free), name, amount(short.Requested), whose, amount(short.Free))
}

func (d *diagnosis) stepForRoom() Step {
	if d.Reason == actuals.ResizeDeferred {
		return FreeRoom
	}
	return ResizeBack
}

func (d *diagnosis) hasBurstAboveQuota() bool { return d.burst() != "" }

// burst is empty unless a cgroup has one above its new quota.
func (d *diagnosis) burst() string {
	const milliPerCPU = 1000
	for _, h := range d.cgroups() {
		limit, isLimited := h.allocated.Limits.CPU.Get()
		burst, _ := h.group.CPUBurst.Get()
		quota := cgroup.Microseconds(limit) * h.group.CPUMax.Period / milliPerCPU
		if isLimited && burst > quota {
			return fmt.Sprintf("%s has a cpu.max.burst of %d, above its new quota of %d, and the kernel refuses a quota below the burst.", h.title(), burst, quota)
		}
	}
	return ""
}
