package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/utils/cpuset"
)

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
	// EffectiveCPUs is cpuset.cpus.effective. It is read only for kubepods, and is nil elsewhere.
	EffectiveCPUs *cpuset.CPUSet

	MemoryMax  Setting[Bytes]
	MemoryHigh Setting[Bytes]
	MemoryLow  Setting[Bytes]
	MemoryMin  Setting[Bytes]
	SwapMax    Setting[Bytes]
	// HugePages is read for a pod, and for its containers unless the pod may use none. It is nil elsewhere.
	HugePages *HugePages

	// Err is the first failure to read or parse a file that exists. That file's setting is absent.
	Err error
}

// The files that a Group is read from.
const (
	fileCPUWeight     = "cpu.weight"
	fileCPUIdle       = "cpu.idle"
	fileCPUMax        = "cpu.max"
	fileCPUBurst      = "cpu.max.burst"
	fileCPUs          = "cpuset.cpus"
	fileEffectiveCPUs = "cpuset.cpus.effective"
	fileMemoryMax     = "memory.max"
	fileMemoryHigh    = "memory.high"
	fileMemoryLow     = "memory.low"
	fileMemoryMin     = "memory.min"
	fileSwapMax       = "memory.swap.max"
	fileEvents        = "cgroup.events"
)

// isRead reports whether a write to a file can change a Group. One to cpu.weight.nice or cpu.idle sets the weight.
func isRead(file string) bool {
	switch file {
	case fileCPUWeight, fileCPUMax, fileCPUBurst, fileCPUs, fileMemoryMax, fileMemoryHigh, fileMemoryLow, fileMemoryMin, fileSwapMax,
		fileEvents, fileCPUIdle, "cpu.weight.nice", "cgroup.subtree_control":
		return true
	default:
		_, isHugePageLimit := hugePageSize(file)
		return isHugePageLimit
	}
}

// dirOf turns a Group's Path into a name for fs.FS.
func dirOf(groupPath string) string { return path.Join(".", groupPath) }

// groupReader reads the files of one cgroup and keeps the first error.
type groupReader struct {
	files directory
	dir   string
	err   error
}

func readFile[T any](r *groupReader, name string, parse func(string) (T, error)) (value T) {
	content, err := r.files.read(name)
	if err != nil && isGone(err) {
		return value
	}
	if err == nil {
		value, err = parse(strings.TrimSpace(string(content)))
	}
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", path.Join("/", r.dir, name), withoutPath(err))
	}
	return value
}

// isGone recognises a cgroup that was removed: before the open that gives ENOENT, after it ENODEV.
// A name that is too long was never there.
func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENODEV) || errors.Is(err, syscall.ENAMETOOLONG)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// readGroup reads the cgroup at dir. It reports false if the cgroup went away meanwhile.
func (h *Hierarchy) readGroup(dir string) (Group, bool) {
	files := h.openDir(dir)
	defer files.close()
	return h.readGroupIn(files, dir)
}

func (h *Hierarchy) readGroupIn(files directory, dir string) (Group, bool) {
	r := &groupReader{files: files, dir: dir}
	group := Group{
		Path:       path.Join("/", dir),
		CPUWeight:  readFile(r, fileCPUWeight, parseWeight),
		CPUMax:     readFile(r, fileCPUMax, parseBandwidth),
		CPUBurst:   readFile(r, fileCPUBurst, parseBurst),
		CPUs:       readFile(r, fileCPUs, parseOptionalCPUs),
		MemoryMax:  readFile(r, fileMemoryMax, ParseBytes),
		MemoryHigh: readFile(r, fileMemoryHigh, ParseBytes),
		MemoryLow:  readFile(r, fileMemoryLow, ParseBytes),
		MemoryMin:  readFile(r, fileMemoryMin, ParseBytes),
		SwapMax:    readFile(r, fileSwapMax, ParseBytes),
		// Read last, so that its presence shows that the cgroup outlived the other reads.
		Occupancy: readFile(r, fileEvents, parseOccupancy),
	}
	if weight, ok := group.CPUWeight.Get(); ok && weight <= 1 {
		// Older kernels show an idle cgroup's weight as 0, which nothing else can set.
		group.CPUIdle = weight == 0 || readFile(r, fileCPUIdle, strconv.ParseBool)
	}
	group.Err = r.err
	if group.Occupancy == OccupancyUnknown {
		if _, err := fs.Stat(h.files, dir); isGone(err) {
			return Group{}, false
		}
	}
	return group, true
}

// readEffectiveCPUs adds to a group the CPUs that the kernel lets it use.
func (h *Hierarchy) readEffectiveCPUs(group *Group) {
	dir := dirOf(group.Path)
	r := &groupReader{files: copiedDir{h.files, dir}, dir: dir, err: group.Err}
	group.EffectiveCPUs = readFile(r, fileEffectiveCPUs, parseOptionalCPUs)
	group.Err = r.err
}

func parseOptionalCPUs(text string) (*cpuset.CPUSet, error) {
	cpus, err := ParseCPUs(text)
	if err != nil {
		return nil, err
	}
	return &cpus, nil
}

func parseOccupancy(text string) (Occupancy, error) {
	for line := range strings.Lines(text) {
		switch strings.TrimSpace(line) {
		case "populated 0":
			return Empty, nil
		case "populated 1":
			return Populated, nil
		}
	}
	return OccupancyUnknown, fmt.Errorf("%.40q does not say whether the cgroup is populated", text)
}
