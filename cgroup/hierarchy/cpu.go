package hierarchy

import (
	"context"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/kube-actuary/actuary/cgroup"
)

// cpuReadings returns the two readings that a copy has of a cgroup, or else one that is made now.
func (h *Hierarchy) cpuReadings(group string, leaf *cgroup.Group) (earlier, later cgroup.CPUReading) {
	if h.mount != "" {
		return cgroup.CPUReading{}, h.readCPU(group, leaf)
	}
	readings := readFile(h.readerOf(group), cgroup.CPUReadingsFile, cgroup.ParseCPUReadings)
	return readings[0], readings[1]
}

func (h *Hierarchy) readerOf(group string) *groupReader {
	return &groupReader{files: copiedDir{h.files, dirOf(group)}, dir: dirOf(group)}
}

// readCPU returns the zero reading for a cgroup that has gone. leaf may be nil.
func (h *Hierarchy) readCPU(group string, leaf *cgroup.Group) cgroup.CPUReading {
	files := h.readerOf(group)
	stat := readFile(files, "cpu.stat", cgroup.ParseCounters)
	if stat == "" {
		return cgroup.CPUReading{}
	}
	reading := cgroup.CPUReading{
		At: time.Now(), Used: cgroup.Microseconds(stat.Of("usage_usec")), Waiting: readFile(files, "cpu.pressure", cgroup.ParseWaiting),
		Periods: stat.Of("nr_periods"), ThrottledPeriods: stat.Of("nr_throttled"),
	}
	if leaf == nil {
		return reading
	}
	inLeaf := readFile(h.readerOf(leaf.Path), "cpu.stat", cgroup.ParseCounters)
	return reading.WithLeaf(inLeaf.Of("nr_throttled"))
}

// ForSnapshot returns the files of a mounted hierarchy, with a cgroup.CPUReadingsFile added for each pod and container.
// It takes cgroup.CPUInterval to make those.
func ForSnapshot(ctx context.Context, mount string) fs.FS {
	files := withReadings{FS: os.DirFS(mount), readings: map[string]*Copy{}}
	h := Open(mount)
	tree, err := h.Read(func(string) bool { return true })
	if err != nil {
		// The reading that is recorded with these files says why.
		return files
	}
	earlier := h.readEachCPU(tree)
	if len(earlier) == 0 {
		return files
	}
	select {
	case <-ctx.Done():
	case <-time.After(cgroup.CPUInterval):
	}
	for group, later := range h.readEachCPU(tree) {
		if first, wasRead := earlier[group]; wasRead {
			text := cgroup.FormatCPUReadings([2]cgroup.CPUReading{first, later})
			files.readings[dirOf(group)] = &Copy{name: cgroup.CPUReadingsFile, content: text}
		}
	}
	return files
}

func (h *Hierarchy) readEachCPU(tree *cgroup.Tree) map[string]cgroup.CPUReading {
	readings := map[string]cgroup.CPUReading{}
	read := func(group string, leaf *cgroup.Group) {
		if reading := h.readCPU(group, leaf); !reading.At.IsZero() {
			readings[group] = reading
		}
	}
	for _, pod := range tree.Pods {
		read(pod.Path, nil)
		for _, container := range pod.Containers {
			read(container.Path, container.Leaf)
		}
	}
	return readings
}

// withReadings adds one file to some directories.
type withReadings struct {
	fs.FS
	// readings is by directory.
	readings map[string]*Copy
}

func (w withReadings) Open(name string) (fs.File, error) {
	if file := w.readings[path.Dir(name)]; file != nil && path.Base(name) == file.name {
		return file.Open(".")
	}
	return w.FS.Open(name)
}

func (w withReadings) ReadDir(dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(w.FS, dir)
	if file := w.readings[dir]; file != nil {
		entries = append(entries, fs.FileInfoToDirEntry(copyInfo{file}))
	}
	return entries, err
}
