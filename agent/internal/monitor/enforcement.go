package monitor

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/loop"
	"github.com/kube-actuary/actuary/agent/report"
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
	return &enforcementTimer{seconds: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "actuary_resize_enforcement_seconds", Help: "Time from the allocation of a resize to its enforcement by the kernel.",
		Buckets: []float64{1, 5, 15, 60, 300},
	})}
}

func (t *enforcementTimer) update(pass loop.Pass) {
	if pass.Report.State == actuals.Unknown {
		return
	}
	behind := map[types.UID]bool{}
	for _, finding := range slices.Concat(pass.Report.Findings, pass.Open) {
		state, _ := report.Verdict(finding)
		behind[finding.UID] = behind[finding.UID] || state != actuals.OK
	}
	// Only a pass with all pods can tell which have gone.
	pods := t.pods
	if pass.Only == nil || pods == nil {
		pods = make(map[types.UID]allocation, len(pass.Report.Pods))
	}
	for i := range pass.Report.Pods {
		pod := &pass.Report.Pods[i]
		before, seen := t.pods[pod.UID]
		now := allocation{sizes: sizesOf(pod), since: before.since}
		if seen && !slices.Equal(now.sizes, before.sizes) {
			now.since = pass.At
		}
		if !now.since.IsZero() && !behind[pod.UID] {
			t.seconds.Observe(pass.At.Sub(now.since).Seconds())
			now.since = time.Time{}
		}
		pods[pod.UID] = now
	}
	t.pods = pods
}

func sizesOf(pod *report.Pod) []actuals.Resources {
	sizes := []actuals.Resources{pod.Allocated}
	for i := range pod.Containers {
		if pod.Containers[i].Kind != report.Ephemeral {
			sizes = append(sizes, pod.Containers[i].Allocated)
		}
	}
	return sizes
}
