package hold

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Reason is why a node is held.
type Reason string

// The reasons.
const (
	// Shrunk means that the node's pods would come back larger than they are.
	Shrunk Reason = "Shrunk"
	// Uncounted means that the kernel holds more for them than the scheduler counts.
	Uncounted Reason = "Uncounted"
)

// Cause is a reason with its figures. The zero Cause is none.
type Cause struct {
	Reason  Reason
	Message string
}

// CauseIn returns why the node of a report should be held.
func (c Config) CauseIn(r *report.Report) Cause {
	deferred, drifting := map[types.UID]bool{}, map[types.UID]bool{}
	for _, finding := range r.Findings {
		// Holding a node keeps a Deferred pod from the one cure that an autoscaler has for it.
		deferred[finding.UID] = deferred[finding.UID] || finding.Reason == actuals.ResizeDeferred
		// A pod that has only just finished holds its requests too, and that passes by itself.
		drifting[finding.UID] = drifting[finding.UID] || finding.Reason == actuals.PodCgroupMismatch ||
			finding.Reason == actuals.Orphan || finding.Reason == actuals.Lingering
	}
	var shrunk, uncounted actuals.Amounts
	for i := range r.Pods {
		pod := &r.Pods[i]
		if deferred[pod.UID] || !c.Selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		shrunk = shrunk.Add(excess(pod.Totals.Replacement, pod.Totals.Corrected))
		if drifting[pod.UID] {
			uncounted = uncounted.Add(excess(pod.Totals.Corrected, pod.Totals.Scheduler))
		}
	}
	switch {
	case shrunk.CPU > c.Threshold.CPU || shrunk.Memory > c.Threshold.Memory:
		return Cause{Shrunk, fmt.Sprintf("if they were created again, pods would ask for %s of CPU and %s of memory more", shrunk.CPU, shrunk.Memory)}
	case uncounted != (actuals.Amounts{}):
		return Cause{Uncounted, fmt.Sprintf("the kernel holds %s of CPU and %s of memory that the scheduler does not count", uncounted.CPU, uncounted.Memory)}
	default:
		return Cause{}
	}
}

func excess(larger, smaller actuals.Amounts) actuals.Amounts {
	return actuals.Amounts{CPU: larger.CPU - smaller.CPU, Memory: larger.Memory - smaller.Memory}
}
