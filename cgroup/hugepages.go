package cgroup

import (
	"io/fs"
	"strconv"
	"strings"
)

// HugePages is a cgroup's limits on huge pages.
type HugePages struct {
	// Max has hugetlb.SIZE.max, in bytes, by the size of a page.
	Max map[Bytes]Setting[Bytes]
}

// hugePageSize returns the size in the name of a file such as hugetlb.2MB.max, and reports false for any other name.
func hugePageSize(file string) (Bytes, bool) {
	size, hasPrefix := strings.CutPrefix(file, "hugetlb.")
	if !hasPrefix {
		return 0, false
	}
	for suffix, unit := range map[string]Bytes{"KB.max": 1 << 10, "MB.max": 1 << 20, "GB.max": 1 << 30} {
		if number, hasSuffix := strings.CutSuffix(size, suffix); hasSuffix {
			count, err := strconv.ParseUint(number, 10, 16)
			return Bytes(count) * unit, err == nil && count > 0
		}
	}
	return 0, false
}

// hugePageFiles returns the file for each size of page that the kernel offers in a cgroup.
func (h *Hierarchy) hugePageFiles(dir string) map[Bytes]string {
	files := map[Bytes]string{}
	entries, _ := fs.ReadDir(h.files, dir)
	for _, entry := range entries {
		if size, ok := hugePageSize(entry.Name()); ok {
			files[size] = entry.Name()
		}
	}
	return files
}

// readHugePages adds the limits to a pod. Most pods have 0 for each size, and their containers' are then not read.
func (h *Hierarchy) readHugePages(pod *Pod, podFiles directory, names map[Bytes]string) {
	if len(names) == 0 {
		return
	}
	readHugePagesIn(podFiles, &pod.Group, names)
	if pod.HugePages.areAllZero() {
		return
	}
	for _, container := range pod.Containers {
		h.readHugePagesOf(&container.Group, names)
		if container.Leaf != nil {
			h.readHugePagesOf(container.Leaf, names)
		}
	}
}

func (p *HugePages) areAllZero() bool {
	for _, limit := range p.Max {
		if limit != Number[Bytes](0) {
			return false
		}
	}
	return true
}

func (h *Hierarchy) readHugePagesOf(group *Group, names map[Bytes]string) {
	files := h.openDir(dirOf(group.Path))
	defer files.close()
	readHugePagesIn(files, group, names)
}

func readHugePagesIn(files directory, group *Group, names map[Bytes]string) {
	// kubelet writes this for no limit, and some kernels print their own largest value in place of "max".
	const noLimit Bytes = 1 << 62
	r := &groupReader{files: files, dir: group.Path, err: group.Err}
	group.HugePages = &HugePages{Max: make(map[Bytes]Setting[Bytes], len(names))}
	for size, name := range names {
		limit := readFile(r, name, ParseBytes)
		if amount, _ := limit.Get(); amount >= noLimit {
			limit = Max[Bytes]()
		}
		group.HugePages.Max[size] = limit
	}
	group.Err = r.err
}
