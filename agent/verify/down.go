package verify

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/kubelet/crio"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// A limit that is far too low kills a container within seconds, and its cgroup goes with it. This file keeps such a
// fault in sight between two runs.

func (c *containerCheck) checkWhileDown() {
	c.markUnseen("")
	c.pod.result.NotChecked = c.own(unverifiable("", ContainerDown))
	c.keepFindingsOfLastRun()
	c.followToLaterRun()
	if !c.lastRunHadThisAllocation() || c.isHiddenWhileDown() {
		return
	}
	checkLimitOfLastRun(c, memoryLimit)
	if c.quotaExemption() == nil && c.byCRIO == (crio.Changes{}) {
		checkLimitOfLastRun(c, cpuLimit)
	}
}

// followToLaterRun is for a status that lags so far that the runtime has removed the run which it names.
// kubelet removes a run only when there is a later one.
func (c *containerCheck) followToLaterRun() {
	if c.runtime != nil {
		return
	}
	listed := c.pod.layers.Containers()
	if i := slices.IndexFunc(listed, func(run cri.Container) bool { return run.Name == c.Name }); i >= 0 {
		c.runtime = &listed[i]
	}
}

// isHiddenWhileDown is isHidden without the guess from a missing cgroup, as no container that is down has one.
func (c *containerCheck) isHiddenWhileDown() bool {
	return c.pod.isSandboxed() || namesSandbox(c.runtime.RuntimeType)
}

// keepFindingsOfLastRun repeats the wrong values that the container had while it ran. Only its next run can end them.
func (c *containerCheck) keepFindingsOfLastRun() {
	for _, open := range c.pod.past.Open {
		stillApplies := open.allocated == c.entry.Allocated && !open.Away
		if open.Container == c.Name && open.IsWrongValue() && stillApplies {
			c.pod.add(open.Copy())
		}
	}
}

// lastRunHadThisAllocation reports whether the record of the last run can be compared with the allocation. It cannot
// if the container was resized while it was down: the next run gets the new size.
func (c *containerCheck) lastRunHadThisAllocation() bool {
	if c.record() == nil || !c.pod.resize.IsSettled() {
		return false
	}
	if !c.pod.wasResized() {
		return true
	}
	exit := c.LastExit()
	wasResizedSinceStart := exit == nil || kubelet.LastResize(c.pod.pod).After(exit.StartedAt.Time)
	return c.wasCreatedAtAllocation() && !wasResizedSinceStart
}

func checkLimitOfLastRun[T actuals.Unit](c *containerCheck, kind limitKind[T]) {
	allocated := kind.of(c.entry.Allocated.Limits)
	rules := kind.in(c.pod.node, cgroup.Group{}, 0)
	// The OCI spec is the last of the records, and is what the container ran with.
	records := c.records()
	applied := records[len(records)-1]
	if allocated.IsAbsent() || rules.IsRightRecord(allocated, applied) {
		return
	}
	c.entry.Runtime = kubelet.FromRecord(applied)
	finding := mismatch(actuals.RuntimeMismatch, kind.field, kind.value(allocated), kind.value(kind.of(c.entry.Runtime.Limits)))
	finding.Detail = InLastRun
	finding.UID = c.pod.entry.UID
	if Find(c.pod.result.Candidates, c.own(finding).Key()) == nil {
		c.raiseMismatch(finding)
	}
}
