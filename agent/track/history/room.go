package history

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/report"
)

// This file decides what is forgotten.

const (
	// maxFileSize bounds the file, and with it the memory.
	maxFileSize = 1 << 20
	// maxSize leaves room for the file's first line.
	maxSize = maxFileSize - 64
	// maxPods bounds the memory where thousands of short jobs each leave one change.
	maxPods = 1000
	// A pod may take up to maxPodSize, about 400 changes. It loses none of its last fairPodSize, about 25 changes,
	// while another pod has more.
	maxPodSize  = 64 << 10
	fairPodSize = 4 << 10
	// deletionMattersFor outlasts the minute in which the processes of a deleted pod are no alarm.
	deletionMattersFor = 2 * time.Minute
)

// Expire forgets what is older than Retention. That alone is no reason to write the file, as its readers do the same.
func (h *History) Expire(now time.Time) {
	oldest := now.Add(-Retention)
	for _, t := range h.pods {
		for len(t.entries) > 0 && t.entries[0].time().Before(oldest) {
			h.dropFirst(t)
			// What was dropped for lack of room was older still.
			t.dropped = 0
		}
	}
}

// makeRoom brings the History back within its bounds after a timeline has grown.
func (h *History) makeRoom(grown *timeline, now time.Time) {
	for grown.size > maxPodSize && len(grown.entries) > 0 {
		h.dropFirst(grown)
	}
	for h.size > maxSize || len(h.pods) > maxPods {
		uneventful, largest, stalest := h.candidates(now)
		switch {
		case uneventful != nil:
			h.forget(uneventful)
		case largest.size > fairPodSize && len(h.pods) <= maxPods:
			h.dropFirst(largest)
		default:
			h.forget(stalest)
		}
	}
}

// candidates returns the oldest timeline that has only a deletion, or nil; the largest; and the one that changed longest ago.
func (h *History) candidates(now time.Time) (uneventful, largest, stalest *timeline) {
	// A burst of jobs must not push out the timelines that tell something, so the young ones get a tenth of the places.
	const mostYoung = maxPods / 10
	uneventfulCount := 0
	for _, t := range h.pods {
		if t.isUneventful() {
			uneventfulCount++
			uneventful = older(uneventful, t)
		}
		if largest == nil || t.size > largest.size {
			largest = t
		}
		stalest = older(stalest, t)
	}
	if uneventful != nil && now.Sub(uneventful.last().time()) < deletionMattersFor && uneventfulCount <= mostYoung {
		uneventful = nil
	}
	return uneventful, largest, stalest
}

func (t *timeline) isUneventful() bool {
	return len(t.entries) == 1 && t.last().label.Value().kind == report.PodDeleted
}

func (t *timeline) last() *entry { return &t.entries[len(t.entries)-1] }

// older returns the timeline that changed longer ago. The first may be nil.
func older(a, b *timeline) *timeline {
	if a == nil || compareAges(b, a) < 0 {
		return b
	}
	return a
}

func compareAges(a, b *timeline) int {
	return cmp.Or(cmp.Compare(a.last().atMillis, b.last().atMillis), cmp.Compare(a.uid, b.uid))
}

func (h *History) dropFirst(t *timeline) {
	h.grow(t, -int(t.entries[0].size))
	t.entries = slices.Delete(t.entries, 0, 1)
	t.dropped++
	switch {
	case len(t.entries) == 0:
		h.forget(t)
	case len(t.entries) < cap(t.entries)*3/4:
		t.entries = slices.Clone(t.entries)
	}
}

func (h *History) forget(t *timeline) {
	h.size -= t.size
	delete(h.pods, t.uid)
}

// frameSize returns how many bytes the timeline's line in the file takes besides its changes, at most.
func (t *timeline) frameSize() int {
	line, _ := json.Marshal(report.PodHistory{Namespace: t.namespace, Name: t.name, UID: t.uid, Dropped: math.MaxInt32})
	return len(line) + len("\n")
}
