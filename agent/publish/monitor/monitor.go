// Package monitor serves the agent's probes and Prometheus metrics.
package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/kube-actuary/actuary/agent/act/hold"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// The kinds of pass.
const (
	allPods     = "all"
	changedPods = "changed"
)

// unknownLevel labels a kill whose cgroup the kernel's counters do not show.
const unknownLevel report.Level = "unknown"

// Monitor knows how the agent is doing. It is safe for concurrent use.
type Monitor struct {
	// PublishFailure says why the Node cannot be written. It is nil if nothing is published. Set it before Server.
	PublishFailure func() error
	// ExportsContainers adds series for every container. Set it before Server.
	ExportsContainers bool

	// conditions is nil if none are written.
	conditions Conditions
	interval   time.Duration
	sources    []actuals.Layer

	registry    *prometheus.Registry
	passSeconds *prometheus.HistogramVec
	watches     prometheus.Gauge
	lastSuccess *prometheus.GaugeVec
	writes      *prometheus.CounterVec
	repairs     *prometheus.CounterVec
	kills       *prometheus.CounterVec
	oomKills    *killCounter
	enforcement *enforcementTimer

	mu       sync.Mutex
	lastTurn time.Time
	outage   error
	report   *track.Result
	hold     hold.Status
	// sightReturnedAt is when the last outage ended that came after a report.
	sightReturnedAt time.Time
	// hadReport says that there was a report at the end of the last turn.
	hadReport bool
	// wasReady is the answer that the last probe got.
	wasReady bool
}

// Conditions is what writes the pod conditions.
type Conditions interface {
	Pending() int
	BadNewsSince() time.Time
}

// New returns a Monitor of a loop that turns at least once in each interval, and reads sources.
func New(interval time.Duration, sources []actuals.Layer) *Monitor {
	m := &Monitor{
		interval: interval, sources: sources, lastTurn: time.Now(), registry: prometheus.NewRegistry(),
		enforcement: newEnforcementTimer(), oomKills: newKillCounter(),
		passSeconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "actuary_pass_duration_seconds", Help: "Time to read and verify all pods, or those that changed.", Buckets: []float64{0.01, 0.1, 1, 10},
		}, []string{"pods"}),
		watches: prometheus.NewGauge(prometheus.GaugeOpts{Name: "actuary_watched_cgroups", Help: "Cgroups with an inotify watch; 0 while they are polled."}),
		lastSuccess: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "actuary_source_last_success_timestamp_seconds", Help: "When a layer was last known to be up to date; 0 if never.",
		}, []string{"source"}),
		writes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "actuary_api_writes_total", Help: "Writes to the API server.",
		}, []string{"resource", "result"}),
		repairs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "actuary_reasserts_total", Help: "Repairs of a container's cgroup through the runtime.",
		}, []string{"outcome"}),
		kills: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "actuary_kills_below_limit_total", Help: "OOM kills of a container below its allocated limit, by whose cgroup was full.",
		}, []string{"imposed_by"}),
	}
	m.startCountingWrites(kube.Nodes)
	for _, source := range sources {
		m.lastSuccess.WithLabelValues(string(source))
	}
	for _, level := range levels {
		m.kills.WithLabelValues(string(level))
	}
	m.passSeconds.WithLabelValues(allPods)
	m.passSeconds.WithLabelValues(changedPods)
	// Go's own collector would add thirty series for each node.
	goroutines := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "go_goroutines", Help: "Number of goroutines that currently exist."},
		func() float64 { return float64(runtime.NumGoroutine()) })
	m.registry.MustRegister(m.passSeconds, m.watches, goroutines, m.lastSuccess, m.writes, m.repairs, m.kills, m.enforcement.seconds,
		collector(m.collectNode), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// withoutToken returns the series for a scraper that has no token.
func (m *Monitor) withoutToken() prometheus.Gatherer {
	kills := prometheus.NewRegistry()
	kills.MustRegister(collector(m.oomKills.collectNode))
	return prometheus.Gatherers{m.registry, kills}
}

// FollowConditions adds the series about pod conditions, and has readiness depend on them. Call it before Server.
func (m *Monitor) FollowConditions(conditions Conditions) {
	m.conditions = conditions
	options := prometheus.GaugeOpts{Name: "actuary_pending_pod_conditions", Help: "Pods whose condition is yet to be written."}
	m.registry.MustRegister(prometheus.NewGaugeFunc(options, func() float64 { return float64(conditions.Pending()) }))
	m.startCountingWrites(kube.PodStatuses)
}

// startCountingWrites makes a resource's series. One that appeared only with its first failure would hide that failure from rate().
func (m *Monitor) startCountingWrites(resource kube.Resource) {
	for _, result := range []string{"success", "error"} {
		m.writes.WithLabelValues(string(resource), result)
	}
}

// Turned notes a turn of the loop, whether or not it gave a report.
func (m *Monitor) Turned(reading *observation.Reading, took time.Duration, watches int) {
	pods := changedPods
	if reading.IsFull {
		pods = allPods
	}
	m.passSeconds.WithLabelValues(pods).Observe(took.Seconds())
	m.watches.Set(float64(watches))
	var outage error
	for _, source := range m.sources {
		switch {
		case reading.Errors[source] == nil:
			m.lastSuccess.WithLabelValues(string(source)).SetToCurrentTime()
		case source != actuals.LayerRuntime:
			// The API and the kernel give a verdict without the runtime, which is the first to be late on a busy node.
			outage = errors.Join(outage, fmt.Errorf("cannot read the layer %q; the log says why", source))
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastTurn = time.Now()
	if m.outage != nil && outage == nil && m.hadReport {
		m.sightReturnedAt = m.lastTurn
	}
	m.outage = outage
	m.hadReport = m.report != nil
}

// Delivered notes a report, and the hold that followed from it.
func (m *Monitor) Delivered(r *track.Result, changes track.Changes, status hold.Status) {
	m.enforcement.update(changes)
	m.oomKills.update(r, changes)
	for _, change := range changes.Timeline {
		if change.BelowLimit {
			m.kills.WithLabelValues(string(cmp.Or(change.ImposedBy, unknownLevel))).Inc()
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report = r
	m.hold = status
}

// Wrote counts a write to the API server.
func (m *Monitor) Wrote(resource kube.Resource, err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	m.writes.WithLabelValues(string(resource), result).Inc()
}

// Repaired counts the outcome of a repair.
func (m *Monitor) Repaired(outcome report.Outcome) { m.repairs.WithLabelValues(string(outcome)).Inc() }

func (m *Monitor) latest() (*track.Result, hold.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report, m.hold
}
