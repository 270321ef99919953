package cgroup

import (
	"fmt"
	"io/fs"
	"path"
)

// Usage is what a cgroup and those below it have used and suffered since it was made.
type Usage struct {
	Memory Bytes
	// FileCache is the part of Memory that the kernel can drop: file pages, less tmpfs and shared memory.
	FileCache Bytes
	// SharedMemory is the part of Memory in tmpfs and shared memory, which outlives the processes that wrote it.
	SharedMemory Bytes
	OOMKills     int64
	// MemoryHighEvents counts the times that processes were throttled for going above memory.high.
	MemoryHighEvents int64
	// ThrottledPeriods counts the Periods in which the cgroup ran out of CPU quota.
	Periods          int64
	ThrottledPeriods int64
}

// Usage reads the counters of the cgroup at a Group's Path.
func (h *Hierarchy) Usage(groupPath string) (Usage, error) {
	dir := dirOf(groupPath)
	// Counters that are not there would read as zeros, which look like a measurement.
	if _, err := fs.Stat(h.files, path.Join(dir, "memory.stat")); err != nil {
		return Usage{}, fmt.Errorf("usage of %s: %w", groupPath, withoutPath(err))
	}
	read := h.mountedUsage
	if h.mount == "" {
		read = h.copiedUsage
	}
	usage, err := read(dir)
	if err != nil {
		return Usage{}, fmt.Errorf("usage of %s: %w", groupPath, err)
	}
	return usage, nil
}

// copiedUsage serves where containerd's library cannot: it reads only directories, and only on Linux.
func (h *Hierarchy) copiedUsage(dir string) (Usage, error) {
	r := &groupReader{files: copiedDir{h.files, dir}, dir: dir}
	current, _ := readFile(r, "memory.current", ParseBytes).Get()
	memory := readFile(r, "memory.stat", parseCounters)
	events := readFile(r, "memory.events", parseCounters)
	cpu := readFile(r, "cpu.stat", parseCounters)
	return Usage{
		Memory:           current,
		FileCache:        Bytes(max(memory.of("file")-memory.of("shmem"), 0)),
		SharedMemory:     Bytes(memory.of("shmem")),
		MemoryHighEvents: events.of("high"),
		OOMKills:         events.of("oom_kill"),
		Periods:          cpu.of("nr_periods"),
		ThrottledPeriods: cpu.of("nr_throttled"),
	}, r.err
}
