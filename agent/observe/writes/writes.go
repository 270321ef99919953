// Package writes finds out which process last wrote each setting of a pod's cgroups.
//
// It marks the cgroup file system for fanotify, which needs CAP_SYS_ADMIN. To name a process it also has to
// be in the node's PID namespace. Of a process it reads only the name and the cgroup.
package writes

import (
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
)

// maxWrites is how many are remembered. A pass follows a write within seconds, and a pod's start makes about 20.
const maxWrites = 512

// Write is one write to a setting.
type Write struct {
	At     time.Time
	Writer report.Writer
	// MemoryLimit is what memory.max held just afterwards. It is absent for any other file, and if the cgroup had gone.
	MemoryLimit actuals.Value[actuals.Bytes]

	target target
}

// target is a setting of a pod's or a container's cgroup. It has only the last part of the cgroup's path, as the rest
// depends on where the writer has the cgroups mounted.
type target struct {
	group string
	field report.Field
}

// Log has the latest writes. It is safe for concurrent use.
type Log struct {
	sources []io.Closer
	stopped sync.WaitGroup

	mu sync.Mutex
	// writes is ordered oldest first, and has one for each target.
	writes []Write
	// limitWrites is ordered oldest first, and has one for each directory.
	limitWrites []limitWrite
}

// Close ends the watching. A nil Log has none to end.
func (l *Log) Close() {
	if l == nil {
		return
	}
	for _, source := range l.sources {
		_ = source.Close()
	}
	l.stopped.Wait()
}

// Last returns the latest write to a field of the cgroup at a path. Its Writer.Pod is the UID that kubelet knows.
func (l *Log) Last(group string, field report.Field) (Write, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wanted := target{path.Base(group), field}
	var last Write
	i := slices.IndexFunc(l.writes, func(write Write) bool { return write.target == wanted })
	if i >= 0 {
		last = l.writes[i]
	}
	if field == report.MemoryLimit {
		if lost, isLater := l.lostLimitWrite(wanted.group, last); isLater {
			return lost, true
		}
	}
	return last, i >= 0
}

// forgetAll is called when a queue has overflowed. A later write may have been dropped, so no noted write is known to be the last.
func (l *Log) forgetAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes = nil
	l.limitWrites = nil
}

func (l *Log) add(write Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes = slices.DeleteFunc(l.writes, func(earlier Write) bool { return earlier.target == write.target })
	l.writes = appendDroppingOldest(l.writes, write)
}

// appendDroppingOldest keeps a list within maxWrites entries.
func appendDroppingOldest[T any](list []T, newest T) []T {
	if len(list) == maxWrites {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, newest)
}

// targetOf returns the setting that a file holds. It reports false for any other file, and outside the pods' cgroups.
func targetOf(file string) (target, bool) {
	// The kernel marks the path of a file that has been removed since.
	dir, name := path.Split(strings.TrimSuffix(file, " (deleted)"))
	if podUIDIn(dir) == "" {
		return target{}, false
	}
	// crun keeps a container's processes in a child of this name, whose limits count as the container's.
	group := strings.Clone(path.Base(strings.TrimSuffix(dir, "/container/")))
	if name == "cpu.weight.nice" {
		return target{group, report.CPURequest}, true
	}
	if size, isHugePages := hugePageSizeOf(name); isHugePages {
		return target{group, report.Field("hugepages-" + size)}, true
	}
	for _, setting := range observation.Settings() {
		if slices.Contains(setting.Files, name) {
			return target{group, setting.Field}, true
		}
	}
	return target{}, false
}

// hugePageSizeOf returns "2Mi" for hugetlb.2MB.max.
func hugePageSizeOf(name string) (string, bool) {
	rest, isHugeTLB := strings.CutPrefix(name, "hugetlb.")
	size, _, _ := strings.Cut(rest, "B.")
	return size + "i", isHugeTLB
}
