package hierarchy

import (
	"errors"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/kube-actuary/actuary/cgroup"
)

const (
	// pause bounds how often the Watcher wakes. A container at its memory limit makes 100 events a second.
	pause       = 100 * time.Millisecond
	bufferBytes = 32 << 10
)

type watchID int32

// event is about the file or directory name, in the directory that id watches.
type event struct {
	id              watchID
	name            string
	isDir, overflow bool
}

// Watcher says which pods' cgroups have been written to, made or removed, or have had an OOM kill.
// It uses one inotify watch for each
// cgroup. It is safe for concurrent use.
type Watcher struct {
	hierarchy *Hierarchy
	inotify   *inotify
	changed   func(podUID string)
	stopped   sync.WaitGroup

	mu sync.Mutex
	// owned is by the owner of the watches.
	watches map[watchID]watch
	owned   map[string][]watchID
	// above has those cgroups as they were read.
	above     map[watchID]cgroup.Group
	overflows int
	// limitWrites has the last write to each memory.max since they were taken.
	limitWrites map[watchID]cgroup.LimitWrite
	kills       killWatch
}

type watch struct {
	// owner is a pod's UID, or "" for the cgroups above pods.
	owner string
	path  string
}

// Watch returns a Watcher that covers nothing yet. It calls changed with the UID of a pod that should be read
// again, or with "" if all should. changed must not block, or call the Watcher.
func (h *Hierarchy) Watch(changed func(podUID string)) (*Watcher, error) {
	if h.mount == "" {
		return nil, errors.New("a copy of the cgroups cannot be watched")
	}
	instance, err := newInotify()
	if err != nil {
		return nil, err
	}
	w := &Watcher{
		hierarchy: h, inotify: instance, changed: changed,
		watches: map[watchID]watch{}, owned: map[string][]watchID{}, limitWrites: map[watchID]cgroup.LimitWrite{},
		kills: killWatch{counted: map[watchID]int64{}, changed: map[watchID]bool{}},
	}
	w.stopped.Go(func() {
		for buffer := make([]byte, bufferBytes); ; {
			if more, err := instance.read(buffer, w.handle); err != nil {
				return
			} else if !more {
				time.Sleep(pause)
			}
		}
	})
	return w, nil
}

// Close releases all watches. The Watcher must not be used afterwards.
func (w *Watcher) Close() {
	w.inotify.close()
	w.stopped.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.kills.changed)
}

// Counts returns how many watches are held, and how often the kernel's queue has overflowed and lost events.
func (w *Watcher) Counts() (watches, overflows int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.watches), w.overflows
}

// Cover watches the cgroups of a tree that was just read, and no others. After an error some are not watched.
func (w *Watcher) Cover(tree *cgroup.Tree) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for uid := range w.owned {
		if uid != "" && tree.Pods[uid] == nil {
			_ = w.cover(uid, nil)
		}
	}
	above := slices.Clone(tree.Node)
	for _, qos := range tree.QoS {
		above = append(above, *qos)
	}
	w.above = map[watchID]cgroup.Group{}
	if err := w.cover("", above); err != nil {
		return err
	}
	for uid, pod := range tree.Pods {
		if err := w.cover(uid, pod.Groups()); err != nil {
			return err
		}
	}
	return nil
}

// CoverPod is Cover for one pod, which is nil if its cgroup has gone.
func (w *Watcher) CoverPod(uid string, pod *cgroup.PodGroups) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cover(uid, pod.Groups())
}

func (w *Watcher) cover(owner string, groups []cgroup.Group) error {
	before := w.owned[owner]
	ids := make([]watchID, 0, len(groups))
	for _, group := range groups {
		id, err := w.inotify.add(filepath.Join(w.hierarchy.mount, group.Path))
		if err != nil && !isGone(err) {
			return err
		}
		// What happened between the reading and the start of the watch would otherwise be missed.
		if err != nil || !slices.Contains(before, id) {
			w.changed(owner)
		}
		if err == nil {
			w.watches[id] = watch{owner, group.Path}
			ids = append(ids, id)
		}
		if err == nil && owner == "" {
			w.above[id] = group
		}
	}
	// The kernel keeps the watch of a removed cgroup, and with it the cgroup's memory.
	for _, id := range before {
		if !slices.Contains(ids, id) {
			w.inotify.remove(id)
			delete(w.watches, id)
			delete(w.kills.counted, id)
		}
	}
	w.owned[owner] = ids
	if len(ids) == 0 {
		delete(w.owned, owner)
	}
	return nil
}

func (w *Watcher) handle(e event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	group, isAbove := w.above[e.id]
	switch owner := w.watches[e.id].owner; {
	case e.overflow:
		w.overflows++
		w.changed("")
	case owner != "" && (e.isDir || isRead(e.name)):
		if e.name == fileMemoryMax {
			w.noteLimitWrite(e.id)
		}
		w.changed(owner)
	case owner != "" && e.name == fileMemoryEvents:
		w.noteMemoryEvent(e.id)
	case !isAbove:
		// A file of a pod that holds no setting changes nothing.
	case e.isDir:
		parent := path.Base(group.Path)
		if uid, ok := podUID(e.name); ok && (isKubepods(parent) || isQoS(parent)) {
			w.changed(uid)
		} else if isKubepods(e.name) || isKubepods(parent) || isQoS(parent) {
			w.changed("")
		}
	case isLimit(e.name):
		if now, _ := w.hierarchy.readGroup(dirOf(group.Path)); !hasSameLimits(now, group) {
			w.changed("")
		}
	}
}

// noteLimitWrite reads the limit at once. One that kills a container takes the cgroup with it before the next pass.
func (w *Watcher) noteLimitWrite(id watchID) {
	group := w.watches[id].path
	r := &groupReader{files: copiedDir{w.hierarchy.files, dirOf(group)}}
	w.limitWrites[id] = cgroup.LimitWrite{PodUID: w.watches[id].owner, Path: group, Limit: readFile(r, fileMemoryMax, cgroup.ParseBytes)}
}

// TakeLimitWrites returns the last write to each memory.max in a pod, since the last call.
func (w *Watcher) TakeLimitWrites() []cgroup.LimitWrite {
	w.mu.Lock()
	defer w.mu.Unlock()
	writes := slices.Collect(maps.Values(w.limitWrites))
	clear(w.limitWrites)
	return writes
}

// isLimit reports whether a file of a cgroup above the pods bears on them. kubelet writes the weights and
// protections of the QoS cgroups every minute, and those do not.
func isLimit(file string) bool {
	return file == fileCPUMax || file == fileCPUs || file == fileMemoryMax || file == fileMemoryHigh || file == fileSwapMax
}

func hasSameLimits(a, b cgroup.Group) bool {
	sameMemory := a.MemoryMax == b.MemoryMax && a.MemoryHigh == b.MemoryHigh && a.SwapMax == b.SwapMax
	return sameMemory && a.CPUMax == b.CPUMax && reflect.DeepEqual(a.CPUs, b.CPUs)
}
