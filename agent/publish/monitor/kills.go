package monitor

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

const (
	// A workload's series goes when it has had no pod on the node for this long.
	killSeriesOutlivesPod = time.Hour
	// mostKillSeries bounds the series that a stream of short Jobs can leave.
	mostKillSeries = 500
)

// levels has the values of the label imposed_by.
var levels = []report.Level{report.AtContainer, report.AtPod, report.AtNode, unknownLevel}

// killCounter counts OOM kills, and not the processes that died in them. It is safe for concurrent use.
type killCounter struct {
	mu      sync.Mutex
	byLevel map[report.Level]int64
	series  map[killSeries]*killCount
}

type killSeries struct {
	workload
	container string
	imposedBy report.Level
}

type killCount struct {
	kills int64
	// seenAt is when the workload last had a pod on the node.
	seenAt time.Time
}

func newKillCounter() *killCounter {
	return &killCounter{byLevel: map[report.Level]int64{}, series: map[killSeries]*killCount{}}
}

func (k *killCounter) update(r *track.Result, changes track.Changes) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, kill := range changes.Timeline {
		if kill.Kind != report.OOMKilled {
			continue
		}
		pod := &report.Pod{Namespace: kill.Namespace, Name: kill.Pod}
		if i := slices.IndexFunc(changes.Judged, func(judged *track.JudgedPod) bool { return judged.UID == kill.UID }); i >= 0 {
			pod = &changes.Judged[i].Pod
		}
		series := killSeries{workloadOf(pod), kill.Container, cmp.Or(kill.ImposedBy, unknownLevel)}
		count := cmp.Or(k.series[series], &killCount{})
		count.kills += kill.Kills()
		count.seenAt = r.At
		k.series[series] = count
		k.byLevel[series.imposedBy] += kill.Kills()
	}
	// Each scrape forgets too. This is for an agent that nobody scrapes.
	if len(k.series) > mostKillSeries {
		k.forget(r)
	}
}

func (k *killCounter) forget(r *track.Result) {
	present := map[workload]bool{}
	for _, pod := range r.Pods {
		present[workloadOf(&pod.Pod)] = true
	}
	for series, count := range k.series {
		if present[series.workload] {
			count.seenAt = r.At
		}
	}
	oldestFirst := slices.SortedFunc(maps.Keys(k.series), func(a, b killSeries) int { return k.series[a].seenAt.Compare(k.series[b].seenAt) })
	for _, series := range oldestFirst {
		if len(k.series) > mostKillSeries || r.At.Sub(k.series[series].seenAt) > killSeriesOutlivesPod {
			delete(k.series, series)
		}
	}
}

// collectNode gives the count without names.
func (k *killCounter) collectNode(g gauges) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, level := range levels {
		g.addKills(k.byLevel[level], prometheus.Labels{"imposed_by": string(level)})
	}
}

// collectWorkloads gives the same count by workload and container. A scraper gets one or the other, so that no sum has
// a kill twice.
func (k *killCounter) collectWorkloads(g gauges, r *track.Result) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.series) > 0 {
		k.forget(r)
	}
	for series, count := range k.series {
		labels := series.labels()
		labels["container"] = series.container
		labels["imposed_by"] = string(series.imposedBy)
		g.addKills(count.kills, labels)
	}
}

func (g gauges) addKills(kills int64, labels prometheus.Labels) {
	g.addOfType(prometheus.CounterValue, "oom_kills_total", "OOM kills, by whose limit was reached. One that ends a whole container counts once.", float64(kills), labels)
}
