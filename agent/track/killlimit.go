package track

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file works out the limits of an OOM kill.

// addLimits gives a kill the limit that was allocated, the one that was last read, and whether it came below the first.
func (p pass) addLimits(kill *report.Change, pod *trackedPod, container kubelet.Container) {
	object := pod.layers.Object
	size := kubelet.SizeOf(object, kubelet.Containers(object))
	killed := killedRun(pod, container, size)
	peak := actuals.Bytes(pod.kills.counted.Peak)
	allocated := killed.allocated
	read := killed.limit
	switch kill.ImposedBy {
	case report.AtNode:
		// A container with no limit was promised only its request.
		kill.From.Memory = cmp.Or(allocated, size.Containers[container.Name].Limits.Memory)
		kill.BelowLimit = kubelet.IsLimit(kill.From.Memory) || (peak > 0 && peak <= size.Pod.Requests.Amounts().Memory)
		return
	case report.AtPod:
		allocated = killed.podAllocated
		read = killed.podLimit
	case report.AtContainer:
		read = p.addWrite(kill, &killed)
	default:
		allocated = allocated.Lower(killed.podAllocated)
		read = read.Lower(killed.podLimit)
	}
	kill.From.Memory = allocated
	kill.To.Memory = read

	// A container's own child cgroups can have any limit, and are its own business.
	mayBeItsOwnDoing := killed.hasOwnCgroups && kill.ImposedBy != report.AtPod
	// No cgroup has reached a limit that the whole pod has never come near.
	lowest := allocated.Lower(read)
	neverCameNear := peak > 0 && actuals.Of(peak+peak/10).Less(lowest) && (kill.ImposedBy != "" || !lowest.IsUnlimited())
	wasLoweredUnread := kill.ImposedBy == report.AtContainer && killed.wasWrittenUnread && !killed.isResizing && !allocated.IsAbsent()
	kill.LimitWasLower = !mayBeItsOwnDoing && (neverCameNear || wasLoweredUnread)
	kill.BelowLimit = kill.LimitWasLower || verify.IsWellBelow(read, allocated)
	if kill.LimitWasLower && p.options.Writes != nil {
		kill.Writer = cmp.Or(kill.Writer, unseenWriter())
	}
}

// addWrite names who wrote the limit of a run's own cgroup, and returns the limit that was last read.
func (p pass) addWrite(kill *report.Change, killed *run) memoryValue {
	write, wasWritten := p.writeSince(killed.group, report.MemoryLimit, killed.seenAt)
	if !wasWritten || killed.group == "" {
		return killed.limit
	}
	if write.MemoryLimit != killed.allocated {
		kill.Writer = write.Writer
	}
	return cmp.Or(write.MemoryLimit, killed.limit)
}

// killedRun returns what is known of the run that has ended. Its allocation is absent where a resize leaves that in doubt.
func killedRun(pod *trackedPod, container kubelet.Container, size kubelet.Size) run {
	object := pod.layers.Object
	startedAt := container.LastExit().StartedAt.Time
	inSpec := size.Containers[container.Name].Limits.Memory
	podInSpec := size.Pod.Limits.Memory.Lower(size.PodLimitsBefore137.Memory)
	killed := *pod.kills.runOf(container.Name)
	switch resizes := object.Generation - killed.generation; {
	case killed.group == "" || killed.seenAt.Before(startedAt):
		// It began and ended between two passes.
		killed = run{hasOwnCgroups: killed.hasOwnCgroups || hasOwnCgroups(pod.layers.Cgroup)}
		if hadItsSpecSince(object, startedAt) {
			killed.allocated = inSpec
			killed.podAllocated = podInSpec
		}
	case resizes == 1:
		killed.isResizing = true
		killed.allocated = killed.allocated.Lower(inSpec)
		killed.podAllocated = killed.podAllocated.Lower(podInSpec)
	case resizes > 1:
		killed.allocated = memoryValue{}
		killed.podAllocated = memoryValue{}
	}
	if group := pod.layers.Cgroup; group != nil {
		killed.podLimit = kubelet.MemoryLimit{Max: group.MemoryMax}.Value().Lower(killed.podLimit)
	}
	return killed
}

func hadItsSpecSince(pod *corev1.Pod, since time.Time) bool {
	if pod.Generation == 1 && !kubelet.IsMirror(pod) {
		return true
	}
	resizedAt := kubelet.LastResize(pod)
	return !resizedAt.IsZero() && since.Sub(resizedAt) > resizeIsSeenWithin && kubelet.ResizeOf(pod).IsSettled()
}

func hasOwnCgroups(pod *cgroup.Pod) bool {
	if pod == nil {
		return false
	}
	for _, container := range pod.Containers {
		if container.Nested != nil {
			return true
		}
	}
	return false
}
