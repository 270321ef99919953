package workload

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/cluster"
)

// mostChecks is how many agents are asked at once, and how many are asked unless the user wants all.
const mostChecks = 8

// checkNodes has the agents on some nodes check them now. It returns the reports that it got, and an error for the rest.
func checkNodes(ctx context.Context, source Cluster, nodes []string) (map[string]*report.Report, error) {
	reports := make([]*report.Report, len(nodes))
	errs := make([]error, len(nodes))
	var checks errgroup.Group
	checks.SetLimit(mostChecks)
	for i, node := range nodes {
		checks.Go(func() error {
			reports[i], errs[i] = source.CheckNode(ctx, node)
			return nil
		})
	}
	_ = checks.Wait()
	byNode := map[string]*report.Report{}
	for i, node := range nodes {
		if errs[i] == nil {
			byNode[node] = reports[i]
		}
	}
	return byNode, errors.Join(errs...)
}

// nodesOf returns the first few nodes that pods are on, each once.
func nodesOf(pods []Pod, most int) []string {
	var nodes []string
	for i := range pods {
		node := pods[i].Node
		if node != "" && len(nodes) < most && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// withReport returns the pod with the verdict of its node's report, or as it is if the report does not have it.
func (p Pod) withReport(node *report.Report) Pod {
	own := node.Filter(func(pod *report.Pod) bool { return pod.UID == p.UID })
	if len(own.Pods) == 0 {
		return p
	}
	p.Report = own
	p.NodeReport = node
	p.Verdict = Verdict{State: own.State, Severity: own.Severity, Source: FromAgent}
	for _, finding := range own.Findings {
		if state, _ := report.Verdict(finding); state == own.State && state != actuals.OK {
			p.Reason = finding.Reason
			p.Message = messageOf(finding)
			p.Since = finding.Since
			p.isHopeless = state != actuals.Unknown && isHopeless(finding.Reason)
			break
		}
	}
	return p
}

// messageOf words a finding as the agent does in the condition.
func messageOf(finding report.Finding) string {
	message := finding.Message
	if finding.Container != "" {
		message = "container " + finding.Container + ": " + message
	}
	if finding.Explanation != "" {
		message += "\nCause: " + finding.Explanation
	}
	if finding.Advice != "" {
		message += "\nNext: " + finding.Advice
	}
	return message
}

// FromReport returns the verdict on the selected pods of one node's report. A pod may also be named by its UID.
func FromReport(node *report.Report, selection cluster.Selection) Result {
	var pods []Pod
	for i := range node.Pods {
		if pod := &node.Pods[i]; isSelected(pod, selection) {
			pods = append(pods, Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: node.Node}.withReport(node))
		}
	}
	return ResultOf(pods)
}

func isSelected(pod *report.Pod, selection cluster.Selection) bool {
	selector, err := labels.Parse(selection.Labels)
	isInNamespace := selection.Namespace == "" || selection.Namespace == pod.Namespace
	switch {
	case err != nil || !isInNamespace || !selector.Matches(labels.Set(pod.Labels)):
		return false
	case selection.Name == "":
		return true
	case selection.Kind == cluster.Pod:
		return pod.Name == selection.Name || string(pod.UID) == selection.Name
	default:
		return pod.Owner == report.Owner{Kind: string(selection.Kind), Name: selection.Name}
	}
}
