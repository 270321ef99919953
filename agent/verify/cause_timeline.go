package verify

import (
	"fmt"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// This file has the causes that only a pod's timeline shows.

// changesOfThisRun returns the changes to the finding's field at one layer, since its container last started.
func (q *inquiry) changesOfThisRun(layer report.Stage) []report.Change {
	// The timeline lacks a restart that came while no agent ran.
	var startedAt time.Time
	if q.container != nil && q.container.IsRunning() {
		startedAt = q.container.Status.State.Running.StartedAt.Time
	}
	var changes []report.Change
	for _, change := range q.timeline {
		switch {
		case change.Container != q.finding.Container || change.At.Before(startedAt):
			// It is about another container, or another run.
		case change.Kind == report.Restarted:
			changes = nil
		case change.Kind == report.ValueChanged && change.Field == q.finding.Field && change.Stage == layer:
			changes = append(changes, change)
		}
	}
	return changes
}

// isRoundedFrom reports whether the kernel can hold a value for an allocated one: systemd rounds a quota up by less
// than 10m, and the kernel rounds memory down by less than a page.
func (q *inquiry) isRoundedFrom(held, allocated report.Value) bool {
	const quotaStep actuals.Millicores = 10
	heldCPU, hasCPU := held.CPU.Get()
	heldMemory, hasMemory := held.Memory.Get()
	cpu, _ := allocated.CPU.Get()
	memory, _ := allocated.Memory.Get()
	switch {
	case hasCPU && cpu > 0:
		return heldCPU >= cpu && heldCPU < cpu+quotaStep
	case hasMemory && memory > 0:
		return heldMemory <= memory && heldMemory > memory-q.facts.pageSize
	default:
		return held == allocated
	}
}

// departures returns the changes in which the kernel went from the right value to another, under this allocation.
func (q *inquiry) departures() []report.Change {
	var allocatedAt time.Time
	if resizes := q.changesOfThisRun(report.InAllocation); len(resizes) > 0 {
		allocatedAt = resizes[len(resizes)-1].At
	}
	return slices.DeleteFunc(q.changesOfThisRun(report.InKernel), func(change report.Change) bool {
		return change.At.Before(allocatedAt) || !q.isRoundedFrom(change.From, q.finding.Expected)
	})
}

func (q *inquiry) changedFromOutside() (explanation, advice string, isShown bool) {
	departures := q.departures()
	if len(departures) == 0 {
		return "", "", false
	}
	last := departures[len(departures)-1]
	how := "wrote the cgroup"
	if q.finding.Disagrees == report.InRuntime {
		how = "changed it through the runtime"
	}
	explanation = fmt.Sprintf("The value was right until %s. Then something %s, with no resize.", clock(last.At), how)
	findIt := "Find what ran on the node at that time. To name the next writer, run `sudo actuary verify --watch` there."
	if writer := q.lastWriter(); writer != (report.Writer{}) {
		explanation += " " + aboutWriter(writer)
		findIt = "Find what ran on the node at that time."
		if writer.Unknown == "" && !writesForOthers(writer) {
			findIt = "Stop that writer, or declare it as a known one."
		}
	} else {
		explanation += " Who did is not known, as writes were not being watched."
	}
	if len(departures) > 1 || q.wasWrongInAnEarlierRun() {
		return explanation + " It has done so before.", "Find what changes it, and stop that or declare it as a known writer. A repair or a restart will not last.", true
	}
	return explanation, findIt + " " + q.repairAdvice(), true
}

// lastWriter returns who gave the cgroup its present value. It is zero if writes were not watched then.
func (q *inquiry) lastWriter() report.Writer {
	changes := q.changesOfThisRun(report.InKernel)
	last := changes[len(changes)-1]
	// A request is known only as a range. Any other value may have been written again while no agent ran.
	if last.To != q.finding.Actual && q.finding.ActualRange == nil {
		return report.Writer{}
	}
	return last.Writer
}

func aboutWriter(writer report.Writer) string {
	if writesForOthers(writer) {
		return fmt.Sprintf("It was written by %s, for a caller that cannot be known.", writer)
	}
	return fmt.Sprintf("It was written by %s.", writer)
}

// writesForOthers recognises the programs behind `systemctl set-property` and `crictl update`.
func writesForOthers(writer report.Writer) bool {
	return slices.Contains([]string{"systemd", "runc", "crun"}, writer.Program)
}

// wasWrongInAnEarlierRun reports whether the container had this same wrong value, restarted, and has it still. A
// finding that ended in between does not count: that restart cured it.
func (q *inquiry) wasWrongInAnEarlierRun() bool {
	isOpen := false
	hasSurvivedRestart := false
	for _, change := range q.timeline {
		isSameValue := change.Field == q.finding.Field && change.To == q.finding.Actual
		switch {
		case change.Container != q.finding.Container:
			// It is about another container.
		case change.Kind == report.FindingStarted && isSameValue:
			isOpen = true
		case change.Kind == report.FindingEnded && change.Field == q.finding.Field:
			isOpen = false
			hasSurvivedRestart = false
		case change.Kind == report.Restarted && isOpen:
			hasSurvivedRestart = true
		}
	}
	return hasSurvivedRestart
}

// resizeNeverApplied is for a cgroup that has held one value from before a resize until now.
func (q *inquiry) resizeNeverApplied() (explanation, advice string, isShown bool) {
	resizes := q.changesOfThisRun(report.InAllocation)
	slices.Reverse(resizes)
	i := slices.IndexFunc(resizes, func(resize report.Change) bool { return q.couldBeHeldFor(resize.From) })
	if i < 0 {
		return "", "", false
	}
	resize := resizes[i]
	hasMovedSince := slices.ContainsFunc(q.changesOfThisRun(report.InKernel), func(change report.Change) bool { return change.At.After(resize.At) })
	if q.container == nil {
		return fmt.Sprintf("kubelet never applied the resize of %s to the pod's cgroup, which still has the old value.", clock(resize.At)),
			"Read kubelet's log from that time. " + recreatePod, !hasMovedSince
	}
	return fmt.Sprintf("The runtime never applied the resize of %s. It reported success, and the cgroup still has the old value.", clock(resize.At)),
		"Read the runtime's log from that time. " + q.repairAdvice(), !hasMovedSince
}

// couldBeHeldFor reports whether the finding's actual value is what an earlier allocation leads to.
func (q *inquiry) couldBeHeldFor(allocated report.Value) bool {
	if within := q.finding.ActualRange; within != nil {
		request, _ := allocated.CPU.Get()
		return within.Min <= request && request <= within.Max
	}
	return q.isRoundedFrom(q.finding.Actual, allocated)
}
