package cadvisor

import (
	"cmp"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/publish"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// Checked is the verdict on a node.
type Checked struct {
	result *track.Result
	// servedAt is the node's own time of the last reading, or zero if kubelet did not give it.
	servedAt time.Time
}

// Report returns the report that an agent would give. Its time is by the node's clock, as is that of each usage in it.
func (c Checked) Report() *report.Report {
	whole := c.result.Report()
	whole.Source = report.FromKubelet
	whole.ObservedAt = cmp.Or(report.Timestamp(c.servedAt), whole.ObservedAt)
	return whole
}

// Summary returns the annotation that an agent would publish, with the names of its pods.
func (c Checked) Summary() *actuals.Actuals {
	const size = 8 << 10
	result := *c.result
	// The lack of the runtime's records would be the worst finding of every healthy node.
	result.NodeFindings = slices.DeleteFunc(slices.Clone(result.NodeFindings), func(finding *report.Finding) bool { return !finding.IsAlarm() })
	summary := publish.Summarize(&result, nil, size)
	summary.ValidUntil = summary.ObservedAt
	for i := range summary.Pods {
		if pod := result.Pod(summary.Pods[i].UID); pod != nil {
			summary.Pods[i].Namespace = pod.Namespace
			summary.Pods[i].Name = pod.Name
		}
	}
	return &summary
}
