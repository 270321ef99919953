package report

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Verdict returns the state that findings put a node in, and the worst of their severities.
func Verdict(findings ...Finding) (actuals.State, actuals.Severity) {
	found, severity := map[actuals.State]bool{}, actuals.None
	for i := range findings {
		found[stateOf(&findings[i])] = true
		if findings[i].Severity.Exceeds(severity) {
			severity = findings[i].Severity
		}
	}
	for _, state := range []actuals.State{actuals.Drift, actuals.Unknown, actuals.Resizing} {
		if found[state] {
			return state, severity
		}
	}
	return actuals.OK, severity
}

func stateOf(finding *Finding) actuals.State {
	switch finding.Reason {
	case actuals.ResizeInProgress, actuals.ResizeDeferred, actuals.ResizeInfeasible:
		return actuals.Resizing
	case actuals.Unverifiable:
		if finding.Severity.Exceeds(actuals.Info) {
			return actuals.Unknown
		}
	default:
		if finding.Severity.Exceeds(actuals.Info) {
			return actuals.Drift
		}
	}
	return actuals.OK
}

// Filter returns the report on only the pods that keep accepts, with the findings about the node itself.
// State, Severity and Coverage are for those pods. Totals, Limits and Rounding stay the node's.
func (r *Report) Filter(keep func(*Pod) bool) *Report {
	filtered := *r
	filtered.Pods, filtered.Findings, filtered.Coverage = []Pod{}, []Finding{}, Coverage{}
	kept := map[types.UID]bool{"": true}
	for i := range r.Pods {
		if pod := &r.Pods[i]; keep(pod) {
			kept[pod.UID], filtered.Pods = true, append(filtered.Pods, *pod)
			filtered.Coverage.Add(pod)
		}
	}
	for _, finding := range r.Findings {
		if kept[finding.UID] {
			filtered.Findings = append(filtered.Findings, finding)
		}
	}
	filtered.State, filtered.Severity = Verdict(filtered.Findings...)
	return &filtered
}

// Add counts a pod's containers.
func (c *Coverage) Add(pod *Pod) {
	for i := range pod.Containers {
		if pod.Containers[i].Running {
			c.Running++
		}
		if pod.Containers[i].Checked {
			c.Checked++
		}
	}
}
