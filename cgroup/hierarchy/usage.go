package hierarchy

import (
	"io/fs"
	"path"

	"github.com/kube-actuary/actuary/cgroup"
)

// Measure gives a pod that has just been read the usage of its cgroup and of its containers'. That costs more than the
// reading, as the kernel gathers it from every CPU. A cgroup that has gone has none.
func (h *Hierarchy) Measure(pod *cgroup.PodGroups) {
	pod.Usage = map[string]cgroup.Usage{}
	measure := func(group string, leaf *cgroup.Group) {
		if usage, err := h.usage(dirOf(group)); err == nil {
			usage.EarlierCPU, usage.CPU = h.cpuReadings(group, leaf)
			pod.Usage[group] = usage
		}
	}
	measure(pod.Path, nil)
	for _, container := range pod.Containers {
		measure(container.Path, container.Leaf)
	}
}

func (h *Hierarchy) usage(dir string) (cgroup.Usage, error) {
	// Counters that are not there would read as zeros, which look like a measurement.
	if _, err := fs.Stat(h.files, path.Join(dir, "memory.stat")); err != nil {
		return cgroup.Usage{}, err
	}
	if h.mount == "" {
		return h.copiedUsage(dir)
	}
	return h.mountedUsage(dir)
}

// copiedUsage serves where containerd's library cannot: it reads only directories, and only on Linux.
func (h *Hierarchy) copiedUsage(dir string) (cgroup.Usage, error) {
	r := &groupReader{files: copiedDir{h.files, dir}, dir: dir}
	current, _ := readFile(r, "memory.current", cgroup.ParseBytes).Get()
	memory := readFile(r, "memory.stat", cgroup.ParseCounters)
	events := readFile(r, "memory.events", cgroup.ParseCounters)
	cpu := readFile(r, "cpu.stat", cgroup.ParseCounters)
	return cgroup.Usage{
		Memory:           current,
		FileCache:        cgroup.Bytes(max(memory.Of("file")-memory.Of("shmem"), 0)),
		SharedMemory:     cgroup.Bytes(memory.Of("shmem")),
		MemoryHighEvents: events.Of("high"),
		OOMKills:         events.Of("oom_kill"),
		Periods:          cpu.Of("nr_periods"),
		ThrottledPeriods: cpu.Of("nr_throttled"),
	}, r.err
}

// readOOM returns no counts unless it has both files, as one alone would blame the wrong cgroup.
func readOOM(files directory) cgroup.OOM {
	r := &groupReader{files: files}
	all := readFile(r, "memory.events", cgroup.ParseCounters)
	if all.Of("oom_kill") == 0 {
		return cgroup.OOM{}
	}
	own := readFile(r, "memory.events.local", cgroup.ParseCounters)
	if own == "" {
		return cgroup.OOM{}
	}
	peak, _ := readFile(r, "memory.peak", cgroup.ParseBytes).Get()
	return cgroup.OOM{Kills: all.Of("oom_kill"), GroupKills: all.Of("oom_group_kill"), AtPod: own.Of("oom"), Below: all.Of("oom") - own.Of("oom"), Peak: peak}
}
