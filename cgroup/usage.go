package cgroup

import (
	"fmt"
	"strconv"
	"strings"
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
	// CPU is read along with the rest. EarlierCPU is from a few seconds before, and only a snapshot has it.
	CPU, EarlierCPU CPUReading
}

// OOM is what a pod's cgroup has counted since it was made. A container's cgroup goes with its processes, and its pod's
// keeps what happened below. See https://github.com/torvalds/linux/blob/v6.12/Documentation/admin-guide/cgroup-v2.rst,
// under memory.events.
type OOM struct {
	// Kills counts the processes in and below it that were OOM-killed, whatever the limit. Where it is 0, so is the rest.
	Kills int64
	// GroupKills counts the times that a cgroup was killed as a whole. It is 0 before Linux 5.17.
	GroupKills int64
	// AtPod counts the times that its own limit left no memory, and Below the same for the cgroups in it.
	AtPod, Below int64
	// Peak is the most memory that it has used. It is 0 before Linux 5.19.
	Peak Bytes
}

// LimitWrite is a write to a memory.max.
type LimitWrite struct {
	PodUID string
	// Path is the cgroup's.
	Path string
	// Limit is what the file held just afterwards. It is absent if the cgroup had gone by then.
	Limit Setting[Bytes]
}

// Counters is a flat-keyed file such as memory.events: one "KEY NUMBER" a line.
type Counters string

// ParseCounters parses such a file.
func ParseCounters(text string) (Counters, error) {
	if !strings.Contains(text, " ") {
		return "", fmt.Errorf("%.40q holds no counters", text)
	}
	return Counters("\n" + text), nil
}

// Of returns a counter, or 0 if there is none.
func (c Counters) Of(key string) int64 {
	_, rest, _ := strings.Cut(string(c), "\n"+key+" ")
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
	return max(n, 0)
}
