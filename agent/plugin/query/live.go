package query

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/report"
)

// askAgents gives each pod the verdict of the agent on its node, for the first few nodes. It returns why it could not
// for some. Those keep their verdict, unless that was OK and there turns out to be no agent.
func askAgents(ctx context.Context, source Cluster, pods []Pod, mostNodes int) error {
	byNode := map[string][]*Pod{}
	for i := range pods {
		if node := pods[i].Node; node != "" && (len(byNode) < mostNodes || byNode[node] != nil) {
			byNode[node] = append(byNode[node], &pods[i])
		}
	}
	var asking errgroup.Group
	asking.SetLimit(cluster.MostAtOnce)
	var failures []error
	var failing sync.Mutex
	for node, own := range byNode {
		asking.Go(func() error {
			err := askAgent(ctx, source, node, own)
			failing.Lock()
			defer failing.Unlock()
			failures = append(failures, err)
			return nil
		})
	}
	_ = asking.Wait()
	// Most fail for one reason, so one is enough.
	return cmp.Or(failures...)
}

func askAgent(ctx context.Context, source Cluster, node string, pods []*Pod) error {
	var uids []types.UID
	for _, pod := range pods {
		uids = append(uids, pod.UID)
	}
	answer, err := source.Report(ctx, node, uids...)
	for _, pod := range pods {
		if err == nil {
			*pod = pod.withReport(answer)
		} else if errors.Is(err, cluster.ErrNoAgent) && pod.State == actuals.OK {
			pod.Verdict = Verdict{State: actuals.Unknown, Reason: actuals.AgentSilent, Message: err.Error(), Source: FromNode}
		}
	}
	return err
}

// withReport returns the pod with the verdict of its node's report, or as it is if the report lacks its present spec.
func (p Pod) withReport(node *report.Report) Pod {
	own := node.Filter(func(pod *report.Pod) bool { return pod.UID == p.UID })
	if len(own.Pods) == 0 || own.Pods[0].Generation < p.Generation {
		return p
	}
	p.Report = own
	p.NodeReport = node
	p.Verdict = verdictOf(own.Findings, FromAgent)
	return p
}

// verdictOf sums up a pod's findings. Its message has a line for each that makes the state, with the one that kills first.
func verdictOf(findings []report.Finding, source Source) Verdict {
	verdict := Verdict{Source: source}
	verdict.State, verdict.Severity = report.Verdict(findings...)
	deciding := slices.DeleteFunc(KillingFirst(findings), func(finding report.Finding) bool {
		return verdict.State == actuals.OK || stateOf(finding.Reason, finding.Severity) != verdict.State
	})
	if len(deciding) == 0 {
		return verdict
	}
	first := deciding[0]
	verdict.Reason = first.Reason
	verdict.Since = first.Since
	verdict.isHopeless = verdict.State != actuals.Unknown && isHopeless(first.Reason)
	var lines []string
	for _, finding := range deciding {
		if finding.Container == "" {
			lines = append(lines, finding.Message)
		} else {
			lines = append(lines, "container "+finding.Container+": "+finding.Message)
		}
	}
	if first.Explanation != "" {
		lines = append(lines, causeLabel+first.Explanation)
	}
	if first.Advice != "" {
		lines = append(lines, nextLabel+first.Advice)
	}
	verdict.Message = strings.Join(lines, "\n")
	return verdict
}

// What the lines of a message start with that are no finding. The agent's condition has the same.
const (
	causeLabel = "Cause: "
	nextLabel  = "Next: "
)

// FindingLines returns the lines of the message that say what was found.
func (v Verdict) FindingLines() []string {
	return slices.DeleteFunc(strings.Split(v.Message, "\n"), func(line string) bool {
		return strings.HasPrefix(line, causeLabel) || strings.HasPrefix(line, nextLabel)
	})
}

// KillingFirst returns findings worst first, where of equally severe ones the one that kills is the worse.
func KillingFirst(findings []report.Finding) []report.Finding {
	return slices.SortedStableFunc(slices.Values(findings), func(a, b report.Finding) int { return report.CompareHarm(&a, &b) })
}
