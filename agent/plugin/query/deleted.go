package query

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// FromHistory returns the pod that a filter names, from the history in a node's report. Of the pods that have had
// one name in a namespace it returns the last.
func FromHistory(node *report.Report, filter Filter) verdict.Result {
	var pods []verdict.PodResult
	for _, past := range node.History {
		isNamed := len(filter.Args) > 0 && filter.Keeps(&report.Pod{Namespace: past.Namespace, Name: past.Name, UID: past.UID})
		// Without the API, a report also lacks pods that are still there.
		isKnownToBeGone := slices.ContainsFunc(past.Changes, isDeletion) || !slices.Contains(node.Unreadable, actuals.LayerAPI)
		if !isNamed || !isKnownToBeGone {
			continue
		}
		pod := verdict.PodResult{
			Namespace: past.Namespace, Name: past.Name, UID: past.UID, Node: node.Node,
			Verdict: verdict.Verdict{State: actuals.Unknown, Reason: verdict.Deleted, Message: "the node no longer has this pod", Source: verdict.FromAgent},
			Report:  node.Filter(func(pod *report.Pod) bool { return pod.UID == past.UID }), NodeReport: node,
		}
		// The history is ordered by namespace, name and age.
		if last := len(pods) - 1; last >= 0 && pods[last].Namespace == pod.Namespace {
			pods = pods[:last]
		}
		// Its processes may still run, as an orphan whose name the runtime has not given.
		if len(pod.Report.Pods) > 0 {
			pod = pod.WithReading(verdict.Reading{Report: node, Source: verdict.FromAgent})
		}
		pods = append(pods, pod)
	}
	return verdict.ResultOf(pods)
}

func isDeletion(change report.Change) bool { return change.Kind == report.PodDeleted }
