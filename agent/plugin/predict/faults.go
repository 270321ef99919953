package predict

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/cgroup"
)

// faults returns the known bugs that the resize runs into. docs/reasons.md describes each as a cause.
func (r *resize) faults() []Note {
	if r.version().IsNewerThanTable() {
		return nil
	}
	var faults []Note
	for _, c := range r.containers {
		if c.changes() {
			faults = append(faults, r.resizedWhileDown(c), r.staleMemoryHigh(c), burstAboveQuota(c))
		}
	}
	faults = append(faults, r.stalePodProtection(), r.hugePagesReset())
	return slices.DeleteFunc(faults, func(note Note) bool { return note.Code == "" })
}

// https://github.com/kubernetes/kubernetes/issues/138760
func (r *resize) resizedWhileDown(c container) Note {
	if c.IsRunning() || !c.RunsThroughout() || c.LastExit() == nil || !c.RestartsAfter(c.LastExit().ExitCode) {
		return Note{}
	}
	const what = "container %s is down, and %s starts it at the new size under a pod cgroup that keeps the old one"
	version := r.version()
	switch {
	case !version.IsKnown():
		r.cannotSee(NodeUnseen, "whether this happens: "+fmt.Sprintf(what, c.Name, "a kubelet without the fix for kubernetes#138760"))
	case version.Has(kubelet.CrashLoopBug):
		return Note{kubelet.CrashLoopResize, fmt.Sprintf(what, c.Name, "kubelet "+version.String())}
	}
	return Note{}
}

// staleMemoryHigh follows from kubelet's sending no memory.high where the request equals the limit.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/kuberuntime/kuberuntime_container_linux.go
func (r *resize) staleMemoryHigh(c container) Note {
	if c.cgroup == nil || c.restarts || c.will.Requests.Memory != c.will.Limits.Memory {
		return Note{}
	}
	high, isSet := number(c.cgroup.MemoryHigh)
	if !isSet || !actuals.Of(actuals.Bytes(high)).Less(c.will.Limits.Memory) {
		return Note{}
	}
	return Note{kubelet.StaleMemoryHigh, fmt.Sprintf("container %s stays throttled at its old memory.high of %s, as kubelet sends no new one "+
		"where the request equals the limit; keep the request below the limit", c.Name, actuals.Bytes(high).Approx())}
}

func burstAboveQuota(c container) Note {
	limit, isLimited := c.will.Limits.CPU.Get()
	if c.cgroup == nil || c.restarts || !isLimited {
		return Note{}
	}
	burst, _ := number(c.cgroup.CPUBurst)
	_, period := bandwidth(c.cgroup.CPUMax)
	if cgroup.Microseconds(burst) <= kubelet.Quota(limit, period) {
		return Note{}
	}
	return Note{kubelet.BurstAboveQuota, fmt.Sprintf("container %s has a cpu.max.burst of %d, and the kernel refuses a quota below that", c.Name, burst)}
}

// stalePodProtection follows from kubelet's writing a pod's memory files only when its limit moves.
func (r *resize) stalePodProtection() Note {
	if r.entry == nil || r.entry.Cgroup == nil || !r.version().Has(kubelet.MemoryRequestBug) {
		return Note{}
	}
	low, _ := number(r.entry.Cgroup.MemoryLow)
	least, _ := number(r.entry.Cgroup.MemoryMin)
	changesOnlyRequest := r.was.Pod.Requests.Memory != r.will.Pod.Requests.Memory && r.podLimits(r.was).Memory == r.podLimits(r.will).Memory
	if low+least == 0 || !changesOnlyRequest {
		return Note{}
	}
	return Note{kubelet.StalePodProtection, "the pod's cgroup keeps protecting the old memory request, as kubelet writes it only when the limit moves; change the limit too"}
}

// https://github.com/kubernetes/kubernetes/issues/141991
func (r *resize) hugePagesReset() Note {
	if !r.version().Has(kubelet.HugePagesBug) {
		return Note{}
	}
	for _, c := range r.containers {
		for name, amount := range c.Spec.Limits {
			if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) && !amount.IsZero() {
				return Note{kubelet.HugePagesReset, "kubelet sets the pod's limit of huge pages to 0 in a resize, so the pod can take no more of them"}
			}
		}
	}
	return Note{}
}
