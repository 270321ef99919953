package track

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observe/oom"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/history"
	"github.com/kube-actuary/actuary/agent/verify"
)

// This file records OOM kills. kubelet reports one seconds after the container's cgroup has gone, so the limit in force
// is the last one that was seen, and the counters of the pod's cgroup show whose limit it was.

// killedExitCode is that of a process that got SIGKILL.
const killedExitCode = 137

// kills is what is remembered about one pod's OOM kills. The zero kills is for a pod whose containers have never ended.
type kills struct {
	// runs has, by container name, the last run that has ended.
	runs map[string]endedRun
	// counters is from when the last kill was recorded.
	counters oom.Counters
}

type endedRun struct {
	// group and limit are from the last verdict that had the run's cgroup, which was made at seenAt.
	group  string
	limit  actuals.Value[actuals.Bytes]
	seenAt time.Time
	// killedAt is the end of the last run that has been looked into.
	killedAt time.Time
}

func (k *kills) set(container string, run endedRun) {
	if k.runs == nil {
		k.runs = map[string]endedRun{}
	}
	k.runs[container] = run
}

// noteEndedRuns keeps the memory limit of each container that has stopped between two verdicts.
func (k *kills) noteEndedRuns(before, after *verify.Pod) {
	for i := range before.Containers {
		then := &before.Containers[i]
		now := after.Container(then.Name)
		goesOn := now != nil && now.ID == then.ID && now.Running && !now.Kernel.Limits.Memory.IsAbsent()
		if then.Cgroup != nil && !then.Kernel.Limits.Memory.IsAbsent() && !goesOn {
			k.set(then.Name, endedRun{group: then.Cgroup.Path, limit: then.Kernel.Limits.Memory, seenAt: before.JudgedAt, killedAt: k.runs[then.Name].killedAt})
		}
	}
}

// recordKills records the OOM kills that are new in a pod's status.
func (p pass) recordKills(pod *trackedPod) {
	if pod.layers.Object == nil {
		return
	}
	isFirstSight := !pod.wasSeenInAPI()
	if !isFirstSight {
		pod.kills.noteEndedRuns(pod.previous, pod.result)
	}
	var killed []kubelet.Container
	hasRestarted := false
	for _, container := range kubelet.Containers(pod.layers.Object) {
		hasRestarted = hasRestarted || container.Status.RestartCount > 0
		exit := container.LastExit()
		mayBeOOMKill := exit != nil && (container.WasOOMKilled() || exit.ExitCode == killedExitCode)
		if mayBeOOMKill && !exit.FinishedAt.Time.Equal(pod.kills.runs[container.Name].killedAt) {
			killed = append(killed, container)
		}
	}
	needsBaseline := isFirstSight && hasRestarted
	if len(killed) == 0 && !needsBaseline {
		return
	}
	before := pod.kills.counters
	p.readCounters(pod)
	if isFirstSight {
		// Nobody knows which of the kills that they count was the last.
		before = pod.kills.counters
	}
	for _, container := range killed {
		p.recordKill(pod, container, before)
		pod.kills.set(container.Name, endedRun{killedAt: container.LastExit().FinishedAt.Time})
	}
}

// readCounters leaves them as they are if the pod's cgroup has gone.
func (p pass) readCounters(pod *trackedPod) {
	if p.options.CgroupFiles == nil || pod.layers.Cgroup == nil {
		return
	}
	if counters, err := oom.Read(p.options.CgroupFiles, pod.layers.Cgroup.Path); err == nil {
		pod.kills.counters = counters
	}
}

func (p pass) recordKill(pod *trackedPod, container kubelet.Container, before oom.Counters) {
	exit := container.LastExit()
	counters := pod.kills.counters
	// containerd can miss a kill if the cgroup goes too quickly, and then gives the reason Error.
	isOOMKill := container.WasOOMKilled() || counters.Kills > before.Kills
	kill := report.Change{
		At: cmp.Or(exit.FinishedAt.Time, p.now), Kind: report.OOMKilled, Namespace: pod.result.Namespace, Pod: pod.result.Name, UID: pod.uid,
		Container: container.Name, Field: report.MemoryLimit, ImposedBy: counters.ImposedSince(before),
	}
	isRecorded := slices.ContainsFunc(p.options.History.Of(pod.uid), func(change report.Change) bool {
		return change.Kind == kill.Kind && change.Container == kill.Container && change.At.Equal(kill.At)
	})
	if !isOOMKill || isRecorded || p.now.Sub(kill.At) > history.Retention {
		return
	}
	if !pod.wasSeenInAPI() {
		kill.Unwatched = !p.clock.hasLooked
	} else {
		p.addLimitInForce(&kill, pod, exit)
	}
	p.record(kill)
}

func (p pass) addLimitInForce(kill *report.Change, pod *trackedPod, exit *corev1.ContainerStateTerminated) {
	if then := pod.previous.Container(kill.Container); then != nil {
		kill.From.Memory = then.Allocated.Limits.Memory
	}
	podLimit := cmp.Or(pod.result.Kernel.Limits.Memory, pod.previous.Kernel.Limits.Memory)
	switch kill.ImposedBy {
	case report.AtNode:
		// The node's memory as a whole has no limit to give.
	case report.AtPod:
		kill.From.Memory = pod.previous.Allocated.Limits.Memory
		kill.To.Memory = podLimit
	case report.AtContainer:
		p.addLimitOfRun(kill, pod, exit)
	default:
		p.addLimitOfRun(kill, pod, exit)
		if podLimit.Less(kill.To.Memory) {
			kill.To.Memory = podLimit
			kill.Writer = report.Writer{}
		}
	}
}

// addLimitOfRun adds the limit of the container's own cgroup. It adds none if the run began and ended between two passes.
func (p pass) addLimitOfRun(kill *report.Change, pod *trackedPod, exit *corev1.ContainerStateTerminated) {
	run := pod.kills.runs[kill.Container]
	if run.limit.IsAbsent() || run.seenAt.Before(exit.StartedAt.Time) {
		return
	}
	kill.To.Memory = run.limit
	write, wasWritten := p.writeSince(run.group, report.MemoryLimit, run.seenAt)
	if wasWritten && write.MemoryLimit != run.limit {
		kill.Writer = write.Writer
	}
	if wasWritten && !write.MemoryLimit.IsAbsent() {
		kill.To.Memory = write.MemoryLimit
		return
	}
	// A container cannot have reached a limit that its whole pod has never come near.
	peak := pod.kills.counters.Peak
	neverCameNear := peak > 0 && actuals.Of(peak+peak/10).Less(run.limit)
	kill.LimitWasLower = kill.ImposedBy == report.AtContainer && (neverCameNear || run.limit.IsUnlimited())
	// fanotify drops a write whose cgroup has gone before the agent takes the event.
	if kill.LimitWasLower && p.options.Writes != nil && !wasWritten {
		kill.Writer = unseenWriter()
	}
}
