package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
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
	CPUMax    Bandwidth
	CPUBurst  Setting[Microseconds]
	// CPUs is cpuset.cpus. It is empty where the cgroup takes its parent's, and nil without the controller.
	CPUs *cpuset.CPUSet

	MemoryMax  Setting[Bytes]
	MemoryHigh Setting[Bytes]
	MemoryLow  Setting[Bytes]
	MemoryMin  Setting[Bytes]
	SwapMax    Setting[Bytes]

	// Err is the first failure to read or parse a file that exists. That file's setting is absent.
	Err error
}

// groupReader reads the files of one cgroup and keeps the first error.
type groupReader struct {
	files fs.FS
	dir   string
	err   error
}

func readFile[T any](r *groupReader, name string, parse func(string) (T, error)) (value T) {
	content, err := fs.ReadFile(r.files, path.Join(r.dir, name))
	if isGone(err) {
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
func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENODEV)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// readGroup reads the cgroup at dir. It reports false if the cgroup went away meanwhile.
func (h *Hierarchy) readGroup(dir string) (Group, bool) {
	r := &groupReader{files: h.files, dir: dir}
	group := Group{
		Path:       path.Join("/", dir),
		CPUWeight:  readFile(r, "cpu.weight", parseWeight),
		CPUMax:     readFile(r, "cpu.max", parseBandwidth),
		CPUBurst:   readFile(r, "cpu.max.burst", parseBurst),
		CPUs:       readFile(r, "cpuset.cpus", parseOptionalCPUs),
		MemoryMax:  readFile(r, "memory.max", ParseBytes),
		MemoryHigh: readFile(r, "memory.high", ParseBytes),
		MemoryLow:  readFile(r, "memory.low", ParseBytes),
		MemoryMin:  readFile(r, "memory.min", ParseBytes),
		SwapMax:    readFile(r, "memory.swap.max", ParseBytes),
		// Read last, so that its presence shows that the cgroup outlived the other reads.
		Occupancy: readFile(r, "cgroup.events", parseOccupancy),
	}
	group.Err = r.err
	if group.Occupancy == OccupancyUnknown {
		if _, err := fs.Stat(h.files, dir); isGone(err) {
			return Group{}, false
		}
	}
	return group, true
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
