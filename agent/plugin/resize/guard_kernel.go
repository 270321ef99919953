package resize

import (
	"cmp"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
)

// This file has the checks of a write against what the kernel holds, whatever the spec says.

const (
	// usageMargin is the part of a limit, as a divisor, that is kept in hand, as usage can grow between the reading and the write.
	usageMargin = 10
	// oldestUsage is how old a figure may be when its report is made. The agent's is new, and kubelet's can be older.
	oldestUsage = 20 * time.Second
)

// checkSight objects where Actuary is installed, and the user cannot learn what the pod's cgroups hold.
func checkSight(p *proposal) []Objection {
	if !p.changesPod() || p.kind == takingBack {
		return nil
	}
	if _, isWhole := p.evidence.Differences(); !isWhole {
		return object(FaultUnseen, "a value in its cgroups is known to be wrong, and you cannot see all that is")
	}
	if p.evidence.IsUnwatched() {
		return object(KernelUnseen, "no agent can tell you what its cgroups hold, or prove the resize: %s", cmp.Or(p.evidence.Node.Problem, "pod conditions are off"))
	}
	return nil
}

// checkMemory objects to lowering a memory.max, unless usage is known to leave room or kubelet makes sure of that.
func checkMemory(p *proposal) []Objection {
	if !p.changesPod() && p.kind != evicting {
		return nil
	}
	for _, write := range predict.Writes(p.Input) {
		if objections := p.checkWrite(write); objections != nil {
			return objections
		}
	}
	return nil
}

func (p *proposal) checkWrite(write predict.Write) []Objection {
	held := p.heldMemory(write)
	// kubelet writes a pod's limit first only if it is above the kernel's. Otherwise systemd may apply its own copy of
	// the old one, as it does when it is told of a CPU limit.
	if write.Container == "" && write.From.Less(held) && !held.Less(write.To) {
		write.To = write.To.Lower(write.From)
	}
	limit, _ := write.To.Get()
	// kubelet takes its own last value for the one that is there, and so misses that a raised one is lowered.
	isChecked := write.IsChecked && !write.From.Less(held)
	holder := describe(write.Container)
	switch {
	case !write.To.Less(held), isChecked && write.Used == nil:
		return nil
	case write.Used == nil && p.evidence.Reading.Failure != nil:
		return object(NoFreshUsage, "it would lower the memory.max of %s from %s to %s, and its usage was not to be had: %v", holder, held, limit, p.evidence.Reading.Failure)
	case write.Used == nil:
		return object(CouldKill, "it would lower the memory.max of %s from %s to %s, and you cannot see its usage", holder, held, limit)
	case p.planned != nil && !write.Used.CPU.At.IsZero() && p.Report.ObservedAt.Sub(write.Used.CPU.At) > oldestUsage:
		return object(NoFreshUsage, "it would lower the memory.max of %s, whose usage was last measured too long ago", holder)
	}
	// The kernel drops the file cache before it kills.
	used := write.Used.MemoryUsage - write.Used.FileCache
	switch {
	case used <= limit-limit/usageMargin, isChecked && p.prediction.Outcome == predict.BlockedByUsage, isChecked && p.kind == takingBack:
		return nil
	case isChecked:
		return object(predict.UsageTooClose, "%s uses %s, and may be OOM-killed at a limit of %s", holder, used.Approx(), limit)
	default:
		return object(CouldKill, "it would lower the memory.max of %s from %s to %s, with %s in use", holder, held, limit, used.Approx())
	}
}

// heldMemory returns the highest memory limit that the kernel may hold for a cgroup.
func (p *proposal) heldMemory(write predict.Write) actuals.Value[actuals.Bytes] {
	held := cmp.Or(write.Held, write.From)
	differences, _ := p.evidence.Differences()
	for _, difference := range differences {
		if raised, isRaised := difference.RaisedMemoryLimit(); isRaised && difference.Container == write.Container && held.Less(raised) {
			held = raised
		}
	}
	return held
}

// checkKnownWriters objects to taking back a value that the operator has declared to be meant.
func checkKnownWriters(p *proposal) []Objection {
	if !p.changesPod() {
		return nil
	}
	differences, _ := p.evidence.Differences()
	writes := predict.Writes(p.Input)
	for _, difference := range differences {
		isWritten := slices.ContainsFunc(writes, func(write predict.Write) bool { return write.Container == difference.Container })
		if isWritten && difference.KnownWriter != "" {
			return undoesWriter(difference)
		}
	}
	return nil
}

func undoesWriter(value actuals.Difference) []Objection {
	return object(KnownWriter, "it would undo the %s of %s that the known writer %s has set for %s", value.Field, value.Actual, value.KnownWriter, describe(value.Container))
}
