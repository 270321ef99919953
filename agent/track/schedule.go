package track

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/observe"
	"github.com/kube-actuary/actuary/agent/track/settle"
)

// This file says what has to be read, and when.

// RereadSoon has a pod read afresh at every layer, and judged again, in the next pass.
func (t *Tracker) RereadSoon(uid types.UID) {
	if pod := t.pods[uid]; pod != nil {
		pod.wantsReread = true
		t.active[pod] = true
	}
}

// Request returns what a reading that starts now must read, besides what has changed.
func (t *Tracker) Request(now time.Time) observe.Request {
	isDue := func(at time.Time) bool { return !at.IsZero() && !at.After(now) }
	request := observe.Request{RereadNode: isDue(t.node.settler.NextReread()), MeasureAll: t.options.Mode == Once}
	for pod := range t.active {
		if pod.wantsReread || isDue(pod.settler.NextReread()) {
			request.Reread = append(request.Reread, pod.layers)
		}
		if pod.hasAlarm {
			request.Measure = append(request.Measure, pod.layers)
		}
	}
	return request
}

// WasReread notes that the next observation has read something afresh, in a reading that began at startedAt.
func (t *Tracker) WasReread(request observe.Request, startedAt time.Time) {
	if request.RereadNode {
		t.node.settler.WasReread(startedAt)
	}
	for _, layers := range request.Reread {
		pod := t.pods[layers.Ref().UID]
		pod.settler.WasReread(startedAt)
		pod.wantsReread = false
		pod.judgeAt = startedAt
	}
}

// NextPass returns when a pass is needed even if nothing changes, or zero.
func (t *Tracker) NextPass() time.Time {
	now := t.clock.wall
	next := settle.Earlier(t.node.settler.NextReread(), t.node.settler.NextVerdict(now))
	for pod := range t.active {
		// Without the API nothing can be read afresh, and asking again at once would spin.
		if pod.wantsReread && t.facts.Sees.API {
			return now
		}
		if !pod.isGone {
			next = settle.Earlier(next, settle.Earlier(pod.settler.NextReread(), pod.judgeAt))
		}
	}
	return next
}

// IsDecided reports whether all that was suspect when the node came into sight is confirmed or gone.
// Until then a report of OK would be no more than a guess.
func (t *Tracker) IsDecided() bool {
	for pod := range t.active {
		if !pod.settler.IsDecided() {
			return false
		}
	}
	return t.node.settler.IsDecided()
}
