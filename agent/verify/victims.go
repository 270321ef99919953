package verify

import (
	"cmp"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file finds out whom the kernel has killed: a container, or only some of its processes.

const (
	// killedExitCode is that of a process that got SIGKILL.
	killedExitCode = 137
	// exitFollowsKillWithin is how long a container can take to end after the kernel has counted its kill.
	exitFollowsKillWithin = 10 * time.Second
	// survivesAfter is how long a container must run on after a kill for that to have hit only a process.
	survivesAfter = 3 * time.Second
	// statusFollowsWithin is how long kubelet gets to report the end of a container.
	statusFollowsWithin = 30 * time.Second
	// oldestKill is the age up to which a kill in a pod's status is recorded. The history keeps none for longer.
	oldestKill = 24 * time.Hour
)

// findKills records the kills that are new since the last verdict.
func (p *Check) findKills() {
	k := &p.result.KillLog
	*k = k.clone()
	k.count(p.cgroup, p.now)
	hasEnded := p.findEndedRuns()
	switch {
	case !k.hasLooked:
		p.findEarlierKills()
	case !k.isOpen():
		// Nothing has happened.
	case hasEnded:
		p.findProcessKills()
	case !p.findUnreportedKills():
		return
	}
	k.explained = k.counted
	k.hasLooked = true
}

// findEndedRuns records the kills that status shows, and reports whether one of them accounts for the counters.
func (p *Check) findEndedRuns() (found bool) {
	k := &p.result.KillLog
	ended := slices.DeleteFunc(slices.Clone(p.containers), func(c *containerCheck) bool {
		exit := c.LastExit()
		mayBeOOMKill := exit != nil && (c.WasOOMKilled() || exit.ExitCode == killedExitCode)
		return !mayBeOOMKill || exit.FinishedAt.Time.Equal(k.runOf(c.Name).endedAt)
	})
	// containerd can miss a kill if the cgroup goes too quickly, and then gives the reason Error. The counters show such a
	// kill, unless another container's accounts for them.
	countersShowKill := k.isOpen() && !slices.ContainsFunc(ended, func(c *containerCheck) bool { return c.WasOOMKilled() })
	for _, c := range ended {
		exit := c.LastExit()
		k.runOf(c.Name).endedAt = exit.FinishedAt.Time
		isDated := k.isOpen() && k.hasLooked
		followsCount := isDated && exit.FinishedAt.Sub(k.countedAt) < exitFollowsKillWithin
		mayBeCounted := followsCount || (!k.hasLooked && c.Status.RestartCount <= 1)
		// containerd gives the reason OOMKilled if any process of the run was ever killed, however the run ends.
		endedByKill := exit.ExitCode != 0 && (followsCount || (!isDated && exit.ExitCode == killedExitCode))
		switch {
		case !c.WasOOMKilled() && (!countersShowKill || !mayBeCounted):
			// Something else has sent the signal.
			continue
		case !isDated && p.hasRecordedKillOfLastRun(c):
			continue
		case endedByKill:
			p.record(report.Change{At: cmp.Or(exit.FinishedAt.Time, p.now), Container: c.Name}, exit.StartedAt.Time)
		case isDated:
			p.record(report.Change{At: k.countedAt, Container: c.Name, Processes: 1}, exit.StartedAt.Time)
		default:
			p.recordUndated(report.Change{At: cmp.Or(exit.FinishedAt.Time, p.now), Container: c.Name, Processes: 1})
		}
		found = true
	}
	return found
}

func (p *Check) hasRecordedKillOfLastRun(c *containerCheck) bool {
	exit := c.LastExit()
	return slices.ContainsFunc(p.result.KillLog.latest, func(kill report.Change) bool {
		// A run can start within the second in which the one before it was killed.
		isOfThisRun := kill.At.After(exit.StartedAt.Time) || kill.At.Equal(exit.FinishedAt.Time)
		return isOfThisRun && (kill.Container == c.Name || kill.Container == "")
	})
}

// unrecordedKills returns how many processes of a running container have been killed since the last were recorded.
func (p *Check) unrecordedKills(c *containerCheck) int64 {
	if c.group == nil {
		return 0
	}
	usage, _ := p.layers.Usage(c.group.Path)
	if last := p.result.KillLog.runOf(c.Name); last.group == c.group.Path {
		return usage.OOMKills - last.processKills
	}
	return usage.OOMKills
}

// diesAsOne reports whether a kill takes all the container's processes, as it does unless kubelet has
// singleProcessOOMKill. A kill in a cgroup that the container has made takes only those there.
func (c *containerCheck) diesAsOne() bool {
	k := &c.pod.result.KillLog
	wasGroupKill := k.hasLooked && k.counted.GroupKills > k.explained.GroupKills
	isOneGroup := wasGroupKill
	if record := c.unifiedRecord(); record != nil && !k.hasLooked {
		isOneGroup = record.Unified["memory.oom.group"] == "1"
	}
	return isOneGroup && c.cgroup.Nested == nil
}

// findProcessKills records the kills that running containers have counted, and reports whether there were any.
func (p *Check) findProcessKills() (found bool) {
	k := &p.result.KillLog
	for _, c := range p.containers {
		if killed := p.unrecordedKills(c); killed > 0 && !c.diesAsOne() {
			p.record(report.Change{At: k.countedAt, Container: c.Name, Processes: killed}, c.Status.State.Running.StartedAt.Time)
			p.markRecorded(c)
			found = true
		}
	}
	return found
}

func (p *Check) markRecorded(c *containerCheck) {
	usage, _ := p.layers.Usage(c.group.Path)
	last := p.result.KillLog.runOf(c.Name)
	last.group = c.group.Path
	last.processKills = usage.OOMKills
}

// findUnreportedKills is for counted kills that status does not show. It reports false while it is too early to say.
func (p *Check) findUnreportedKills() bool {
	k := &p.result.KillLog
	age := p.now.Sub(k.countedAt)
	if !p.hasOutlasted(age, survivesAfter) {
		return false
	}
	if p.findProcessKills() {
		return true
	}
	if !p.hasOutlasted(age, statusFollowsWithin) {
		return false
	}
	kill := report.Change{At: k.countedAt, Processes: k.counted.Kills - k.explained.Kills}
	gone := slices.DeleteFunc(slices.Clone(p.containers), func(c *containerCheck) bool { return !c.IsRunning() || c.group != nil || c.isHidden() })
	if len(gone) == 1 {
		// kubelet is down, or far behind.
		kill.Container = gone[0].Name
		kill.Processes = 0
	} else if k.counted.GroupKills > k.explained.GroupKills {
		kill.Processes = k.counted.GroupKills - k.explained.GroupKills
	}
	p.record(kill, time.Time{})
	return true
}

// findEarlierKills is for the kills of processes from before the first look. Nothing shows when they came.
func (p *Check) findEarlierKills() {
	k := &p.result.KillLog
	for _, c := range p.containers {
		killed := p.unrecordedKills(c)
		if killed <= 0 || c.diesAsOne() {
			continue
		}
		for _, earlier := range p.past.Timeline {
			if earlier.Kind == report.OOMKilled && earlier.Container == c.Name && earlier.At.After(c.Status.State.Running.StartedAt.Time) {
				killed -= earlier.Processes
			}
		}
		if killed > 0 {
			p.recordUndated(report.Change{At: p.now, Container: c.Name, Processes: killed})
		}
		p.markRecorded(c)
	}
	hasRun := slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.ID() != "" || c.LastExit() != nil })
	if k.isOpen() && !hasRun && len(k.latest) == 0 && p.cgroup.Occupancy != cgroup.OccupancyUnknown {
		// Only the sandbox has ever run.
		p.recordUndated(report.Change{At: p.now, Processes: k.counted.Kills})
	}
}

