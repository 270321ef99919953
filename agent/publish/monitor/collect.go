package monitor

import (
	"math"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// collector makes its series from the latest report at each scrape, so they go when their cause does.
type collector func(gauges)

// Describe describes nothing, which tells the registry that the series vary.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

type gauges chan<- prometheus.Metric

func (g gauges) add(name, help string, value float64, labels prometheus.Labels) {
	g.addOfType(prometheus.GaugeValue, name, help, value, labels)
}

func (g gauges) addOfType(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	// A label that is not valid text makes an error, and must not cost the other series.
	if metric, err := prometheus.NewConstMetric(prometheus.NewDesc("actuary_"+name, help, nil, labels), kind, value); err == nil {
		g <- metric
	}
}

func (g gauges) addAmounts(name, help string, amounts actuals.Amounts, labels prometheus.Labels) {
	g.add(name+"_cpu_cores", help, cores(amounts.CPU), labels)
	g.add(name+"_memory_bytes", help, bytes(amounts.Memory), labels)
}

func cores(amount actuals.Millicores) float64 { return float64(amount) / 1000 }
func bytes(amount actuals.Bytes) float64      { return float64(amount) }

// collectNode gives the series that name no pod. A healthy node has the same number whatever its pods.
func (m *Monitor) collectNode(g gauges) {
	r, status := m.latest()
	current := actuals.Unknown
	if r != nil {
		current = r.State
	}
	for _, state := range []actuals.State{actuals.OK, actuals.Resizing, actuals.Unknown, actuals.Drift} {
		value := 0.0
		if state == current {
			value = 1
		}
		g.add("state", "1 for the state that the node is in.", value, prometheus.Labels{"state": string(state)})
	}
	if r == nil {
		return
	}
	collectFindings(g, r)
	collectSums(g, r)
	if status.Reason != "" {
		g.add("hold_start_timestamp_seconds", "When the present hold began.", float64(status.Since.Unix()),
			prometheus.Labels{"reason": string(status.Reason), "dry_run": strconv.FormatBool(status.DryRun)})
	}
}

func collectFindings(g gauges, r *track.Result) {
	type kind struct {
		reason   actuals.Reason
		severity actuals.Severity
	}
	// Rounding is always given, so that a pod which is rounded adds no series.
	counts := map[kind]float64{{actuals.Rounded, actuals.Info}: 0}
	oldest := map[actuals.Reason]float64{}
	for _, finding := range r.UnsortedFindings() {
		counts[kind{finding.Reason, finding.Severity}]++
		if finding.Class() == actuals.Resize {
			oldest[finding.Reason] = max(oldest[finding.Reason], time.Since(finding.Since).Seconds())
		}
	}
	for k, count := range counts {
		g.add("findings", "Findings that are open.", count, prometheus.Labels{"reason": string(k.reason), "severity": string(k.severity)})
	}
	for reason, age := range oldest {
		g.add("resize_age_seconds", "The age of the oldest unfinished resize.", age, prometheus.Labels{"reason": string(reason)})
	}
}

func collectSums(g gauges, r *track.Result) {
	for total, amounts := range map[string]actuals.Amounts{
		"spec": r.Totals.Spec, "scheduler": r.Totals.Scheduler, "actual": r.Totals.Actual,
		"corrected": r.Totals.Corrected, "replacement": r.Totals.Replacement,
	} {
		g.addAmounts("requests", "Requests, summed over the node.", amounts, prometheus.Labels{"total": total})
	}
	for total, amounts := range map[string]actuals.Amounts{"allocated": r.Limits.Allocated, "enforced": r.Limits.Enforced} {
		g.addAmounts("limits", "The containers' limits, summed over the node.", amounts, prometheus.Labels{"total": total})
	}
	g.addAmounts("rounding", "What rounding adds to the containers' limits.", r.Rounding, nil)
	g.add("running_containers", "Containers that are running.", float64(r.Coverage.Running), nil)
	g.add("checked_containers", "Running containers whose cgroup was compared.", float64(r.Coverage.Checked), nil)
	g.add("unknown_replacement_pods", "Pods whose size at creation is not known.", float64(r.ReplacementUnknown), nil)
}

// collectPods gives the series that name pods.
func (m *Monitor) collectPods(g gauges) {
	r, _ := m.latest()
	if r == nil {
		return
	}
	collectWorkloads(g, r)
	collectMismatches(g, r)
	m.oomKills.collectWorkloads(g, r)
	if m.ExportsContainers {
		collectContainers(g, r)
	}
}

// collectMismatches gives the values that differ by more than rounding.
func collectMismatches(g gauges, r *track.Result) {
	// One field can have two findings while either flaps, and a series that is given twice fails the whole scrape.
	given := map[report.Key]bool{}
	for _, f := range r.Findings() {
		key := report.Key{Pod: f.UID, Container: f.Container, Field: f.Field}
		setting, isSetting := observation.SettingOf(f.Field)
		if f.UID == "" || f.Class() != actuals.Mismatch || f.Reason == actuals.KilledBelowLimit || !isSetting || given[key] {
			continue
		}
		given[key] = true
		labels := prometheus.Labels{"namespace": f.Namespace, "pod": f.Pod, "container": f.Container, "field": string(f.Field)}
		for side, value := range map[string]report.Value{"expected": f.Values.Expected, "actual": f.Values.Actual} {
			help := "The " + side + " value in a mismatch; +Inf is unlimited."
			switch setting.Unit {
			case observation.Millicores:
				g.add(side+"_cpu_cores", help, number(value.CPU, cores), labels)
			case observation.Bytes:
				g.add(side+"_memory_bytes", help, number(value.Memory, bytes), labels)
			case observation.CPUList:
				// A list of CPUs is no number.
			}
		}
	}
}

func number[T actuals.Unit](value actuals.Value[T], convert func(T) float64) float64 {
	if amount, ok := value.Get(); ok {
		return convert(amount)
	}
	if value.IsUnlimited() {
		return math.Inf(1)
	}
	return math.NaN()
}
