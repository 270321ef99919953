package predict

import (
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// Write is a cgroup that a resize writes. The runtime writes all of a container's values, whichever of them has changed.
type Write struct {
	// Container is empty for the pod's own cgroup.
	Container string
	// From is the memory limit that kubelet takes to be there, and To the one that it writes.
	From, To actuals.Value[actuals.Bytes]
	// IsChecked says that a limit below From kills nothing at once: kubelet waits until usage is below it, or restarts the container.
	IsChecked bool
	// Held is the memory limit in the kernel, and Used the usage. They are zero without a report.
	Held actuals.Value[actuals.Bytes]
	Used *report.Evidence
}

// Writes returns the cgroups that a resize writes, now or whenever kubelet admits it.
func Writes(input Input) []Write {
	r := newResize(input)
	// kubelet checks no usage for a limit that only the pod itself has.
	isChecked := !kubelet.PodLevel(r.After).Limits.Memory.Less(kubelet.PodLevel(r.Before).Limits.Memory)
	var writes []Write
	for _, c := range r.containers {
		if !c.changes() || !c.IsRunning() {
			continue
		}
		write := Write{Container: c.Name, From: c.was.Limits.Memory, To: c.will.Limits.Memory, IsChecked: isChecked, Used: evidenceOf(c.cgroup)}
		if c.cgroup != nil {
			write.Held = r.entry.Container(c.Name).Kernel.Limits.Memory
		}
		writes = append(writes, write)
	}
	// kubelet writes only the pod's files of one resource, but systemd may then apply its own copy of the others.
	own := Write{From: r.podLimits(r.was).Memory, To: r.podLimits(r.will).Memory, IsChecked: isChecked}
	if r.entry != nil {
		own.Held = r.entry.Kernel.Limits.Memory
		own.Used = evidenceOf(r.entry.Cgroup)
	}
	return append(writes, own)
}
