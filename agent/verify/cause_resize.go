package verify

import (
	"fmt"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify/reason"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file has the causes of a resize that kubelet has not finished.

// holder is a pod or one of its containers.
type holder struct {
	name      string
	allocated actuals.Resources
	group     cgroup.Group
	// evidence is nil if the usage was not read.
	evidence *report.Evidence
}

// holders has the containers first, as they are the more exact place.
func (q *inquiry) holders() []holder {
	var all []holder
	for _, c := range q.check.containers {
		if entry := q.result.Container(c.Name); entry.Cgroup != nil {
			all = append(all, holder{"Container " + c.Name, entry.Allocated, *c.group, entry.Cgroup.Evidence})
		}
	}
	if q.result.Cgroup != nil {
		all = append(all, holder{"The pod", q.result.Allocated, q.check.cgroup.Group, q.result.Cgroup.Evidence})
	}
	return all
}

// aboveItsLimit returns the first holder that uses at least its new memory limit.
func (q *inquiry) aboveItsLimit() (h holder, limit actuals.Bytes, found bool) {
	for _, h := range q.holders() {
		limit, isLimited := h.allocated.Limits.Memory.Get()
		if isLimited && h.evidence != nil && h.evidence.MemoryUsage >= limit {
			return h, limit, true
		}
	}
	return holder{}, 0, false
}

// sharedMemoryAboveLimit is for usage that would fit the limit but for tmpfs, or where tmpfs alone does not fit.
func (q *inquiry) sharedMemoryAboveLimit() (explanation, advice string, isShown bool) {
	h, limit, found := q.aboveItsLimit()
	if !found {
		return "", "", false
	}
	used := h.evidence
	unreclaimable := used.MemoryUsage - used.FileCache
	wouldFitWithout := unreclaimable >= limit && unreclaimable-used.SharedMemory < limit
	explanation = fmt.Sprintf("%s uses %s, above its new limit of %s. %s of that is in tmpfs or shared memory, such as a memory-backed emptyDir or /dev/shm.",
		h.name, mebibytes(used.MemoryUsage), mebibytes(limit), mebibytes(used.SharedMemory))
	advice = fmt.Sprintf("Delete files there, or choose a limit above %s. A restart frees none of it, and would leave the pod's cgroup at the old size.",
		mebibytes(used.MemoryUsage))
	return explanation, advice, wouldFitWithout || used.SharedMemory >= limit
}

// usageAboveLimit gives no advice to restart: in mid-resize, that leaves the pod's cgroup at the old size.
func (q *inquiry) usageAboveLimit() (explanation, advice string, isShown bool) {
	h, limit, found := q.aboveItsLimit()
	if !found {
		return "", "", false
	}
	used := h.evidence
	explanation = fmt.Sprintf("%s uses %s, above its new limit of %s, and kubelet will not lower a limit below usage. %s of that is file cache.",
		h.name, mebibytes(used.MemoryUsage), mebibytes(limit), mebibytes(used.FileCache))
	if used.MemoryUsage-used.FileCache < limit {
		return explanation, "It would fit without the cache, which kubelet does not reclaim. Write the excess to the cgroup's memory.reclaim, or re-create the pod at the new size.", true
	}
	return explanation, fmt.Sprintf("Choose a limit above %s, or have the application free memory.", mebibytes(used.MemoryUsage)), true
}

func (q *inquiry) usageNotMeasured() (explanation, advice string, isShown bool) {
	return "kubelet will not lower a memory limit until it has measured the usage, and it has no figure for this pod. That follows a restart of a container.",
		"It often goes at a retry. If it lasts, remove the container's exited run with `crictl rm`.",
		q.check.resize.InProgress.LacksUsage()
}

func (q *inquiry) burstAboveQuota() (explanation, advice string, isShown bool) {
	for _, h := range q.holders() {
		limit, isLimited := h.allocated.Limits.CPU.Get()
		burst, _ := h.group.CPUBurst.Get()
		quota := cgroup.Microseconds(limit) * h.group.CPUMax.Period / cgroup.Microseconds(oneCPU)
		if isLimited && burst > quota {
			return fmt.Sprintf("%s has a cpu.max.burst of %d, above its new quota of %d, and the kernel refuses a quota below the burst.", h.name, burst, quota),
				fmt.Sprintf("Have whatever set the burst lower it to %d or less. kubelet then finishes the resize.", quota), true
		}
	}
	return "", "", false
}

// nodeLacksRoom works out what a refused resize lacks, as kubelet's admission does: from what the other pods were allocated.
func (q *inquiry) nodeLacksRoom() (explanation, advice string, isShown bool) {
	if !q.facts.Sees.Node {
		return "", "", false
	}
	free := q.facts.allocatable
	whose := "the node has"
	if q.finding.Reason == actuals.ResizeDeferred {
		whose = "the other pods leave"
		free.CPU -= q.nodeSums.allocated.CPU - q.result.sums.allocated.CPU
		free.Memory -= q.nodeSums.allocated.Memory - q.result.sums.allocated.Memory
	}
	asked := amountsOf(q.result.Spec.Requests)
	const sentence = "The resize lacks %s of %s: the pod asks for %s, and %s %s."
	var sentences []string
	if asked.CPU > free.CPU {
		millicores := func(amount actuals.Millicores) string { return fmt.Sprintf("%dm", amount) }
		sentences = append(sentences, fmt.Sprintf(sentence, millicores(asked.CPU-free.CPU), "CPU", millicores(asked.CPU), whose, millicores(free.CPU)))
	}
	if asked.Memory > free.Memory {
		sentences = append(sentences, fmt.Sprintf(sentence, mebibytes(asked.Memory-free.Memory), "memory", mebibytes(asked.Memory), whose, mebibytes(free.Memory)))
	}
	return strings.Join(sentences, " "), reason.Of(q.finding.Reason).Advice, len(sentences) > 0
}
