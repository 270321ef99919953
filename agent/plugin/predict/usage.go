package predict

import (
	"fmt"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// usageMargin is the part of a limit, as a divisor, within which usage may cross it before kubelet looks.
const usageMargin = 20

// usageInTheWay mirrors validateMemoryResizeAction, of 1.34 to 1.38. Usage includes the page cache.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/kuberuntime/kuberuntime_manager.go
func (r *resize) usageInTheWay() Note {
	// freed is what the containers that restart give back before kubelet looks at the pod.
	var freed actuals.Bytes
	for _, c := range r.containers {
		used := evidenceOf(c.cgroup)
		switch {
		case c.restarts && used != nil:
			freed += used.MemoryUsage - used.SharedMemory - used.FileCache
		case c.restarts && c.will.Limits.Memory.Less(c.was.Limits.Memory):
			r.cannotSee(UsageUnseen, "whether container "+c.Name+" can start within its lower memory limit, which nothing checks")
		case c.IsRunning() && !c.restarts && c.will.Limits.Memory.Less(c.was.Limits.Memory):
			if note := r.compareUsage("container "+c.Name, used, 0, c.will.Limits.Memory); note.Code != "" {
				return note
			}
		}
	}
	limit := r.podLimits(r.will).Memory
	if !r.writesPod(container.changesMemory) || !limit.Less(r.podLimits(r.was).Memory) {
		return Note{}
	}
	var used *report.Evidence
	if r.entry != nil {
		used = evidenceOf(r.entry.Cgroup)
	}
	return r.compareUsage("the pod", used, freed, limit)
}

func evidenceOf(group *report.Cgroup) *report.Evidence {
	if group == nil {
		return nil
	}
	return group.Evidence
}

// compareUsage tests usage against a lower limit. Of that usage, freed may or may not be gone from kubelet's figure.
func (r *resize) compareUsage(holder string, used *report.Evidence, freed actuals.Bytes, lower actuals.Value[actuals.Bytes]) Note {
	if used == nil {
		r.cannotSee(UsageUnseen, "whether the usage of "+holder+" is below its lower memory limit; kubelet waits until it is")
		return Note{}
	}
	limit, _ := lower.Get()
	margin := limit / usageMargin
	figures := fmt.Sprintf("%s uses %s, of which %s is file cache, and its limit would be %s", holder, used.MemoryUsage.Approx(), used.FileCache.Approx(), limit)
	switch {
	case used.MemoryUsage-freed >= limit+margin:
		return Note{kubelet.UsageAboveLimit, figures + "; kubelet lowers no limit below usage"}
	case used.MemoryUsage >= limit-margin:
		r.cannotSee(UsageTooClose, "whether kubelet finds usage below the limit: "+figures)
	}
	return Note{}
}
