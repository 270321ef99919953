package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// notes returns what is worth knowing about a pod, and is no fault.
func (q *inquiry) notes() []string {
	var notes []string
	for _, c := range q.check.containers {
		notes = append(notes, q.resizedWithoutRestart(c), c.nestedCgroups())
	}
	notes = append(notes, q.sharedMemoryFillsPod())
	notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	if len(notes) == 0 {
		return nil
	}
	return notes
}

// resizedWithoutRestart is for a process that reads its limits once.
func (q *inquiry) resizedWithoutRestart(c *containerCheck) string {
	if !c.runs() || !q.check.wasResized() || !q.check.resize.IsSettled() {
		return ""
	}
	first := q.limitsAtStart(c)
	now := c.entry.Allocated.Limits
	var started []string
	if !first.Memory.IsAbsent() && first.Memory != now.Memory {
		started = append(started, "a memory limit of "+first.Memory.String())
	}
	if !first.CPU.IsAbsent() && first.CPU != now.CPU {
		started = append(started, "a CPU limit of "+first.CPU.String())
	}
	if len(started) == 0 {
		return ""
	}
	return fmt.Sprintf("Container %s started with %s, and was resized without a restart. "+
		"A process that sizes itself once at its start, such as a JVM, still goes by that.", c.Name, strings.Join(started, " and "))
}

// limitsAtStart has the limits with which the container's run began. Each is absent if nothing shows that it has changed.
func (q *inquiry) limitsAtStart(c *containerCheck) actuals.Values {
	if created := c.creation(); created != nil {
		first := kubelet.FromRecord(*created).Limits
		if c.quotaExemption() != nil || (kubelet.CPULimit{}).IsRightRecord(c.entry.Allocated.Limits.CPU, *created) {
			first.CPU = cpuValue{}
		}
		return first
	}
	firstOf := func(field report.Field) report.Value {
		if resizes := q.about(&Finding{Container: c.Name, Field: field}).changesOfThisRun(report.InAllocation); len(resizes) > 0 {
			return resizes[0].From
		}
		return report.Value{}
	}
	return actuals.Values{CPU: firstOf(report.CPULimit).CPU, Memory: firstOf(report.MemoryLimit).Memory}
}

func (c *containerCheck) nestedCgroups() string {
	if c.cgroup == nil || c.cgroup.Nested == nil {
		return ""
	}
	own := limitsIn(*c.group)
	nested := c.nestedLimits()
	var limits []string
	if nested.Memory.Less(own.Memory) {
		limits = append(limits, nested.Memory.String()+" of memory")
	}
	if nested.CPU.Less(own.CPU) {
		limits = append(limits, nested.CPU.String()+" of CPU")
	}
	if len(limits) == 0 {
		return fmt.Sprintf("Container %s has made child cgroups of its own. None of them holds all its processes to a lower limit.", c.Name)
	}
	return fmt.Sprintf("Container %s has moved all its processes into a child cgroup that holds them to %s. That is its effective limit.",
		c.Name, strings.Join(limits, " and "))
}

// sharedMemoryFillsPod is for a pod that is OOM-killed again and again although its limits are right.
func (q *inquiry) sharedMemoryFillsPod() string {
	limit, isLimited := q.result.Actual.Limits.Memory.Get()
	wasKilled := slices.ContainsFunc(q.check.containers, func(c *containerCheck) bool { return c.WasOOMKilled() })
	if !isLimited || !wasKilled || q.result.Cgroup == nil || q.result.Cgroup.Evidence == nil {
		return ""
	}
	shared := q.result.Cgroup.Evidence.SharedMemory
	if shared < limit/2 {
		return ""
	}
	return fmt.Sprintf("Files in tmpfs or shared memory, such as a memory-backed emptyDir, take %s of the pod's %s. "+
		"They outlive a restart, so each new run starts with the pod that full. Delete them, or raise the limit.", mebibytes(shared), mebibytes(limit))
}
