package hierarchy

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/utils/cpuset"

	"github.com/kube-actuary/actuary/cgroup"
)

// The files that a Group is read from.
const (
	fileCPUWeight     = "cpu.weight"
	fileCPUIdle       = "cpu.idle"
	fileCPUMax        = "cpu.max"
	fileCPUBurst      = "cpu.max.burst"
	fileCPUs          = "cpuset.cpus"
	fileEffectiveCPUs = "cpuset.cpus.effective"
	fileExclusiveCPUs = "cpuset.cpus.exclusive"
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
func (h *Hierarchy) readGroup(dir string) (cgroup.Group, bool) {
	files := h.openDir(dir)
	defer files.close()
	return h.readGroupIn(files, dir)
}

func (h *Hierarchy) readGroupIn(files directory, dir string) (cgroup.Group, bool) {
	r := &groupReader{files: files, dir: dir}
	group := cgroup.Group{
		Path:       path.Join("/", dir),
		CPUWeight:  readFile(r, fileCPUWeight, cgroup.ParseWeight),
		CPUMax:     readFile(r, fileCPUMax, cgroup.ParseBandwidth),
		CPUBurst:   readFile(r, fileCPUBurst, cgroup.ParseBurst),
		CPUs:       readFile(r, fileCPUs, parseOptionalCPUs),
		MemoryMax:  readFile(r, fileMemoryMax, cgroup.ParseBytes),
		MemoryHigh: readFile(r, fileMemoryHigh, cgroup.ParseBytes),
		MemoryLow:  readFile(r, fileMemoryLow, cgroup.ParseBytes),
		MemoryMin:  readFile(r, fileMemoryMin, cgroup.ParseBytes),
		SwapMax:    readFile(r, fileSwapMax, cgroup.ParseBytes),
		// Read last, so that its presence shows that the cgroup outlived the other reads.
		Occupancy: readFile(r, fileEvents, cgroup.ParseOccupancy),
	}
	if weight, ok := group.CPUWeight.Get(); ok && weight <= 1 {
		// Older kernels show an idle cgroup's weight as 0, which nothing else can set.
		group.CPUIdle = weight == 0 || readFile(r, fileCPUIdle, strconv.ParseBool)
	}
	group.Err = r.err
	if group.Occupancy == cgroup.OccupancyUnknown {
		if _, err := fs.Stat(h.files, dir); isGone(err) {
			return cgroup.Group{}, false
		}
	}
	return group, true
}

// readUsableCPUs adds to a group the CPUs that the kernel lets it use.
func (h *Hierarchy) readUsableCPUs(group *cgroup.Group) {
	dir := dirOf(group.Path)
	r := &groupReader{files: copiedDir{h.files, dir}, dir: dir, err: group.Err}
	group.EffectiveCPUs = readFile(r, fileEffectiveCPUs, parseOptionalCPUs)
	group.ExclusiveCPUs = readFile(r, fileExclusiveCPUs, parseOptionalCPUs)
	group.Err = r.err
}

func parseOptionalCPUs(text string) (*cpuset.CPUSet, error) {
	cpus, err := cgroup.ParseCPUs(text)
	if err != nil {
		return nil, err
	}
	return &cpus, nil
}
