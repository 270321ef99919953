package monitor

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/verify"
)

// enforcementTimer measures from when a pod is seen with a new allocation to when the kernel is seen to have it.
type enforcementTimer struct {
	seconds prometheus.Histogram
	pods    map[types.UID]allocation
}

type allocation struct {
	sizes []actuals.Resources
	// since is zero once the allocation is enforced.
	since time.Time
}

func newEnforcementTimer() *enforcementTimer {
	return &enforcementTimer{pods: map[types.UID]allocation{}, seconds: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "actuary_resize_enforcement_seconds", Help: "Time from the allocation of a resize to its enforcement by the kernel.",
		Buckets: []float64{1, 5, 15, 60, 300},
	})}
}

func (t *enforcementTimer) update(changes track.Changes) {
	for _, pod := range changes.Judged {
		if pod.Observed.Object == nil {
			continue
		}
		before, wasSeen := t.pods[pod.UID]
		now := allocation{sizes: sizesOf(pod), since: before.since}
		if wasSeen && !slices.Equal(now.sizes, before.sizes) {
			now.since = pod.JudgedAt
		}
		if !now.since.IsZero() && pod.Enforcement.Status == verify.Enforced {
			t.seconds.Observe(pod.JudgedAt.Sub(now.since).Seconds())
			now.since = time.Time{}
		}
		t.pods[pod.UID] = now
	}
	for _, uid := range changes.Gone {
		delete(t.pods, uid)
	}
}

func sizesOf(pod *track.JudgedPod) []actuals.Resources {
	sizes := []actuals.Resources{pod.Allocated}
	for i := range pod.Containers {
		if pod.Containers[i].Kind != report.Ephemeral {
			sizes = append(sizes, pod.Containers[i].Allocated)
		}
	}
	return sizes
}
