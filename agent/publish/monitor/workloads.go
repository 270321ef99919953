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

func collectAlarms(g gauges, pod *track.Pod) {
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

// workloadLabels spells the workload's labels as the Kubernetes monitoring mixin does. A pod that has no
// controller is its own workload, and so is a static pod, whose mirror is owned by the Node.
func workloadLabels(pod *track.Pod, why actuals.Reason) prometheus.Labels {
	labels := prometheus.Labels{"namespace": pod.Namespace, "pod": pod.Name, "reason": string(why), "workload": pod.Name, "workload_type": "pod"}
	if canExist(pod.Owner) && pod.Owner.Kind != "Node" {
		labels["workload"] = pod.Owner.Name
		labels["workload_type"] = strings.ToLower(pod.Owner.Kind)
	}
	return labels
}

// canExist reports whether an object can have the owner's kind and name. The API server takes any text in an owner
// reference, and these labels reach pagers and dashboards.
func canExist(owner report.Owner) bool {
	return len(validation.IsDNS1035Label(strings.ToLower(owner.Kind))) == 0 && len(validation.IsDNS1123Subdomain(owner.Name)) == 0
}
