package diagnose

import (
	"fmt"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// kubelet lowers no memory limit to the usage or below it, and tests that for the pod as well as for each container.
// The pod's usage is the higher, by its sandbox and by what earlier runs have left.

// holder is a pod or one of its containers.
type holder struct {
	// container is "" for the pod.
	container string
	allocated actuals.Resources
	// held is the memory limit that the cgroup has now.
	held  actuals.Value[actuals.Bytes]
	group cgroup.Group
	// evidence is nil if the usage was not read.
	evidence *report.Evidence
}

func (h holder) title() string {
	if h.container == "" {
		return "The pod"
	}
	return "Container " + h.container
}

// excess returns by how much the usage is above the new limit. It is below zero if there is room, or no telling.
func (h holder) excess() actuals.Bytes {
	limit, isLimited := h.allocated.Limits.Memory.Get()
	if !isLimited || h.evidence == nil || !h.allocated.Limits.Memory.Less(h.held) {
		return -1
	}
	return h.evidence.MemoryUsage - limit
}

// holders has the containers first, as they are the more exact place, and then the pod.
func (q *inquiry) holders() []holder {
	var all []holder
	for i, entry := range q.pod.Containers {
		if entry.Cgroup != nil {
			all = append(all, holder{entry.Name, entry.Allocated, entry.Kernel.Limits.Memory, *q.pod.Runs[i].Group, entry.Cgroup.Evidence})
		}
	}
	if q.pod.Cgroup != nil {
		all = append(all, holder{"", q.pod.Allocated, q.pod.Kernel.Limits.Memory, q.pod.Observed.Cgroup.Group, q.pod.Cgroup.Evidence})
	}
	return all
}

// aboveItsLimit returns the first holder that uses at least its new memory limit.
func (q *inquiry) aboveItsLimit() (h holder, limit actuals.Bytes, found bool) {
	for _, h := range q.holders() {
		if h.excess() >= 0 {
			return h, h.allocated.Limits.Amounts().Memory, true
		}
	}
	return holder{}, 0, false
}

// isBlockedBySharedMemory is for usage that would fit the limit but for tmpfs, or where tmpfs alone does not fit.
func (q *inquiry) isBlockedBySharedMemory() bool {
	h, limit, found := q.aboveItsLimit()
	if !found || q.step().Obstacle() != kubelet.UsageAboveLimit {
		return false
	}
	used := h.evidence
	unreclaimable := used.MemoryUsage - used.FileCache
	wouldFitWithout := unreclaimable >= limit && unreclaimable-used.SharedMemory < limit
	return wouldFitWithout || used.SharedMemory >= limit
}

func (q *inquiry) sharedMemory() string {
	h, limit, _ := q.aboveItsLimit()
	return fmt.Sprintf("%s uses %s, above its new limit of %s. %s of that is in tmpfs or shared memory, such as a memory-backed emptyDir or /dev/shm.",
		h.title(), h.evidence.MemoryUsage.Approx(), limit.Approx(), h.evidence.SharedMemory.Approx())
}

func (q *inquiry) usage() string {
	h, limit, found := q.aboveItsLimit()
	if !found {
		return "At kubelet's last try the usage was above the new memory limit, and it will not lower a limit below usage."
	}
	return fmt.Sprintf("%s uses %s, above its new limit of %s, and kubelet will not lower a limit below usage. %s of that is file cache.",
		h.title(), h.evidence.MemoryUsage.Approx(), limit.Approx(), h.evidence.FileCache.Approx())
}

// lowerUsage gives no advice to restart: in mid-resize, that leaves the pod's cgroup at the old size.
func (q *inquiry) lowerUsage() Step {
	if h, limit, found := q.aboveItsLimit(); found && h.evidence.MemoryUsage-h.evidence.FileCache < limit {
		return ReclaimCache
	}
	return ChooseHigherLimit
}

// limitsThatFit words the limits that kubelet would accept, with a tenth in hand for usage that grows.
func (q *inquiry) limitsThatFit() string {
	holders := q.holders()
	if len(holders) == 0 {
		return "a memory limit above the pod's usage"
	}
	fitting := func(h holder, raise actuals.Bytes) actuals.Bytes {
		least := h.allocated.Limits.Amounts().Memory + raise
		return (least + least/10 + actuals.Mebibyte) / actuals.Mebibyte * actuals.Mebibyte
	}
	pod := holders[len(holders)-1]
	podExcess := pod.excess()
	var limits []string
	// A pod-level limit is no sum, so raising a container's does nothing for it.
	if kubelet.IsLimit(kubelet.PodLevel(q.object()).Limits.Memory) && podExcess >= 0 {
		limits = append(limits, fmt.Sprintf("%s for the pod", fitting(pod, podExcess)))
		podExcess = -1
	}
	for _, h := range holders[:len(holders)-1] {
		hasOwnLimit := kubelet.IsLimit(q.pod.Container(h.container).Spec.Limits.Memory)
		if raise := max(h.excess(), podExcess); hasOwnLimit && raise >= 0 && h.allocated.Limits.Memory.Less(h.held) {
			limits = append(limits, fmt.Sprintf("%s for container %s", fitting(h, raise), h.container))
			podExcess = -1
		}
	}
	if len(limits) == 0 {
		return "a memory limit above the pod's usage"
	}
	return "a memory limit of at least " + strings.Join(limits, ", and ")
}
