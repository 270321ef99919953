package watchdog

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// resource is a kind of object that the watchdog writes.
type resource string

const (
	configMaps  resource = "configmaps"
	nodes       resource = "nodes"
	podStatuses resource = "pods/status"
)

// metrics is what the watchdog shows to Prometheus. No series names a node or a pod.
type metrics struct {
	registry   *prometheus.Registry
	nodes      *prometheus.GaugeVec
	writes     *prometheus.CounterVec
	validUntil prometheus.Gauge
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &metrics{
		registry: registry,
		nodes: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "actuary_watchdog_nodes", Help: "Nodes, by whether they have a Ready agent.",
		}, []string{"liveness"}),
		writes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "actuary_watchdog_writes_total", Help: "Writes to the API server.",
		}, []string{"resource", "result"}),
		validUntil: with.NewGauge(prometheus.GaugeOpts{
			Name: "actuary_watchdog_status_valid_until_timestamp_seconds", Help: "When the status that was last written expires.",
		}),
	}
	// A series that appeared only with its first failure would hide that failure from rate().
	for _, written := range []resource{configMaps, nodes, podStatuses} {
		m.writes.WithLabelValues(string(written), "success")
		m.writes.WithLabelValues(string(written), "error")
	}
	return m
}

func (m *metrics) reviewed(result review) {
	counts := map[actuals.Liveness]int{actuals.Checked: 0, actuals.CheckedWithoutConditions: 0, actuals.NotChecked: 0}
	for _, liveness := range result.liveness {
		counts[liveness]++
	}
	for liveness, count := range counts {
		m.nodes.WithLabelValues(string(liveness)).Set(float64(count))
	}
}

func (m *metrics) wrote(written resource, err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	m.writes.WithLabelValues(string(written), result).Inc()
}
