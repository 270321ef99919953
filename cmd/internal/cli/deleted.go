package cli

import (
	"context"
	"fmt"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/cluster"
	"github.com/kube-actuary/actuary/cmd/internal/workload"
)

// explainDeleted asks an agent about a pod that the API does not have. Without a node, it goes by the pod's Events.
func explainDeleted(ctx context.Context, connection *cluster.Cluster, pod cluster.Selection, node string, notFound error) (workload.Result, error) {
	if node == "" {
		// A user who may not read Events can still name the node.
		node, _ = connection.LastNodeOf(ctx, pod.Namespace, pod.Name)
	}
	if node == "" {
		return workload.Result{}, fmt.Errorf("%w. If it was deleted in the last 24 hours, give its node with --node to see its history", notFound)
	}
	checked, err := connection.CheckNode(ctx, node)
	if err != nil {
		return workload.Result{}, fmt.Errorf("%w, and its history cannot be read: %w", notFound, err)
	}
	result := presentOrDeleted(checked, pod)
	if len(result.Pods) == 0 {
		return result, fmt.Errorf("%w, and node %s has no history of it%s", notFound, node, historyProblem(checked))
	}
	return result, nil
}

// presentOrDeleted returns the selected pods of a node, or if there are none, the deleted pod of that name.
func presentOrDeleted(node *report.Report, selection cluster.Selection) workload.Result {
	if result := workload.FromReport(node, selection); len(result.Pods) > 0 {
		return result
	}
	return workload.FromHistory(node, selection)
}

// historyProblem returns the end of a message that says why a node's history could not be read, or "".
func historyProblem(node *report.Report) string {
	if node.HistoryError == "" {
		return ""
	}
	return "; the history of deleted pods cannot be read: " + node.HistoryError
}
