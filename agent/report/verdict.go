package report

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Verdict returns the state that findings put a node in, and the worst of their severities.
func Verdict(findings ...Finding) (actuals.State, actuals.Severity) {
	var tally actuals.Tally
	for i := range findings {
		tally.Add(findings[i].Reason, findings[i].Severity)
	}
	return tally.Result()
}

// IsExpected reports whether the finding is a difference that kubelet or the kernel makes on purpose, such as rounding.
func (f *Finding) IsExpected() bool { return f.Class() == actuals.Expected }

// Filter returns the report on only the pods that keep accepts, with the findings about the node itself.
// State, Severity and Coverage are for those pods. Totals, Limits and Rounding stay the node's.
func (r *Report) Filter(keep func(*Pod) bool) *Report {
	filtered := *r
	filtered.Pods = []Pod{}
	filtered.Findings = []Finding{}
	filtered.Coverage = actuals.Coverage{}
	kept := map[types.UID]bool{"": true}
	for i := range r.Pods {
		if pod := &r.Pods[i]; keep(pod) {
			kept[pod.UID] = true
			filtered.Pods = append(filtered.Pods, *pod)
			pod.CountIn(&filtered.Coverage)
		}
	}
	filtered.Changes = nil
	for _, change := range r.Changes {
		// A pod that has gone is known only by its name.
		hasGone := !slices.ContainsFunc(r.Pods, func(pod Pod) bool { return pod.UID == change.UID })
		if kept[change.UID] || (hasGone && keep(&Pod{Namespace: change.Namespace, Name: change.Pod, UID: change.UID})) {
			filtered.Changes = append(filtered.Changes, change)
		}
	}
	filtered.History = nil
	for _, past := range r.History {
		if kept[past.UID] || keep(&Pod{Namespace: past.Namespace, Name: past.Name, UID: past.UID}) {
			filtered.History = append(filtered.History, past)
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

// CountIn adds the pod's containers to a coverage.
func (p *Pod) CountIn(coverage *actuals.Coverage) {
	for i := range p.Containers {
		if p.Containers[i].Running {
			coverage.Running++
		}
		if p.Containers[i].Checked {
			coverage.Checked++
		}
	}
}