// record adds a kill in a run that started at some time.
func (p *Check) record(kill report.Change, startedAt time.Time) {
	kill.ImposedBy = p.result.KillLog.imposedBy
	kill.Unwatched = p.past.WasUnwatched
	p.addLimits(&kill, startedAt)
	p.keep(kill)
}

// recordUndated adds a kill that came some time before kill.At. The limit of that time is known only if the pod never had another.
func (p *Check) recordUndated(kill report.Change) {
	kill.ImposedBy = p.result.KillLog.imposedBy
	kill.Unwatched = true
	if !p.wasResized() && p.unknownRules() == "" {
		kill.From.Memory = p.expected.spec.Containers[kill.Container].Limits.Memory
		if kill.ImposedBy == report.AtPod || kill.Container == "" {
			kill.From.Memory = p.expected.spec.Pod.Limits.Memory
		}
	}
	p.keep(kill)
}

func (p *Check) keep(kill report.Change) {
	if p.now.Sub(kill.At) > oldestKill {
		return
	}
	ref := p.layers.Ref()
	kill.Kind = report.OOMKilled
	kill.Namespace = ref.Namespace
	kill.Pod = ref.Name
	kill.UID = ref.UID
	kill.Field = report.MemoryLimit
	if !kill.BelowLimit && kill.ImposedBy != report.AtNode {
		p.addHolder(&kill)
	}
	p.result.KillLog.add(kill)
	p.result.Kills = append(p.result.Kills, kill)
}
