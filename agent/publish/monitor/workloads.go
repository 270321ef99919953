package monitor

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// collectWorkloads gives the findings above info with their pod's workload, which is what alerts are routed by.
// An orphan is left to the node's series, as its Pod has gone and its owner can do nothing about it.
func collectWorkloads(g gauges, r *track.Result) {
	for _, pod := range r.Pods {
		if pod.Observed.Object != nil {
			collectAlarms(g, pod)
		}
	}
}

func collectAlarms(g gauges, pod *track.JudgedPod) {
	type kind struct {
		reason   actuals.Reason
		severity actuals.Severity
	}
	counts := map[kind]float64{}
	for _, finding := range pod.Findings {
		if !finding.IsAlarm() {
			continue
		}
		counts[kind{finding.Reason, finding.Severity}]++
		if finding.Class() == actuals.Resize {
			g.add("pod_resize_age_seconds", "The age of a pod's resize that is deferred, infeasible, failed or stuck.",
				time.Since(finding.Since).Seconds(), workloadLabels(pod, finding.Reason))
		}
	}
	for k, count := range counts {
		labels := workloadLabels(pod, k.reason)
		labels["severity"] = string(k.severity)
		g.add("pod_findings", "A pod's open findings above info.", count, labels)
	}
}

// workload is what alerts are routed by.
type workload struct{ namespace, name, kind string }

// workloadOf takes a pod that has no controller for its own workload. So is a static pod, whose mirror is owned by the Node.
func workloadOf(pod *report.Pod) workload {
	if canExist(pod.Owner) && pod.Owner.Kind != "Node" {
		return workload{pod.Namespace, pod.Owner.Name, strings.ToLower(pod.Owner.Kind)}
	}
	return workload{pod.Namespace, pod.Name, "pod"}
}

// labels spells them as the Kubernetes monitoring mixin does.
func (w workload) labels() prometheus.Labels {
	return prometheus.Labels{"namespace": w.namespace, "workload": w.name, "workload_type": w.kind}
}

func workloadLabels(pod *track.JudgedPod, why actuals.Reason) prometheus.Labels {
	labels := workloadOf(&pod.Pod).labels()
	labels["pod"] = pod.Name
	labels["reason"] = string(why)
	return labels
}

// canExist reports whether an object can have the owner's kind and name. The API server takes any text in an owner
// reference, and these labels reach pagers and dashboards.
func canExist(owner report.Owner) bool {
	return len(validation.IsDNS1035Label(strings.ToLower(owner.Kind))) == 0 && len(validation.IsDNS1123Subdomain(owner.Name)) == 0
}
