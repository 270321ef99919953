package verify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify/reason"
	"github.com/kube-actuary/actuary/cri"
)

// Report is the verdict on a whole node. Its consumers may keep it, and must not change it.
type Report struct {
	NodeName string
	At       time.Time
	// Node is the Node object as it was read, or nil.
	Node     *corev1.Node
	NodeInfo report.NodeInfo

	State    actuals.State
	Severity actuals.Severity
	// Sees says which layers could be read for the node as a whole.
	Sees Seen
	// Unreadable names the layers that could not be read, in whole or in part.
	Unreadable []actuals.Layer
	Sums

	// Pods has every pod and every orphan, ordered by namespace and name.
	Pods []*Pod
	// Findings has those of the node and of all its pods, worst first.
	Findings    []*Finding
	NodeCgroups []report.NodeCgroup
}

// NewReport puts the verdicts on a node and on its pods together. The pods must be in the observation's order.
func NewReport(reading *observation.Reading, facts *Facts, node *NodeVerdict, pods []*Pod) *Report {
	r := &Report{
		NodeName: reading.NodeName, At: reading.At, Node: reading.Node, NodeInfo: nodeInfo(reading, facts),
		Sees: facts.Sees, Unreadable: []actuals.Layer{}, Sums: node.Sums, Pods: pods, NodeCgroups: node.Shares.Cgroups,
	}
	var verdict reason.Verdict
	for _, severity := range []actuals.Severity{actuals.Critical, actuals.Warning, actuals.Info} {
		r.addFindings(node.Findings, severity, &verdict)
		for _, pod := range pods {
			r.addFindings(pod.Findings, severity, &verdict)
		}
	}
	r.State, r.Severity = verdict.Result()
	slices.Sort(r.Unreadable)
	return r
}

// Pod returns the verdict on the pod with a UID, or nil.
func (r *Report) Pod(uid types.UID) *Pod {
	if i := slices.IndexFunc(r.Pods, func(pod *Pod) bool { return pod.UID == uid }); i >= 0 {
		return r.Pods[i]
	}
	return nil
}

func (r *Report) addFindings(findings []*Finding, severity actuals.Severity, verdict *reason.Verdict) {
	for _, finding := range findings {
		if finding.Severity != severity {
			continue
		}
		r.Findings = append(r.Findings, finding)
		verdict.Add(finding.Reason, severity)
		if finding.Unreadable != "" && !slices.Contains(r.Unreadable, finding.Unreadable) {
			r.Unreadable = append(r.Unreadable, finding.Unreadable)
		}
	}
}

func nodeInfo(reading *observation.Reading, facts *Facts) report.NodeInfo {
	info := report.NodeInfo{Runtime: runtimeName(facts.runtime), CgroupDriver: string(facts.driver), Allocatable: facts.allocatable}
	if reading.Node != nil {
		info.Kubelet = reading.Node.Status.NodeInfo.KubeletVersion
	}
	return info
}

func runtimeName(runtime cri.Version) string {
	return strings.TrimSpace(runtime.Name + " " + runtime.Version)
}

func sortFindings(findings []*Finding) {
	slices.SortStableFunc(findings, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(a.Container, b.Container), cmp.Compare(a.Field, b.Field))
	})
}
