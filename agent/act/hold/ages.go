package hold

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/track/state"
)

// ages knows how long each pod has been a cause. One that has been so for the longest hold counts no more, while a pod
// that is shrunk later holds the node anew.
type ages struct {
	config Config
	// saved has the same times as since, for the next agent.
	saved *state.File
	// since has readings of the monotonic clock, so no jump of the wall clock can stretch a hold.
	since map[types.UID]time.Time
}

func newAges(config Config, saved *state.File) *ages {
	a := &ages{config: config, saved: saved, since: map[types.UID]time.Time{}}
	earlier := saved.Causes
	saved.Causes = map[types.UID]time.Time{}
	for uid, since := range earlier {
		a.begin(uid, since)
	}
	return a
}

// begin notes when a pod became a cause. A time in the future is from before the clock jumped back.
func (a *ages) begin(uid types.UID, at time.Time) {
	now := time.Now()
	age := max(now.Sub(at), 0)
	a.since[uid] = now.Add(-age)
	a.saved.Causes[uid] = now.Add(-age).UTC().Round(time.Second)
}

func (a *ages) isSpent(pod *track.JudgedPod) bool {
	since, isKnown := a.since[pod.UID]
	return isKnown && time.Since(since) >= a.config.Longest
}

// update starts the time of the pods in a cause, which may be nil, and forgets the pods that are seen to be none.
// A pod that is spent stays so for as long as it is shrunk.
func (a *ages) update(r *track.Result, shrunk []*track.JudgedPod, found *cause) {
	if found != nil {
		for _, pod := range found.pods {
			if _, isKnown := a.since[pod.UID]; !isKnown {
				a.begin(pod.UID, time.Now())
			}
		}
	}
	if len(a.since) == 0 || !r.Sees.Kernel {
		return
	}
	stays := map[types.UID]bool{}
	for _, pod := range r.Pods {
		if !pod.Seen.Kernel {
			stays[pod.UID] = true
		}
	}
	for _, pod := range shrunk {
		stays[pod.UID] = stays[pod.UID] || found != nil || a.isSpent(pod)
	}
	hasGone := func(uid types.UID, _ time.Time) bool { return !stays[uid] }
	maps.DeleteFunc(a.since, hasGone)
	maps.DeleteFunc(a.saved.Causes, hasGone)
}

// endOf returns when so many of a cause's pods are spent that the others are below the threshold.
func (a *ages) endOf(found *cause) time.Time {
	newestFirst := func(x, y *track.JudgedPod) int { return a.since[y.UID].Compare(a.since[x.UID]) }
	var extra actuals.Amounts
	var since time.Time
	for _, pod := range slices.SortedFunc(slices.Values(found.pods), newestFirst) {
		since = a.since[pod.UID]
		extra = extra.Add(extraOf(pod))
		if a.config.isAboveThreshold(extra) {
			break
		}
	}
	return since.Add(a.config.Longest)
}
