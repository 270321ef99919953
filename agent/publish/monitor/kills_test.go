package monitor

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/act/hold"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// killSeriesIn returns the values of the labels, and the count, of each series that is not zero.
func killSeriesIn(t *testing.T, gatherer prometheus.Gatherer) []string {
	t.Helper()
	families, err := gatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var series []string
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			var labels []string
			for _, label := range metric.GetLabel() {
				labels = append(labels, label.GetValue())
			}
			if count := metric.GetCounter().GetValue(); family.GetName() == "actuary_oom_kills_total" && count > 0 {
				series = append(series, fmt.Sprint(labels, count))
			}
		}
	}
	return series
}

func TestKillsAreCountedOnceForEachKindOfScraper(t *testing.T) {
	m := New(time.Second, nil)
	pods := prometheus.NewRegistry()
	pods.MustRegister(collector(m.collectPods))
	withToken := prometheus.Gatherers{m.registry, pods}
	pod := &track.JudgedPod{
		Pod:      report.Pod{Namespace: "shop", Name: "web-1", UID: "a", Owner: report.Owner{Kind: "Deployment", Name: "web"}},
		Observed: &observation.PodLayers{Object: &corev1.Pod{}},
	}
	now := time.Now()
	for _, processes := range []int64{0, 2} {
		kill := report.Change{Kind: report.OOMKilled, UID: "a", Container: "app", ImposedBy: report.AtPod, Processes: processes}
		m.Delivered(&track.Result{At: now, Pods: []*track.JudgedPod{pod}}, track.Changes{Judged: []*track.JudgedPod{pod}, Timeline: []report.Change{kill}}, hold.Status{})
	}
	if got := killSeriesIn(t, withToken); !slices.Equal(got, []string{"[app pod shop web deployment] 3"}) {
		t.Errorf("with the token, got %q", got)
	}
	m.Delivered(&track.Result{At: now.Add(2 * time.Hour)}, track.Changes{}, hold.Status{})
	if got := killSeriesIn(t, withToken); len(got) > 0 {
		t.Errorf("long after the workload has left, got %q", got)
	}
	if got := killSeriesIn(t, m.withoutToken()); !slices.Equal(got, []string{"[pod] 3"}) {
		t.Errorf("without the token, got %q", got)
	}
}
