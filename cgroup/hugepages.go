package cgroup

import (
	"io/fs"
	"maps"
	"slices"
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
func (h *Hierarchy) readHugePages(pod *Pod, files map[Bytes]string) {
	if len(files) == 0 {
		return
	}
	h.readHugePagesOf(&pod.Group, files)
	hasSome := slices.ContainsFunc(slices.Collect(maps.Values(pod.HugePages.Max)), func(limit Setting[Bytes]) bool { return limit != Number[Bytes](0) })
	if !hasSome {
		return
	}
	for _, container := range pod.Containers {
		h.readHugePagesOf(&container.Group, files)
		if container.Leaf != nil {
			h.readHugePagesOf(container.Leaf, files)
		}
	}
}

func (h *Hierarchy) readHugePagesOf(group *Group, files map[Bytes]string) {
	// kubelet writes this for no limit, and some kernels print their own largest value in place of "max".
	const noLimit Bytes = 1 << 62
	dir := dirOf(group.Path)
	r := &groupReader{files: h.openDir(dir), dir: dir, err: group.Err}
	defer r.files.close()
	group.HugePages = &HugePages{Max: make(map[Bytes]Setting[Bytes], len(files))}
	for size, name := range files {
		limit := readFile(r, name, ParseBytes)
		if amount, _ := limit.Get(); amount >= noLimit {
			limit = Max[Bytes]()
		}
		group.HugePages.Max[size] = limit
	}
	group.Err = r.err
}
