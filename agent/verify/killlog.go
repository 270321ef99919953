package verify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// A kill is dated by the counters of the pod's cgroup, and judged by the limits of that time. kubelet reports it seconds
// after the container's cgroup has gone, and not at all if the container lives on. So each verdict hands the next one
// what it has read.

// KillLog is what is remembered about one pod's OOM kills. The zero KillLog has seen nothing. Its exported methods
// return a new one.
type KillLog struct {
	hasLooked bool
	// runs has an entry for each container whose cgroup has been read, or that has been killed.
	runs []lastReading
	// counted is what the pod's cgroup last showed, and explained the part of that whose victims are known.
	counted, explained cgroup.OOM
	// countedAt is when the first of the rest was seen. It is zero for kills from before the first look.
	countedAt time.Time
	// imposedBy is whose limit caused the last kills that were counted, and usage what the pod held after them.
	imposedBy report.Level
	usage     map[string]cgroup.Usage
	// latest has each container's last kill below its limit, and its last other one.
	latest []report.Change
}

// lastReading is what was last read of a container's cgroup.
type lastReading struct {
	container, group string
	seenAt           time.Time
	generation       int64
	// limit and podLimit are the kernel's. allocated and podAllocated are the lowest that were right then.
	limit, podLimit, allocated, podAllocated memoryValue
	isResizing, hasOwnCgroups                bool
	// wasWrittenUnread says that the limit was written since, and that the cgroup was gone before it could be read.
	wasWrittenUnread bool
	// processKills is the part of the cgroup's own count that has been recorded.
	processKills int64

	// endedAt is the end of the last run that has been looked into, and kills counts those of all runs.
	endedAt time.Time
	kills   int64
}

// Write is who last wrote a cgroup's memory limit, and what.
type Write struct {
	Writer report.Writer
	// Limit is absent if the cgroup had gone before it could be read.
	Limit memoryValue
}

// UnseenWriter stands for whoever made a change while writes were watched, and was not seen.
func UnseenWriter() report.Writer { return report.Writer{Unknown: "its write was not seen"} }

// HasLooked reports whether the pod's kills have been judged before.
func (k KillLog) HasLooked() bool { return k.hasLooked }

// WithRecorded returns the log with the kills in a timeline that an earlier agent has left.
func (k KillLog) WithRecorded(timeline []report.Change) KillLog {
	k = k.clone()
	for _, change := range timeline {
		if change.Kind == report.OOMKilled {
			k.add(change)
		}
	}
	return k
}

// WithWrite returns the log with a write to a memory limit, if that is of one of the pod's runs.
func (k KillLog) WithWrite(write cgroup.LimitWrite) KillLog {
	// crun has the processes in a child of the container's cgroup.
	i := slices.IndexFunc(k.runs, func(run lastReading) bool { return run.group != "" && strings.HasPrefix(write.Path, run.group) })
	if i < 0 {
		return k
	}
	k = k.clone()
	run := &k.runs[i]
	written := cmp.Or(kubelet.MemoryLimit{Max: write.Limit}.Value(), run.limit)
	run.wasWrittenUnread = write.Limit.IsAbsent()
	// The kernel tells of a write only after the kill that it causes. One that raises the limit has caused none.
	if !k.isOpen() || written.Less(run.limit) {
		run.limit = written
	}
	return k
}

func (k KillLog) clone() KillLog {
	k.runs = slices.Clone(k.runs)
	k.latest = slices.Clone(k.latest)
	return k
}

// isOpen reports whether the kernel has counted a kill whose victim is not known yet.
func (k *KillLog) isOpen() bool { return k.counted.Kills > k.explained.Kills }

func (k *KillLog) runOf(container string) *lastReading {
	i := slices.IndexFunc(k.runs, func(run lastReading) bool { return run.container == container })
	if i < 0 {
		i = len(k.runs)
		k.runs = append(k.runs, lastReading{container: container})
	}
	return &k.runs[i]
}

func (k *KillLog) add(kill report.Change) {
	isEarlier := func(other report.Change) bool {
		return other.Container == kill.Container && other.BelowLimit == kill.BelowLimit
	}
	k.latest = append(slices.DeleteFunc(k.latest, isEarlier), kill)
	k.runOf(kill.Container).kills += kill.Kills()
}

// count takes a reading of the pod's cgroup.
func (k *KillLog) count(group *cgroup.PodGroups, now time.Time) {
	// Zeros are also what a source gives that has no counters.
	if group == nil || group.OOM.Kills == 0 {
		return
	}
	if group.OOM.Kills < k.counted.Kills {
		// The cgroup has been made anew.
		k.counted = cgroup.OOM{}
		k.explained = cgroup.OOM{}
	}
	if !k.isOpen() && k.hasLooked {
		k.countedAt = now
	}
	k.counted = group.OOM
	if k.isOpen() {
		k.imposedBy = imposedSince(k.explained, k.counted)
		k.usage = group.Usage
	}
}

// imposedSince returns whose limit caused the kills between two readings. It is empty if more than one limit was reached.
func imposedSince(before, now cgroup.OOM) report.Level {
	podWasFull := now.AtPod > before.AtPod
	containerWasFull := now.Below > before.Below
	switch {
	case podWasFull && containerWasFull:
		return ""
	case podWasFull:
		return report.AtPod
	case containerWasFull:
		return report.AtContainer
	default:
		return report.AtNode
	}
}

// noteRuns keeps the memory limits of each container that runs. While a kill is open, those of its time stay.
func (p *Check) noteRuns() {
	k := &p.result.KillLog
	for _, c := range p.containers {
		if c.entry.Cgroup == nil {
			continue
		}
		last := k.runOf(c.Name)
		now := p.readingOf(c)
		now.endedAt = last.endedAt
		now.kills = last.kills
		if now.group == last.group {
			now.processKills = last.processKills
		}
		if !k.isOpen() || last.group == "" {
			*last = now
		}
	}
}

func (p *Check) readingOf(c *containerCheck) lastReading {
	read := lastReading{
		container: c.Name, group: c.group.Path, seenAt: p.now, generation: p.pod.Generation,
		limit: c.entry.Kernel.Limits.Memory, podLimit: p.entry.Kernel.Limits.Memory,
		allocated: c.entry.Allocated.Limits.Memory, podAllocated: p.entry.Allocated.Limits.Memory,
		isResizing: p.resize.IsMoving(), hasOwnCgroups: c.cgroup.Nested != nil,
	}
	if p.unknownRules() != "" {
		read.allocated = cmp.Or(c.entry.Runtime.Limits.Memory, read.limit)
		read.podAllocated = read.podLimit
	}
	if read.isResizing {
		read.allocated = read.allocated.Lower(read.limit)
		read.podAllocated = read.podAllocated.Lower(read.podLimit)
	}
	return read
}
