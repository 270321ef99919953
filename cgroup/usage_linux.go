package cgroup

import (
	"math"
	"path"

	"github.com/containerd/cgroups/v3/cgroup2"
)

func (h *Hierarchy) mountedUsage(dir string) (Usage, error) {
	manager, err := cgroup2.Load(path.Join("/", dir), cgroup2.WithMountpoint(h.mount))
	if err != nil {
		return Usage{}, err
	}
	stats, err := manager.StatFiltered(cgroup2.StatCPU | cgroup2.StatMemory | cgroup2.StatMemoryEvents)
	if err != nil {
		return Usage{}, err
	}
	memory := stats.GetMemory()
	return Usage{
		Memory:           Bytes(signed(memory.GetUsage())),
		FileCache:        Bytes(max(signed(memory.GetFile())-signed(memory.GetShmem()), 0)),
		SharedMemory:     Bytes(signed(memory.GetShmem())),
		MemoryHighEvents: signed(stats.GetMemoryEvents().GetHigh()),
		OOMKills:         signed(stats.GetMemoryEvents().GetOomKill()),
		Periods:          signed(stats.GetCPU().GetNrPeriods()),
		ThrottledPeriods: signed(stats.GetCPU().GetNrThrottled()),
	}, nil
}

func signed(counter uint64) int64 { return int64(min(counter, math.MaxInt64)) }
