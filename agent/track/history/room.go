package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/report"
)

// This file decides what is forgotten.

const (
	// These bound the memory, and the file to about 1 MiB.
	maxChanges = 8000
	maxPods    = 1000
	// A pod may have up to maxPodChanges. It loses none of its last fairPodChanges while another pod has more.
	maxPodChanges  = 500
	fairPodChanges = 25
)

// Expire forgets what is older than Retention. That alone is no reason to write the file, as its readers do the same.
func (h *History) Expire(now time.Time) {
	oldest := now.Add(-Retention).UnixMilli()
	isExpired := func(e entry) bool { return e.atMillis < oldest }
	for _, t := range h.pods {
		if !slices.ContainsFunc(t.entries, isExpired) {
			continue
		}
		kept := slices.DeleteFunc(slices.Clone(t.entries), isExpired)
		h.changes -= len(t.entries) - len(kept)
		t.entries = kept
		// What was dropped for lack of room was older still.
		t.dropped = 0
		if len(t.entries) == 0 {
			h.forget(t)
		}
	}
}

// worth orders the timelines by how much would be lost with them.
type worth int

const (
	onlyADeletion worth = iota
	ended
	hasOpenFinding
	stillRuns
)

func (t *timeline) worth(runs bool) worth {
	switch {
	case runs:
		return stillRuns
	case len(t.openFindings()) > 0:
		return hasOpenFinding
	case len(t.entries) == 1 && t.last().label.Value().kind == report.PodDeleted:
		return onlyADeletion
	default:
		return ended
	}
}

func (h *History) isOverfull() bool { return h.changes > maxChanges || len(h.pods) > maxPods }

// makeRoom brings the History back within its bounds. A pod that runs or has an open finding loses nothing while
// one that has ended is left.
func (h *History) makeRoom(running map[types.UID]bool) {
	var byWorth [stillRuns + 1][]*timeline
	for _, t := range slices.SortedFunc(maps.Values(h.pods), compareAges) {
		its := t.worth(running[t.uid])
		byWorth[its] = append(byWorth[its], t)
	}
	for _, alike := range byWorth {
		h.shortenLongest(alike)
		for _, t := range alike {
			if !h.isOverfull() {
				return
			}
			h.forget(t)
		}
	}
}

func (h *History) shortenLongest(timelines []*timeline) {
	for len(timelines) > 0 && h.changes > maxChanges {
		longest := slices.MaxFunc(timelines, func(a, b *timeline) int { return cmp.Compare(len(a.entries), len(b.entries)) })
		if len(longest.entries) <= fairPodChanges {
			return
		}
		h.dropOldest(longest)
	}
}

// dropOldest spares the start of a finding that is still open, unless there is nothing else.
func (h *History) dropOldest(t *timeline) {
	open := t.openFindings()
	oldest := 0
	for slices.Contains(open, oldest) {
		oldest++
	}
	oldest %= len(t.entries)
	t.entries = slices.Concat(t.entries[:oldest], t.entries[oldest+1:])
	t.dropped++
	h.changes--
}

// openFindings returns the places of the findings that have started and not ended.
func (t *timeline) openFindings() []int {
	var open []int
	for i := range t.entries {
		kind := t.entries[i].label.Value().kind
		if kind == report.FindingStarted || kind == report.FindingEnded {
			open = slices.DeleteFunc(open, func(start int) bool { return t.entries[start].isOfSameFinding(&t.entries[i]) })
		}
		if kind == report.FindingStarted {
			open = append(open, i)
		}
	}
	return open
}

func (t *timeline) last() *entry { return &t.entries[len(t.entries)-1] }

func compareAges(a, b *timeline) int {
	return cmp.Or(cmp.Compare(a.last().atMillis, b.last().atMillis), cmp.Compare(a.uid, b.uid))
}

func (h *History) forget(t *timeline) {
	h.changes -= len(t.entries)
	delete(h.pods, t.uid)
}
