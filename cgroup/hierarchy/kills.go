package hierarchy

import (
	"time"

	"github.com/kube-actuary/actuary/cgroup"
)

const (
	fileMemoryEvents = "memory.events"
	// countKillsAfter bounds how often that file is read. A pod at its memory limit changes it 100 times a second.
	countKillsAfter = time.Second
)

// killWatch tells the changes of a pod's memory.events that are OOM kills from the rest. Nothing else in the cgroups
// shows the kill of one process.
type killWatch struct {
	// counted has the kills that each watched pod's cgroup was last known to have had.
	counted map[watchID]int64
	// changed has those whose file has changed since. timer is nil while there are none.
	changed map[watchID]bool
	timer   *time.Timer
}

// noteMemoryEvent needs the lock.
func (w *Watcher) noteMemoryEvent(id watchID) {
	// The first of a pod's watches is on its own cgroup, which counts what happens below it too.
	if ids := w.owned[w.watches[id].owner]; len(ids) == 0 || ids[0] != id {
		return
	}
	w.kills.changed[id] = true
	if w.kills.timer == nil {
		w.kills.timer = time.AfterFunc(countKillsAfter, w.countKills)
	}
}

func (w *Watcher) countKills() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id := range w.kills.changed {
		watched, isWatched := w.watches[id]
		if !isWatched {
			continue
		}
		r := &groupReader{files: copiedDir{w.hierarchy.files, dirOf(watched.path)}}
		if kills := readFile(r, fileMemoryEvents, cgroup.ParseCounters).Of("oom_kill"); kills != w.kills.counted[id] {
			w.kills.counted[id] = kills
			w.changed(watched.owner)
		}
	}
	clear(w.kills.changed)
	w.kills.timer = nil
}
