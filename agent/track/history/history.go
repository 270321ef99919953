// Package history keeps what has happened to each pod in the last 24 hours, and the file that holds it.
package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/report"
)

// Retention is how long a change is kept.
const Retention = 24 * time.Hour

// History has a timeline for each pod that something has happened to. The zero History is empty.
// It is not safe for concurrent use.
type History struct {
	pods map[types.UID]*timeline
	// changes counts the entries of all timelines.
	changes int
	// isUnsaved says that a change has been added since the file was read or written.
	isUnsaved bool
}

// timeline is the history of one pod. It has at least one entry.
type timeline struct {
	namespace, name string
	uid             types.UID
	// entries is replaced and never changed, so that the file can be written from it in the background.
	entries []entry
	dropped int
}

// From returns the History that a report or a snapshot has.
func From(pods []report.PodHistory) *History {
	h := &History{}
	for _, pod := range pods {
		h.restore(pod)
	}
	return h
}

// restore takes a stored timeline whole, whatever the bounds were when it was written.
func (h *History) restore(pod report.PodHistory) {
	if pod.UID == "" || len(pod.Changes) == 0 {
		return
	}
	t := h.timelineFor(report.Change{Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID})
	t.entries = slices.Grow(t.entries, len(pod.Changes))
	for _, change := range pod.Changes {
		t.entries = append(t.entries, pack(change))
	}
	t.dropped += pod.Dropped
	h.changes += len(pod.Changes)
}

// Add puts a change in its pod's timeline. One that concerns no pod is not kept.
func (h *History) Add(change report.Change) {
	if change.UID == "" {
		return
	}
	t := h.timelineFor(change)
	added := pack(change)
	at := len(t.entries)
	if change.Kind == report.OOMKilled {
		// kubelet reports a kill some seconds after it, with its time to the second.
		for at > 0 && t.entries[at-1].time().Truncate(time.Second).After(change.At) {
			at--
		}
	}
	t.entries = slices.Concat(t.entries[:at], []entry{added}, t.entries[at:])
	h.changes++
	h.isUnsaved = true
	if len(t.entries) > maxPodChanges {
		h.dropOldest(t)
	}
}

// WithdrawNoResize takes that mark from a pod's changes since some time, back to the last finding that bore one out.
func (h *History) WithdrawNoResize(uid types.UID, since time.Time) {
	t := h.pods[uid]
	if t == nil {
		return
	}
	for i := len(t.entries) - 1; i >= 0 && !t.entries[i].time().Before(since); i-- {
		change := t.entries[i].unpack()
		if change.Kind == report.FindingStarted {
			return
		}
		if change.NoResize {
			change.NoResize = false
			t.entries = slices.Concat(t.entries[:i], []entry{pack(change)}, t.entries[i+1:])
			h.isUnsaved = true
		}
	}
}

func (h *History) timelineFor(change report.Change) *timeline {
	if h.pods == nil {
		h.pods = map[types.UID]*timeline{}
	}
	t := h.pods[change.UID]
	if t == nil {
		t = &timeline{uid: change.UID}
		h.pods[change.UID] = t
	}
	// An orphan has no name until the runtime has answered.
	if t.name == "" {
		t.namespace = change.Namespace
		t.name = change.Pod
	}
	return t
}

// Of returns a pod's timeline, oldest first.
func (h *History) Of(uid types.UID) []report.Change { return h.Latest(uid, math.MaxInt) }

// Latest returns the end of a pod's timeline, of at most some changes.
func (h *History) Latest(uid types.UID, most int) []report.Change {
	t := h.pods[uid]
	if t == nil {
		return nil
	}
	changes := appendUnpacked(nil, t.entries[max(len(t.entries)-most, 0):])
	for i := range changes {
		changes[i].Namespace = t.namespace
		changes[i].Pod = t.name
		changes[i].UID = uid
	}
	return changes
}

// UIDs returns the pods that have a timeline.
func (h *History) UIDs() []types.UID { return slices.Sorted(maps.Keys(h.pods)) }

// Released returns every timeline as a report has it, ordered by namespace, name and age.
func (h *History) Released() []report.PodHistory {
	var pods []report.PodHistory
	for _, t := range h.sorted() {
		pods = append(pods, t.released(nil))
	}
	return pods
}

func (h *History) sorted() []*timeline {
	return slices.SortedFunc(maps.Values(h.pods), func(a, b *timeline) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name), compareAges(a, b))
	})
}

// released appends the changes to a buffer, which may be nil.
func (t *timeline) released(buffer []report.Change) report.PodHistory {
	return report.PodHistory{Namespace: t.namespace, Name: t.name, UID: t.uid, Dropped: t.dropped, Changes: appendUnpacked(buffer, t.entries)}
}

func appendUnpacked(changes []report.Change, entries []entry) []report.Change {
	changes = slices.Grow(changes, len(entries))
	for i := range entries {
		changes = append(changes, entries[i].unpack())
	}
	return changes
}
