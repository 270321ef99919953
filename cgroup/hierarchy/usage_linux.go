package hierarchy

import (
	"math"
	"path"

	"github.com/containerd/cgroups/v3/cgroup2"

	"github.com/kube-actuary/actuary/cgroup"
)

func (h *Hierarchy) mountedUsage(dir string) (cgroup.Usage, error) {
	manager, err := cgroup2.Load(path.Join("/", dir), cgroup2.WithMountpoint(h.mount))
	if err != nil {
		return cgroup.Usage{}, err
	}
	stats, err := manager.StatFiltered(cgroup2.StatCPU | cgroup2.StatMemory | cgroup2.StatMemoryEvents)
	if err != nil {
		return cgroup.Usage{}, err
	}
	memory := stats.GetMemory()
	return cgroup.Usage{
		Memory:           cgroup.Bytes(signed(memory.GetUsage())),
		FileCache:        cgroup.Bytes(max(signed(memory.GetFile())-signed(memory.GetShmem()), 0)),
		SharedMemory:     cgroup.Bytes(signed(memory.GetShmem())),
		MemoryHighEvents: signed(stats.GetMemoryEvents().GetHigh()),
		OOMKills:         signed(stats.GetMemoryEvents().GetOomKill()),
		Periods:          signed(stats.GetCPU().GetNrPeriods()),
		ThrottledPeriods: signed(stats.GetCPU().GetNrThrottled()),
	}, nil
}

func signed(counter uint64) int64 { return int64(min(counter, math.MaxInt64)) }
