package fakenode

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Settings is the content of a cgroup's files, by name.
type Settings map[string]string

// Kernel writes settings to a cgroup. It first makes the cgroup, with a process in it, if that is not there.
type Kernel func(dir string, settings Settings) error

func settingsOf(r *runtimeapi.LinuxContainerResources) Settings {
	page := int64(os.Getpagesize())
	return Settings{
		"cpu.weight": fmt.Sprint(1 + (r.GetCpuShares()-2)*9999/262142),
		"cpu.max":    limitText(r.GetCpuQuota()) + " 100000",
		"memory.max": limitText(r.GetMemoryLimitInBytes() / page * page),
	}
}

// limitText is a limit as a cgroup file has it. To the runtime, zero is no limit.
func limitText(limit int64) string {
	if limit == 0 {
		return "max"
	}
	return fmt.Sprint(limit)
}

// memoryStat is as long as Linux 6.12's.
func memoryStat() string {
	var text strings.Builder
	for i := range 60 {
		fmt.Fprintf(&text, "workingset_%d %d\n", i, 4096*i)
	}
	return text.String() + "file 0"
}

// PlainFiles is a Kernel for a directory that is no cgroup file system.
func PlainFiles(dir string, settings Settings) error {
	files := Settings{}
	if _, err := os.Stat(filepath.Join(dir, "cgroup.events")); err != nil {
		files = Settings{
			"cgroup.events": "populated 1", "memory.current": "1048576", "memory.stat": memoryStat(), "memory.events": "oom_kill 2",
			"cgroup.controllers": "cpu memory", "cpu.stat": "usage_usec 123456\nnr_periods 0\nnr_throttled 0",
			"cpu.weight": "1", "cpu.max": "max 100000", "cpu.max.burst": "0", "cpuset.cpus": "",
			"memory.max": "max", "memory.high": "max", "memory.low": "0", "memory.min": "0", "memory.swap.max": "max",
		}
	}
	maps.Copy(files, settings)
	err := os.MkdirAll(dir, 0o755)
	for name, content := range files {
		// One write of a fixed width changes a file in place and in one step, as the kernel does.
		file, openErr := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE, 0o644)
		_, writeErr := fmt.Fprintf(file, "%-31s\n", content)
		err = errors.Join(err, openErr, writeErr, file.Close())
	}
	return err
}
