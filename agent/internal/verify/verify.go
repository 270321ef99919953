// Package verify compares the layers of a node: spec, allocation, status, runtime and kernel.
//
// It does no I/O and is given the time, so the agent, the CLI and snapshots all get the same verdict.
package verify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cri"
)

// nodeCheck is the state of one Verify.
type nodeCheck struct {
	*Observation
	options Options
	report  *report.Report
	result  Result

	containers map[string]*cri.Container
	// sandboxes has each pod's newest, by UID.
	sandboxes map[string]cri.Sandbox
	// standIn means that the pods are made up from the runtime's records.
	standIn bool
	premises
	tally tally
	// missing counts the running containers that should have a cgroup and do not.
	missing int
}

// premises is what is learnt from all pods before any is judged.
type premises struct {
	// blind means that the cgroups were not read, or are not those of these pods.
	blind bool
	// weightRules has, by runtime handler, the rule that the node's containers show.
	weightRules map[string]kubelet.WeightRule
	// quotaInForce means that some cgroup has the CPU quota that was allocated, which rules out cpuCFSQuota: false.
	quotaInForce bool
}

// Verify judges a node.
func Verify(observation *Observation, options Options) Result {
	n, others := newNodeCheck(observation, options), options.Ledger.open(observation)
	n.tally, n.result.Resting = others.tally, others.findings
	pods, shown := n.podChecks(), others.traits
	for _, pod := range pods {
		pod.traits = pod.showTraits()
		shown.add(plus, pod.traits)
	}
	n.checkLayers(pods, shown)
	n.weightRules, n.quotaInForce = learnWeightRules(shown.votes), shown.withQuota > 0
	options.Ledger.assume(n.premises)
	for _, pod := range pods {
		before := len(n.report.Findings)
		n.addPod(pod.run())
		options.Ledger.enter(pod, n.report.Findings[before:])
	}
	if !n.blind && n.Errors[actuals.LayerAPI] == nil {
		n.checkOrphans()
		n.checkNodeCgroups()
	}
	n.checkCoverage()
	return n.finish()
}

func newNodeCheck(observation *Observation, options Options) *nodeCheck {
	n := &nodeCheck{
		Observation: observation,
		options:     options,
		containers:  map[string]*cri.Container{},
		sandboxes:   map[string]cri.Sandbox{},
		report: &report.Report{
			Version: report.Version, Node: observation.NodeName, ObservedAt: timestamp(observation.At),
			Unreadable: []actuals.Layer{}, Findings: []report.Finding{}, Pods: make([]report.Pod, 0, len(observation.Pods)),
		},
	}
	if n.Runtime != nil {
		n.report.NodeInfo.Runtime = strings.TrimSpace(n.Runtime.Version.Name + " " + n.Runtime.Version.Version)
		for i := range n.Runtime.Containers {
			n.containers[n.Runtime.Containers[i].ID] = &n.Runtime.Containers[i]
		}
		for _, sandbox := range n.Runtime.Sandboxes {
			if !sandbox.CreatedAt.Before(n.sandboxes[sandbox.Pod.UID].CreatedAt) {
				n.sandboxes[sandbox.Pod.UID] = sandbox
			}
		}
	}
	if n.Node != nil {
		n.report.NodeInfo.Kubelet = n.Node.Status.NodeInfo.KubeletVersion
		n.report.NodeInfo.Allocatable = kubelet.AmountsOf(n.Node.Status.Allocatable)
	}
	if n.Cgroups != nil {
		n.report.NodeInfo.CgroupDriver = string(n.Cgroups.Driver)
	}
	return n
}

func (n *nodeCheck) podChecks() []*podCheck {
	pods := n.Pods
	if n.Errors[actuals.LayerAPI] != nil {
		pods = nil
		if n.standIn = n.options.RuntimeStandsIn && n.Runtime != nil; n.standIn {
			pods = podsFromRuntime(n.Runtime)
		}
	}
	checks := make([]*podCheck, 0, len(pods))
	for _, pod := range pods {
		checks = append(checks, n.newPodCheck(pod))
	}
	return checks
}

// timestamp has the precision and zone of Kubernetes' own.
func timestamp(at time.Time) time.Time { return at.UTC().Truncate(time.Second) }

// add puts a finding in the report.
func (n *nodeCheck) add(finding report.Finding) {
	if finding.Since.IsZero() {
		finding.Since = n.firstSeen(finding)
	}
	finding.Since = timestamp(finding.Since)
	n.report.Findings = append(n.report.Findings, finding)
	if finding.Layer != "" && !slices.Contains(n.report.Unreadable, finding.Layer) {
		n.report.Unreadable = append(n.report.Unreadable, finding.Layer)
	}
}

// raise puts a finding in the report if it is confirmed, and among the suspects if not.
func (n *nodeCheck) raise(finding report.Finding, inFlux bool) (confirmed bool) {
	if n.options.IsConfirmed != nil && !n.options.IsConfirmed(finding) {
		n.result.Suspects = append(n.result.Suspects, Suspect{Finding: finding, InFlux: inFlux})
		return false
	}
	n.add(finding)
	return true
}

func (n *nodeCheck) firstSeen(finding report.Finding) time.Time {
	if at, ok := n.options.FirstSeen[KeyOf(finding)]; ok {
		return at
	}
	return n.At
}

func (n *nodeCheck) finish() Result {
	r := n.report
	slices.Sort(r.Unreadable)
	slices.SortFunc(r.Pods, func(a, b report.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	r.Totals, r.Limits, r.Rounding = n.tally.totals, n.tally.limits, n.tally.rounding
	r.Coverage, r.ReplacementUnknown = n.tally.coverage, n.tally.replacementUnknown
	n.result.Report = r
	n.result.Conclude()
	return n.result
}

// Conclude orders the findings, and sets the state and severity from them.
func (d Digest) Conclude() {
	slices.SortStableFunc(d.Findings, worstFirst)
	if d.State, d.Severity = report.Verdict(d.Findings...); len(d.Resting) > 0 && actuals.Info.Exceeds(d.Severity) {
		d.Severity = actuals.Info
	}
}

func worstFirst(a, b report.Finding) int {
	switch {
	case a.Severity.Exceeds(b.Severity):
		return -1
	case b.Severity.Exceeds(a.Severity):
		return 1
	}
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.UID, b.UID),
		cmp.Compare(a.Container, b.Container), cmp.Compare(a.Field, b.Field))
}
