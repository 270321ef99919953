package monitor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/act/hold"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// frozen has each metric that was released, with its type and labels. Lines may only be added.
const frozen = `
actuary_actual_cpu_cores GAUGE [container field namespace pod]
actuary_actual_memory_bytes GAUGE [container field namespace pod]
actuary_api_writes_total COUNTER [resource result]
actuary_checked_containers GAUGE []
actuary_container_limits_cpu_cores GAUGE [container namespace pod]
actuary_container_limits_memory_bytes GAUGE [container namespace pod]
actuary_container_requests_cpu_cores GAUGE [container namespace pod]
actuary_container_requests_memory_bytes GAUGE [container namespace pod]
actuary_expected_cpu_cores GAUGE [container field namespace pod]
actuary_expected_memory_bytes GAUGE [container field namespace pod]
actuary_findings GAUGE [reason severity]
actuary_hold_start_timestamp_seconds GAUGE [dry_run reason]
actuary_kills_below_limit_total COUNTER [imposed_by]
actuary_limits_cpu_cores GAUGE [total]
actuary_limits_memory_bytes GAUGE [total]
actuary_pass_duration_seconds HISTOGRAM [pods]
actuary_pending_pod_conditions GAUGE []
actuary_pod_findings GAUGE [namespace pod reason severity workload workload_type]
actuary_pod_resize_age_seconds GAUGE [namespace pod reason workload workload_type]
actuary_reasserts_total COUNTER [outcome]
actuary_requests_cpu_cores GAUGE [total]
actuary_requests_memory_bytes GAUGE [total]
actuary_resize_age_seconds GAUGE [reason]
actuary_resize_enforcement_seconds HISTOGRAM []
actuary_rounding_cpu_cores GAUGE []
actuary_rounding_memory_bytes GAUGE []
actuary_running_containers GAUGE []
actuary_source_last_success_timestamp_seconds GAUGE [source]
actuary_state GAUGE [state]
actuary_unknown_replacement_pods GAUGE []
actuary_watched_cgroups GAUGE []
`

func TestTheMetricsAreTheFrozenOnesAndDocumented(t *testing.T) {
	m := New(time.Second, []actuals.Layer{actuals.LayerAPI})
	m.Repaired(report.Repaired)
	m.FollowConditions(&unwritten{})
	stuck := &track.JudgedPod{
		Observed: &observation.PodLayers{Object: &corev1.Pod{}},
		Findings: []*report.Finding{{Reason: actuals.ResizeStuck, Severity: actuals.Warning}},
	}
	size := actuals.Values{CPU: actuals.Of[actuals.Millicores](1), Memory: actuals.Of[actuals.Bytes](1)}
	stuck.Containers = []report.Container{{Checked: true, Layers: report.Layers{Actual: actuals.Resources{Requests: size, Limits: size}}}}
	m.ExportsContainers = true
	m.Delivered(&track.Result{Pods: []*track.JudgedPod{stuck}, NodeFindings: []*report.Finding{
		{Reason: actuals.KernelMismatch, UID: "a", Field: report.CPULimit},
		{Reason: actuals.KernelMismatch, UID: "a", Field: report.MemoryLimit},
	}}, track.Changes{}, hold.Status{Reason: hold.Shrunk})
	pods := prometheus.NewRegistry()
	pods.MustRegister(collector(m.collectPods))
	families, err := prometheus.Gatherers{m.registry, pods}.Gather()
	docs, docsErr := os.ReadFile("../../../docs/reference.md")
	if err != nil || docsErr != nil {
		t.Fatal(err, docsErr)
	}
	var got []string
	for _, family := range families {
		name, ours := strings.CutPrefix(family.GetName(), "actuary_")
		if !ours {
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		if got = append(got, fmt.Sprint(family.GetName(), " ", family.GetType(), " ", labels)); !strings.Contains(string(docs), "`"+name+"`") {
			t.Errorf("docs/reference.md lacks %s", name)
		}
	}
	if want := strings.Split(strings.TrimSpace(frozen), "\n"); !slices.Equal(got, want) {
		t.Errorf("the metrics are now:\n%s", strings.Join(got, "\n"))
	}
}

func TestTwoFindingsOnOneFieldGiveTheWorstOnesSeries(t *testing.T) {
	m := New(time.Second, nil)
	m.Delivered(&track.Result{NodeFindings: []*report.Finding{
		{Reason: actuals.KernelMismatch, UID: "a", Field: report.CPULimit, Values: report.Comparison{Expected: cpu(1000), Actual: cpu(250)}, Flapping: true},
		{Reason: actuals.StatusMismatch, UID: "a", Field: report.CPULimit, Values: report.Comparison{Expected: cpu(1000), Actual: cpu(2000)}},
	}}, track.Changes{}, hold.Status{})
	pods := prometheus.NewRegistry()
	pods.MustRegister(collector(m.collectPods))
	families, err := pods.Gather()
	if err != nil || len(families) != 2 || families[0].GetMetric()[0].GetGauge().GetValue() != 0.25 {
		t.Errorf("got %v and %v", families, err)
	}
}

func cpu(amount actuals.Millicores) report.Value { return report.Value{CPU: actuals.Of(amount)} }
