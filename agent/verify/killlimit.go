package verify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// This file works out the limit of an OOM kill, and what held the memory.

// resizeIsSeenWithin is how long after a resize kubelet may still start a container at the old size.
const resizeIsSeenWithin = time.Minute

// addLimits gives a kill the limit that was allocated, the one that was last read, and whether it came below the first.
func (p *Check) addLimits(kill *report.Change, startedAt time.Time) {
	if kill.Container == "" {
		kill.From.Memory = p.entry.Allocated.Limits.Memory
		kill.To.Memory = p.entry.Kernel.Limits.Memory
		return
	}
	killed := p.killedRun(kill.Container, startedAt, kill.Processes == 0)
	peak := actuals.Bytes(p.result.KillLog.counted.Peak)
	allocated := killed.allocated
	read := killed.limit
	switch kill.ImposedBy {
	case report.AtNode:
		// A container with no limit was promised only its request.
		kill.From.Memory = cmp.Or(allocated, p.expected.spec.Containers[kill.Container].Limits.Memory)
		kill.BelowLimit = kubelet.IsLimit(kill.From.Memory) || (peak > 0 && peak <= p.expected.spec.Pod.Requests.Amounts().Memory)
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
	kill.LimitWasLower = !mayBeItsOwnDoing && !allocated.IsAbsent() && (neverCameNear || wasLoweredUnread)
	kill.BelowLimit = kill.LimitWasLower || (read.Less(allocated) && !isNegligible(allocated, read, negligibleMemory))
	if kill.LimitWasLower && p.past.LastWrite != nil {
		kill.Writer = cmp.Or(kill.Writer, UnseenWriter())
	}
}

// addWrite names who wrote the limit of a run's own cgroup, and returns the limit that was last read.
func (p *Check) addWrite(kill *report.Change, killed *lastReading) memoryValue {
	if p.past.LastWrite == nil || killed.group == "" {
		return killed.limit
	}
	write, wasWritten := p.past.LastWrite(killed.group, killed.seenAt)
	if !wasWritten {
		return killed.limit
	}
	if write.Limit != killed.allocated {
		kill.Writer = write.Writer
	}
	return cmp.Or(write.Limit, killed.limit)
}

// killedRun returns what is known of a run at the time of its kill. Its allocation is absent where a resize leaves that in doubt.
func (p *Check) killedRun(container string, startedAt time.Time, hasEnded bool) lastReading {
	size := p.expected.spec
	inSpec := size.Containers[container].Limits.Memory
	podInSpec := size.Pod.Limits.Memory.Lower(size.PodLimitsBefore137.Memory)
	killed := *p.result.KillLog.runOf(container)
	switch resizes := p.pod.Generation - killed.generation; {
	case killed.group == "" || killed.seenAt.Before(startedAt):
		// No verdict has seen it run.
		killed = lastReading{hasOwnCgroups: killed.hasOwnCgroups || p.hasOwnCgroups()}
		if hasEnded {
			killed.limit = p.recordedLimit(container)
		}
		if !p.hadItsSpecSince(startedAt) {
			// The pod's cgroup may have had another limit then, as the spec may.
			return killed
		}
		if p.unknownRules() == "" {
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
	if p.cgroup != nil {
		killed.podLimit = limitsIn(p.cgroup.Group).Memory.Lower(killed.podLimit)
	}
	return killed
}

// recordedLimit returns the limit that the runtime gave the last run of a container that has ended, or an absent one.
func (p *Check) recordedLimit(container string) memoryValue {
	c := p.containers[slices.IndexFunc(p.containers, func(c *containerCheck) bool { return c.Name == container })]
	exit := c.LastExit()
	if exit == nil || c.recordMayBeFromCreation() {
		return memoryValue{}
	}
	for _, run := range p.layers.Containers() {
		isLastRun := strings.HasSuffix(exit.ContainerID, "://"+run.ID) || (!c.IsRunning() && run.ID == c.ID())
		// The OCI spec has what the container ran with.
		if applied := cmp.Or(run.Spec, run.Record); isLastRun && applied != nil {
			return kubelet.FromRecord(*applied).Limits.Memory
		}
	}
	return memoryValue{}
}

func (p *Check) hadItsSpecSince(since time.Time) bool {
	// Adding a debug container raises the generation too.
	if !kubelet.IsMirror(p.pod) && (p.pod.Generation == 1 || kubelet.WasNeverResized(p.pod)) {
		return true
	}
	resizedAt := kubelet.LastResize(p.pod)
	return !resizedAt.IsZero() && since.Sub(resizedAt) > resizeIsSeenWithin && p.resize.IsSettled()
}

func (p *Check) hasOwnCgroups() bool {
	if p.cgroup == nil {
		return false
	}
	for _, container := range p.cgroup.Containers {
		if container.Nested != nil {
			return true
		}
	}
	return false
}

// addHolder says what held the memory in a kill at the limit, and whose limit that is to the pod's owner.
//
// The victim's own memory is free by the time of any reading. What it held is the limit, less what is still there.
func (p *Check) addHolder(kill *report.Change) {
	k := &p.result.KillLog
	limit, isLimited := cmp.Or(kill.To.Memory, kill.From.Memory).Get()
	if k.counted.Kills == 0 || p.entry.Cgroup == nil && k.usage == nil {
		return
	}
	var ofPod, ofOthers, sharedOfOthers, largest actuals.Bytes
	var holder string
	if p.cgroup != nil {
		ofPod = actuals.Bytes(k.usage[p.cgroup.Path].SharedMemory)
	}
	for _, c := range p.containers {
		if c.group == nil || c.Name == kill.Container {
			continue
		}
		usage := k.usage[c.group.Path]
		held := actuals.Bytes(usage.Memory - usage.FileCache - usage.SharedMemory)
		ofOthers += held
		sharedOfOthers += actuals.Bytes(usage.SharedMemory)
		if held > largest {
			largest = held
			holder = c.Name
		}
	}
	shared := ofPod
	if kill.ImposedBy == report.AtContainer {
		shared -= sharedOfOthers
	}
	switch {
	case !isLimited || limit == 0:
		// Nothing can be set against it.
	case shared >= limit/2:
		kill.Held = shared
		kill.InSharedMemory = true
	case kill.ImposedBy == report.AtPod && largest > limit-ofOthers-shared:
		kill.Held = largest
		kill.HeldBy = holder
	}
	kill.ImposedBy = p.ownerOfLimit(kill)
}

// ownerOfLimit returns the place in the spec that has the limit of a kill. The only container of a pod has the same
// limit as the pod, whose cgroup is full a little sooner as it has the sandbox too. And a container with no limit of its
// own gets the pod's.
func (p *Check) ownerOfLimit(kill *report.Change) report.Level {
	i := slices.IndexFunc(p.containers, func(c *containerCheck) bool { return c.Name == kill.Container })
	if i < 0 {
		return kill.ImposedBy
	}
	own := p.containers[i].entry.Spec.Limits.Memory
	switch {
	case inherits(own, kubelet.PodLevel(p.pod).Limits.Memory):
		return report.AtPod
	case kubelet.IsLimit(own) && own == p.entry.Spec.Limits.Memory && kill.HeldBy == "":
		return report.AtContainer
	default:
		return kill.ImposedBy
	}
}
