package track

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/history"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file records OOM kills, and tells those below the allocated limit from the rest. kubelet reports a kill seconds
// after the container's cgroup has gone. What is left is the limit that was last read, any write to it that the kernel
// told of, and the counters of the pod's cgroup.

const (
	// killedExitCode is that of a process that got SIGKILL.
	killedExitCode = 137
	// exitFollowsKillWithin is how long a container can take to end after the kernel has counted its kill.
	exitFollowsKillWithin = 10 * time.Second
	// resizeIsSeenWithin is how long after a resize kubelet may still start a container at the old size.
	resizeIsSeenWithin = time.Minute
)

type memoryValue = actuals.Value[actuals.Bytes]

// kills is what is remembered about one pod's OOM kills.
type kills struct {
	// runs has an entry for each container whose cgroup has been read, or that has been killed.
	runs []run
	// counted is what the pod's cgroup last showed, since countedAt. explained is the same at the last kill that was looked into.
	counted, explained cgroup.OOM
	countedAt          time.Time
	// belowLimit has each container's last kill below its limit.
	belowLimit []report.Change
}

// run is what was last read of a container's cgroup.
type run struct {
	container, group string
	seenAt           time.Time
	generation       int64
	// limit and podLimit are the kernel's. allocated and podAllocated are the lowest that were right then.
	limit, podLimit, allocated, podAllocated memoryValue
	isResizing, hasOwnCgroups                bool
	// wasWrittenUnread says that the limit was written since, and that the cgroup was gone before it could be read.
	wasWrittenUnread bool
	// endedAt is the end of the last run that has been looked into.
	endedAt time.Time
}

func (k *kills) runOf(container string) *run {
	i := slices.IndexFunc(k.runs, func(r run) bool { return r.container == container })
	if i < 0 {
		i = len(k.runs)
		k.runs = append(k.runs, run{container: container})
	}
	return &k.runs[i]
}

// noteRuns keeps the memory limits of each container that runs.
func (k *kills) noteRuns(verdict *verify.Pod, now time.Time) {
	for i := range verdict.Containers {
		container := &verdict.Containers[i]
		if container.Cgroup == nil {
			continue
		}
		last := k.runOf(container.Name)
		*last = run{
			container: container.Name, group: container.Cgroup.Path, seenAt: now, generation: verdict.Generation, endedAt: last.endedAt,
			limit: container.Kernel.Limits.Memory, podLimit: verdict.Kernel.Limits.Memory,
			allocated: container.Allocated.Limits.Memory, podAllocated: verdict.Allocated.Limits.Memory,
			isResizing: verdict.Resize.IsMoving(), hasOwnCgroups: verdict.Runs[i].Cgroup.Nested != nil,
		}
		if last.isResizing {
			last.allocated = last.allocated.Lower(last.limit)
			last.podAllocated = last.podAllocated.Lower(last.podLimit)
		}
	}
}

// noteWrites takes the writes to the limits of this pod's runs, from among all.
func (k *kills) noteWrites(writes []cgroup.LimitWrite) {
	for _, write := range writes {
		for i := range k.runs {
			// crun has the processes in a child of the container's cgroup.
			if last := &k.runs[i]; last.group != "" && strings.HasPrefix(write.Path, last.group) {
				last.wasWrittenUnread = write.Limit.IsAbsent()
				last.limit = cmp.Or(kubelet.MemoryLimit{Max: write.Limit}.Value(), last.limit)
			}
		}
	}
}

// recordKills records the OOM kills that are new in a pod's status.
func (p pass) recordKills(pod *trackedPod) {
	k := &pod.kills
	if group := pod.layers.Cgroup; group != nil {
		if group.OOM.Kills != k.counted.Kills {
			k.countedAt = p.now
		}
		k.counted = group.OOM
	}
	if !pod.wasSeenInAPI() {
		for _, change := range p.options.History.Of(pod.uid) {
			k.noteIfBelowLimit(change)
		}
	}
	killed := slices.DeleteFunc(kubelet.Containers(pod.layers.Object), func(container kubelet.Container) bool {
		exit := container.LastExit()
		mayBeOOMKill := exit != nil && (container.WasOOMKilled() || exit.ExitCode == killedExitCode)
		return !mayBeOOMKill || exit.FinishedAt.Time.Equal(k.runOf(container.Name).endedAt)
	})
	// containerd can miss a kill if the cgroup goes too quickly, and then gives the reason Error. The counters show such a
	// kill, unless another container's accounts for them.
	countersShowKill := k.counted.Kills > k.explained.Kills && !slices.ContainsFunc(killed, kubelet.Container.WasOOMKilled)
	for _, container := range killed {
		exit := container.LastExit()
		isTheCountedOne := exit.FinishedAt.Sub(k.countedAt) < exitFollowsKillWithin && (pod.wasSeenInAPI() || container.Status.RestartCount <= 1)
		if container.WasOOMKilled() || (countersShowKill && isTheCountedOne) {
			p.recordKill(pod, container)
		}
		k.runOf(container.Name).endedAt = exit.FinishedAt.Time
	}
	if len(killed) > 0 {
		k.explained = k.counted
	}
}

func (k *kills) noteIfBelowLimit(change report.Change) {
	if change.BelowLimit {
		isEarlier := func(kill report.Change) bool { return kill.Container == change.Container }
		k.belowLimit = append(slices.DeleteFunc(slices.Clone(k.belowLimit), isEarlier), change)
	}
}

func (p pass) recordKill(pod *trackedPod, container kubelet.Container) {
	ref := pod.layers.Ref()
	kill := report.Change{
		At: cmp.Or(container.LastExit().FinishedAt.Time, p.now), Kind: report.OOMKilled, Namespace: ref.Namespace, Pod: ref.Name, UID: ref.UID,
		Container: container.Name, Field: report.MemoryLimit, ImposedBy: imposedSince(pod.kills.explained, pod.kills.counted),
		Unwatched: !pod.wasSeenInAPI() && !p.clock.hasLooked,
	}
	isRecorded := slices.ContainsFunc(p.options.History.Of(pod.uid), func(change report.Change) bool {
		return change.Kind == kill.Kind && change.Container == kill.Container && change.At.Equal(kill.At)
	})
	if isRecorded || p.now.Sub(kill.At) > history.Retention {
		return
	}
	p.addLimits(&kill, pod, container)
	pod.kills.noteIfBelowLimit(kill)
	p.record(kill)
}

// imposedSince returns whose limit caused the kills between two readings. It is empty if there were none, or if more
// than one limit was reached.
func imposedSince(before, now cgroup.OOM) report.Level {
	podWasFull := now.AtPod > before.AtPod
	containerWasFull := now.Below > before.Below
	switch {
	case now.Kills <= before.Kills || (podWasFull && containerWasFull):
		return ""
	case podWasFull:
		return report.AtPod
	case containerWasFull:
		return report.AtContainer
	default:
		return report.AtNode
	}
}
