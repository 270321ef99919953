package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// This file has the causes that only a pod's timeline shows.

// changesOfThisRun returns the changes to the finding's field at one layer, since its container last started.
func (d *diagnosis) changesOfThisRun(layer report.Stage) []report.Change {
	// The timeline lacks a restart that came while no agent ran.
	var startedAt time.Time
	if d.run != nil && d.run.IsRunning() {
		startedAt = d.run.Status.State.Running.StartedAt.Time
	}
	var changes []report.Change
	for _, change := range d.timeline {
		switch {
		case change.Container != d.Container || change.At.Before(startedAt):
			// It is about another container, or another run.
		case change.Kind == report.Restarted:
			changes = nil
		case change.Kind == report.ValueChanged && change.Field == d.Field && change.Stage == layer:
			changes = append(changes, change)
		}
	}
	return changes
}

// isRoundedFrom reports whether the kernel can hold a value for an allocated one: systemd rounds a quota up by less
// than 10m, and the kernel rounds memory down by less than a page.
func (d *diagnosis) isRoundedFrom(held, allocated report.Value) bool {
	const quotaStep actuals.Millicores = 10
	heldCPU, hasCPU := held.CPU.Get()
	heldMemory, hasMemory := held.Memory.Get()
	cpu, _ := allocated.CPU.Get()
	memory, _ := allocated.Memory.Get()
	switch {
	case hasCPU && cpu > 0:
		return heldCPU >= cpu && heldCPU < cpu+quotaStep
	case hasMemory && memory > 0:
		return heldMemory <= memory && heldMemory > memory-d.pod.Node.PageSize
	default:
		return held == allocated
	}
}

// couldBeHeldFor reports whether the finding's actual value is what another allocation leads to.
func (d *diagnosis) couldBeHeldFor(allocated report.Value) bool {
	if within := d.ActualRange; within != nil {
		request, isSet := allocated.CPU.Get()
		return isSet && within.Min <= request && request <= within.Max
	}
	return d.isRoundedFrom(d.Values.Actual, allocated)
}

// departures returns the changes in which the kernel went from the right value to another, under this allocation.
func (d *diagnosis) departures() []report.Change {
	var allocatedAt time.Time
	if resizes := d.changesOfThisRun(report.InAllocation); len(resizes) > 0 {
		allocatedAt = resizes[len(resizes)-1].At
	}
	return slices.DeleteFunc(d.changesOfThisRun(report.InKernel), func(change report.Change) bool {
		// A resize of any field rewrites the files of others too, so what changed during one shows no outside writer.
		mayBeOfAResize := d.wasResized() && !change.NoResize
		return mayBeOfAResize || change.At.Before(allocatedAt) || !d.isRoundedFrom(change.From, d.Values.Expected)
	})
}

func (d *diagnosis) hasChangedFromOutside() bool { return len(d.departures()) > 0 }

// changeFromOutside dates the value that the cgroup has now, which need not be the first wrong one.
func (d *diagnosis) changeFromOutside() string {
	changes := d.changesOfThisRun(report.InKernel)
	last := changes[len(changes)-1]
	// Which request a weight is shown as depends on the other layers. Any other value may have been written again while no agent ran.
	if last.To != d.Values.Actual && d.Field != report.CPURequest {
		return "The value was right at first, and has been changed with no resize. The last change was not seen."
	}
	how := "wrote this value to the cgroup"
	if d.Disagrees == report.InRuntime {
		how = "set this value through the runtime"
	}
	explanation := fmt.Sprintf("The value was right at first. At %s something %s, with no resize. %s", clock(last.At), how, aboutWriter(last.Writer))
	if d.hasComeBack() {
		explanation += " It has done so before."
	}
	return explanation
}

func (d *diagnosis) hasComeBack() bool { return len(d.departures()) > 1 || d.wasWrongInAnEarlierRun() }

func (d *diagnosis) stopWriterOrRepair() Step {
	if d.hasComeBack() {
		return StopWriter
	}
	return d.mildestRepair()
}

func aboutWriter(writer report.Writer) string {
	// These are the programs behind `systemctl set-property` and `crictl update`.
	writesForOthers := slices.Contains([]string{"systemd", "runc", "crun"}, writer.Program)
	switch {
	case writer == report.Writer{}:
		return "Who did is not known, as writes were not being watched."
	case writesForOthers:
		return fmt.Sprintf("It was written by %s, for a caller that cannot be known.", writer)
	default:
		return fmt.Sprintf("It was written by %s.", writer)
	}
}

// wasWrongInAnEarlierRun reports whether the container had this same wrong value, restarted, and has it still. A
// finding that ended in between does not count: that restart cured it.
func (d *diagnosis) wasWrongInAnEarlierRun() bool {
	isOpen := false
	hasSurvivedRestart := false
	for _, change := range d.timeline {
		switch {
		case change.Container != d.Container:
			// It is about another container.
		case change.Kind == report.Restarted:
			hasSurvivedRestart = isOpen
		case change.Field != d.Field || change.Reason.Fault() != d.Reason.Fault():
			// It is about another finding, or none.
		case change.Kind == report.FindingStarted && change.To == d.Values.Actual:
			isOpen = true
		default:
			isOpen = false
			hasSurvivedRestart = false
		}
	}
	return hasSurvivedRestart
}

// missedAt returns the time of a resize from whose old size the cgroup has not moved. It is zero if there is none.
func (d *diagnosis) missedAt() time.Time {
	for _, resize := range slices.Backward(d.changesOfThisRun(report.InAllocation)) {
		if !d.couldBeHeldFor(resize.From) {
			continue
		}
		if slices.ContainsFunc(d.changesOfThisRun(report.InKernel), func(change report.Change) bool { return change.At.After(resize.At) }) {
			break
		}
		return resize.At
	}
	return time.Time{}
}

func (d *diagnosis) hasMissedAResize() bool { return !d.missedAt().IsZero() }

func (d *diagnosis) missedResize() string {
	at := clock(d.missedAt())
	switch {
	case d.container == nil:
		return fmt.Sprintf("kubelet never applied the resize of %s to the pod's cgroup, which still has the old value.", at)
	case d.Disagrees == report.InRuntime:
		return fmt.Sprintf("The resize of %s is neither in the runtime's record nor in the cgroup, though kubelet calls it done.", at)
	default:
		return fmt.Sprintf("The resize of %s never reached the cgroup, though the runtime reported success.", at)
	}
}
