package cgroup

import "k8s.io/utils/cpuset"

// Occupancy says whether a cgroup or one below it has processes.
type Occupancy uint8

// The values of Occupancy.
const (
	OccupancyUnknown Occupancy = iota
	Empty
	Populated
)

// Group is the settings of one cgroup.
type Group struct {
	// Path is absolute within the hierarchy, as in /proc/PID/cgroup.
	Path      string
	Occupancy Occupancy

	CPUWeight Setting[Weight]
	// CPUIdle is cpu.idle. An idle cgroup runs only when nothing else wants to, and its weight reads 0 or 1.
	CPUIdle  bool
	CPUMax   Bandwidth
	CPUBurst Setting[Microseconds]
	// CPUs is cpuset.cpus. It is empty where the cgroup takes its parent's, and nil without the controller.
	CPUs *cpuset.CPUSet
	// EffectiveCPUs is cpuset.cpus.effective, and ExclusiveCPUs is cpuset.cpus.exclusive: the CPUs that are set aside for
	// partitions below. They are read only for kubepods, and are nil elsewhere.
	EffectiveCPUs, ExclusiveCPUs *cpuset.CPUSet

	MemoryMax  Setting[Bytes]
	MemoryHigh Setting[Bytes]
	MemoryLow  Setting[Bytes]
	MemoryMin  Setting[Bytes]
	SwapMax    Setting[Bytes]
	// HugePages is nil without the controller, and for the containers of a pod that may use none.
	HugePages *HugePages

	// Err is the first failure to read or parse a file that exists. That file's setting is absent.
	Err error
}

// HugePages is a cgroup's limits on huge pages.
type HugePages struct {
	// Max has hugetlb.SIZE.max, in bytes, by the size of a page.
	Max map[Bytes]Setting[Bytes]
}
