package track

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/totals"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cri"
)

// JudgedPod is the settled verdict on one pod, or on an orphan. It is never changed once it is in a Result.
type JudgedPod struct {
	report.Pod
	// Observed is what it was judged from. Observed.Object is nil for an orphan.
	Observed *observation.PodLayers
	JudgedAt time.Time
	// Seen says which layers were read for this pod.
	Seen verify.Seen
	// Findings is ordered by container and field.
	Findings    []*report.Finding
	Enforcement verify.Enforcement
}

// Ref names the pod.
func (p *JudgedPod) Ref() observation.PodRef {
	return observation.PodRef{Namespace: p.Namespace, Name: p.Name, UID: p.UID}
}

// Result is the verdict on a whole node after a pass. It shares each pod that has not changed with the one before, so
// its consumers may keep it, and must not change it.
type Result struct {
	NodeName string
	At       time.Time
	// Node is the Node object as it was read, or nil.
	Node     *corev1.Node
	NodeInfo report.NodeInfo
	Runtime  cri.Version

	State    actuals.State
	Severity actuals.Severity
	// Sees says which layers could be read for the node as a whole.
	Sees verify.Seen
	// Unreadable names the layers that could not be read, in whole or in part.
	Unreadable []actuals.Layer
	totals.Sums

	// Pods has every pod and every orphan, ordered by namespace and name.
	Pods []*JudgedPod
	// NodeFindings has those that are about no pod.
	NodeFindings []*report.Finding
	NodeCgroups  []report.NodeCgroup
}

// UnsortedFindings returns those of the node, and then those of each pod.
func (r *Result) UnsortedFindings() []*report.Finding {
	findings := slices.Clone(r.NodeFindings)
	for _, pod := range r.Pods {
		findings = append(findings, pod.Findings...)
	}
	return findings
}

// Findings returns them all, worst first.
func (r *Result) Findings() []*report.Finding {
	findings := r.UnsortedFindings()
	if r.Severity.Exceeds(actuals.Info) {
		slices.SortStableFunc(findings, report.CompareHarm)
	}
	return findings
}

// summary is what some findings mean for the node's state. Each pod keeps its own, so that a pass need not read every finding.
type summary struct {
	tally      actuals.Tally
	unreadable []actuals.Layer
}

func summaryOf(findings []*report.Finding) summary {
	var g summary
	for _, finding := range findings {
		g.tally.Add(finding.Reason, finding.Severity)
		if finding.Layer != "" {
			g.unreadable = append(g.unreadable, finding.Layer)
		}
	}
	return g
}

func (g *summary) add(part summary) {
	g.tally.Merge(part.tally)
	g.unreadable = append(g.unreadable, part.unreadable...)
}

// conclude gives the result the state that its own findings and those of its pods lead to.
func (r *Result) conclude(ofPods summary) {
	whole := summaryOf(r.NodeFindings)
	whole.add(ofPods)
	r.State, r.Severity = whole.tally.Result()
	slices.Sort(whole.unreadable)
	r.Unreadable = append([]actuals.Layer{}, slices.Compact(whole.unreadable)...)
}

// Pod returns the verdict on the pod with a UID, or nil.
func (r *Result) Pod(uid types.UID) *JudgedPod {
	if i := slices.IndexFunc(r.Pods, func(pod *JudgedPod) bool { return pod.UID == uid }); i >= 0 {
		return r.Pods[i]
	}
	return nil
}

// Report returns the result as `actuary verify -o json` prints it.
func (r *Result) Report() *report.Report {
	findings := r.Findings()
	whole := &report.Report{
		Version: report.Version, Node: r.NodeName, ObservedAt: report.Timestamp(r.At),
		State: r.State, Severity: r.Severity, Unreadable: r.Unreadable,
		Totals: r.Totals, Limits: r.Limits, Rounding: r.Rounding, ReplacementUnknown: r.ReplacementUnknown,
		Coverage: r.Coverage, NodeInfo: r.NodeInfo, NodeCgroups: r.NodeCgroups,
		Findings: make([]report.Finding, len(findings)), Pods: make([]report.Pod, len(r.Pods)),
	}
	for i, finding := range findings {
		whole.Findings[i] = finding.AsOf(r.At)
	}
	for i, pod := range r.Pods {
		whole.Pods[i] = pod.Pod
	}
	return whole
}
