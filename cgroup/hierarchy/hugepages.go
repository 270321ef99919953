package hierarchy

import (
	"io/fs"
	"strconv"
	"strings"

	"github.com/kube-actuary/actuary/cgroup"
)

// hugePageSize returns the size in the name of a file such as hugetlb.2MB.max, and reports false for any other name.
func hugePageSize(file string) (cgroup.Bytes, bool) {
	size, hasPrefix := strings.CutPrefix(file, "hugetlb.")
	if !hasPrefix {
		return 0, false
	}
	for suffix, unit := range map[string]cgroup.Bytes{"KB.max": 1 << 10, "MB.max": 1 << 20, "GB.max": 1 << 30} {
		if number, hasSuffix := strings.CutSuffix(size, suffix); hasSuffix {
			count, err := strconv.ParseUint(number, 10, 16)
			return cgroup.Bytes(count) * unit, err == nil && count > 0
		}
	}
	return 0, false
}

// findHugePageFiles returns the file for each size of page that the kernel offers in a cgroup.
func (h *Hierarchy) findHugePageFiles(dir string) map[cgroup.Bytes]string {
	files := map[cgroup.Bytes]string{}
	entries, _ := fs.ReadDir(h.files, dir)
	for _, entry := range entries {
		if size, ok := hugePageSize(entry.Name()); ok {
			files[size] = entry.Name()
		}
	}
	return files
}

// readHugePages adds the limits to a pod. Most pods have 0 for each size, and their containers' are then not read.
func (h *Hierarchy) readHugePages(pod *cgroup.PodGroups, podFiles directory) {
	if len(h.hugePageFiles) == 0 {
		return
	}
	h.readHugePagesIn(podFiles, &pod.Group)
	if areAllZero(pod.HugePages) {
		return
	}
	for _, container := range pod.Containers {
		h.readHugePagesOf(&container.Group)
		if container.Leaf != nil {
			h.readHugePagesOf(container.Leaf)
		}
	}
}

func areAllZero(limits *cgroup.HugePages) bool {
	for _, limit := range limits.Max {
		if limit != cgroup.Number[cgroup.Bytes](0) {
			return false
		}
	}
	return true
}

func (h *Hierarchy) readHugePagesOf(group *cgroup.Group) {
	if len(h.hugePageFiles) == 0 {
		return
	}
	files := h.openDir(dirOf(group.Path))
	defer files.close()
	h.readHugePagesIn(files, group)
}

func (h *Hierarchy) readHugePagesIn(files directory, group *cgroup.Group) {
	// kubelet writes this for no limit, and some kernels print their own largest value in place of "max".
	const noLimit cgroup.Bytes = 1 << 62
	r := &groupReader{files: files, dir: group.Path, err: group.Err}
	group.HugePages = &cgroup.HugePages{Max: make(map[cgroup.Bytes]cgroup.Setting[cgroup.Bytes], len(h.hugePageFiles))}
	for size, name := range h.hugePageFiles {
		limit := readFile(r, name, cgroup.ParseBytes)
		if amount, _ := limit.Get(); amount >= noLimit {
			limit = cgroup.Max[cgroup.Bytes]()
		}
		group.HugePages.Max[size] = limit
	}
	group.Err = r.err
}
