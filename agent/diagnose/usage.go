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

// measuredCgroup is a pod or one of its containers.
type measuredCgroup struct {
	// container is "" for the pod.
	container string
	allocated actuals.Resources
	// held is the memory limit that the cgroup has now.
	held  actuals.Value[actuals.Bytes]
	group cgroup.Group
	// evidence is nil if the usage was not read.
	evidence *report.Evidence
}

func (h measuredCgroup) title() string {
	if h.container == "" {
		return "The pod"
	}
	return "Container " + h.container
}

// excess returns by how much the usage is above the new limit. It is below zero if there is room, or no telling.
func (h measuredCgroup) excess() actuals.Bytes {
	limit, isLimited := h.allocated.Limits.Memory.Get()
	if !isLimited || h.evidence == nil || !h.allocated.Limits.Memory.Less(h.held) {
		return -1
	}
	return h.evidence.MemoryUsage - limit
}

// cgroups has the containers first, as they are the more exact place, and then the pod.
func (d *diagnosis) cgroups() []measuredCgroup {
	var all []measuredCgroup
	for i, entry := range d.pod.Containers {
		if entry.Cgroup != nil {
			all = append(all, measuredCgroup{entry.Name, entry.Allocated, entry.Kernel.Limits.Memory, *d.pod.Runs[i].Group, evidenceAt(entry.Cgroup.Path, d.pod.Observed)})
		}
	}
	if d.pod.Cgroup != nil {
		all = append(all, measuredCgroup{"", d.pod.Allocated, d.pod.Kernel.Limits.Memory, d.pod.Observed.Cgroup.Group, evidenceAt(d.pod.Cgroup.Path, d.pod.Observed)})
	}
	return all
}

// aboveItsLimit returns the first measuredCgroup that uses at least its new memory limit.
func (d *diagnosis) aboveItsLimit() (h measuredCgroup, limit actuals.Bytes, found bool) {
	for _, h := range d.cgroups() {
		if h.excess() >= 0 {
			return h, h.allocated.Limits.Amounts().Memory, true
		}
	}
	return measuredCgroup{}, 0, false
}

// isBlockedBySharedMemory is for usage that would fit the limit but for tmpfs, or where tmpfs alone does not fit.
func (d *diagnosis) isBlockedBySharedMemory() bool {
	h, limit, found := d.aboveItsLimit()
	if !found || d.step().Obstacle() != kubelet.UsageAboveLimit {
		return false
	}
	used := h.evidence
	unreclaimable := used.MemoryUsage - used.FileCache
	wouldFitWithout := unreclaimable >= limit && unreclaimable-used.SharedMemory < limit
	return wouldFitWithout || used.SharedMemory >= limit
}

func (d *diagnosis) sharedMemory() string {
	h, limit, _ := d.aboveItsLimit()
	return fmt.Sprintf("%s uses %s, above its new limit of %s. %s of that is in tmpfs or shared memory, such as a memory-backed emptyDir or /dev/shm.",
		h.title(), h.evidence.MemoryUsage.Approx(), limit.Approx(), h.evidence.SharedMemory.Approx())
}

func (d *diagnosis) usage() string {
	h, limit, found := d.aboveItsLimit()
	if !found {
		return "At kubelet's last try the usage was above the new memory limit, and it will not lower a limit below usage."
	}
	return fmt.Sprintf("%s uses %s, above its new limit of %s, and kubelet will not lower a limit below usage. %s of that is file cache.",
		h.title(), h.evidence.MemoryUsage.Approx(), limit.Approx(), h.evidence.FileCache.Approx())
}

// lowerUsage gives no advice to restart: in mid-resize, that leaves the pod's cgroup at the old size.
func (d *diagnosis) lowerUsage() Step {
	if h, limit, found := d.aboveItsLimit(); found && h.evidence.MemoryUsage-h.evidence.FileCache < limit {
		return ReclaimCache
	}
	return ChooseHigherLimit
}

// limitsThatFit words the limits that kubelet would accept, with a tenth in hand for usage that grows.
func (d *diagnosis) limitsThatFit() string {
	cgroups := d.cgroups()
	if len(cgroups) == 0 {
		return "a memory limit above the pod's usage"
	}
	fitting := func(h measuredCgroup, raise actuals.Bytes) actuals.Bytes {
		least := h.allocated.Limits.Amounts().Memory + raise
		return (least + least/10 + actuals.Mebibyte) / actuals.Mebibyte * actuals.Mebibyte
	}
	pod := cgroups[len(cgroups)-1]
	podExcess := pod.excess()
	var limits []string
	// A pod-level limit is no sum, so raising a container's does nothing for it.
	if kubelet.IsLimit(kubelet.PodLevel(d.object()).Limits.Memory) && podExcess >= 0 {
		limits = append(limits, fmt.Sprintf("%s for the pod", fitting(pod, podExcess)))
		podExcess = -1
	}
	for _, h := range cgroups[:len(cgroups)-1] {
		hasOwnLimit := kubelet.IsLimit(d.pod.Container(h.container).Spec.Limits.Memory)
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
