package differential

import (
	"fmt"
	"strconv"
)

const (
	pageBytes     = 4 << 10
	hugePageBytes = 2 << 20
	periodMicros  = 100_000
)

// settings is what kubelet asks for a cgroup. A Quota or Memory of zero is no limit.
type settings struct {
	Shares int64 `json:"shares"`
	Quota  int64 `json:"quota"`
	Memory int64 `json:"memory"`
	// HugePages has limits by page size, both in bytes.
	HugePages map[int64]int64 `json:"hugePages"`
	// MemoryQoS has the files that kubelet also writes if MemoryQoS is on.
	MemoryQoS map[string]string `json:"memoryQoS"`
}

// file is the name of a cgroup's file.
type file string

const (
	cpuWeight  file = "cpu.weight"
	cpuMax     file = "cpu.max"
	memoryMax  file = "memory.max"
	memoryHigh file = "memory.high"
	memoryLow  file = "memory.low"
	memoryMin  file = "memory.min"
	hugetlbMax file = "hugetlb.2MB.max"
)

// noLimit is the value of a file that reads "max".
const noLimit = -1

// cgroup is the number in each file. That of cpu.max is its quota.
type cgroup map[file]int64

// cgroup returns what the kernel holds once the settings are written.
func (s settings) cgroup(memoryQoS bool) cgroup {
	files := cgroup{
		cpuWeight:  weightOf(s.Shares),
		cpuMax:     noLimit,
		memoryMax:  noLimit,
		memoryHigh: noLimit,
		memoryLow:  0,
		memoryMin:  0,
		hugetlbMax: s.HugePages[hugePageBytes],
	}
	if s.Quota > 0 {
		files[cpuMax] = s.Quota
	}
	if s.Memory > 0 {
		files[memoryMax] = wholePages(s.Memory)
	}
	if memoryQoS {
		for name, text := range s.MemoryQoS {
			// kubelet formats these from numbers.
			bytes, _ := strconv.ParseInt(text, 10, 64)
			files[file(name)] = wholePages(bytes)
		}
	}
	return files
}

// weightOf is kubelet's rule, which it does not export:
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/cgroup_manager_linux.go#L269
func weightOf(shares int64) int64 { return 1 + (shares-2)*9999/262142 }

func wholePages(bytes int64) int64 { return bytes / pageBytes * pageBytes }

// withoutDefaults leaves out the optional files that nothing has set. Writing and reading files is much of the
// test's time.
func (c cgroup) withoutDefaults() cgroup {
	defaults := cgroup{memoryHigh: noLimit, memoryLow: 0, memoryMin: 0, hugetlbMax: 0}
	for name, value := range defaults {
		if c[name] == value {
			delete(c, name)
		}
	}
	return c
}

// text returns a file as the kernel prints it.
func (c cgroup) text(name file) string {
	value := strconv.FormatInt(c[name], 10)
	if c[name] == noLimit {
		value = "max"
	}
	if name == cpuMax {
		return fmt.Sprintf("%s %d\n", value, periodMicros)
	}
	return value + "\n"
}
