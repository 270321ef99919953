package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kube-actuary/actuary/agent/clusterwide/controller/plan"
)

// result is how an action went.
type result string

const (
	resultDone     result = "done"
	resultDryRun   result = "dry_run"
	resultOutdated result = "outdated"
	resultFailed   result = "failed"
)

// metrics is what the controller shows to Prometheus. No series names a node or a pod.
type metrics struct {
	registry *prometheus.Registry

	leader, lastDecision prometheus.Gauge
	duration             prometheus.Histogram
	held, cpu, memory    *prometheus.GaugeVec
	actions              *prometheus.CounterVec
}

func newMetrics() *metrics {
	const prefix = "actuary_controller_"
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	gauges := func(name, help, label string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{label})
	}
	return &metrics{
		registry: registry,
		leader:   with.NewGauge(prometheus.GaugeOpts{Name: prefix + "leader", Help: "1 while this replica holds the Lease."}),
		held:     gauges("held_nodes", "Nodes that stay held, by the reason that they are not released.", "reason"),
		cpu:      gauges("cpu_cores", "CPU that the scheduler does not count, and the part that placeholders reserve.", "total"),
		memory:   gauges("memory_bytes", "Memory that the scheduler does not count, and the part that placeholders reserve.", "total"),
		actions: with.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "actions_total", Help: "Writes that the controller decided on.",
		}, []string{"action", "result"}),
		lastDecision: with.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "last_decision_timestamp_seconds", Help: "When this replica last decided.",
		}),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "decision_duration_seconds", Help: "The time that a decision takes.", Buckets: []float64{0.01, 0.1, 0.25, 0.5, 1, 5},
		}),
	}
}

func (m *metrics) acted(kind plan.Kind, how result) {
	m.actions.WithLabelValues(string(kind), string(how)).Inc()
}

func (m *metrics) decided(decision plan.Plan) {
	counts := map[plan.Why]int{}
	for _, kept := range decision.Kept {
		counts[kept.Why]++
	}
	for _, why := range plan.Whys() {
		m.held.WithLabelValues(string(why)).Set(float64(counts[why]))
	}
	m.cpu.WithLabelValues("uncounted").Set(float64(decision.Uncounted.CPU) / 1000)
	m.cpu.WithLabelValues("reserved").Set(float64(decision.Reserved.CPU) / 1000)
	m.memory.WithLabelValues("uncounted").Set(float64(decision.Uncounted.Memory))
	m.memory.WithLabelValues("reserved").Set(float64(decision.Reserved.Memory))
}
