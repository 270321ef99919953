package render

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// Node is one node of `actuary nodes`.
type Node struct {
	Name  string        `json:"name"`
	State actuals.State `json:"state"`
	// Problem says why the annotation cannot be relied on.
	Problem string           `json:"problem,omitempty"`
	Actuals *actuals.Actuals `json:"actuals,omitempty"`
}

// NodeOf reads a node's annotation. One that is missing, damaged or expired makes the node Unknown.
func NodeOf(node *corev1.Node, now time.Time) Node {
	published, err := actuals.Read(node, now)
	row := Node{Name: node.Name, State: actuals.Unknown, Actuals: published}
	switch {
	case errors.Is(err, actuals.ErrMissing):
		row.Problem = "no annotation: is an agent running there?"
	case err != nil:
		row.Problem = errors.Unwrap(err).Error()
	case published.Expired(now):
		row.Problem = fmt.Sprintf("expired %s ago: is the agent running?", duration.HumanDuration(now.Sub(published.ValidUntil)))
	default:
		row.State = published.State
	}
	return row
}

// Nodes writes a line for each node. It is as wide as the names need, as kubectl's tables are.
func (p *Page) Nodes(nodes []Node, now time.Time) {
	rows := [][]cell{cells("NAME", "STATE", "AGE", "CPU", "CORRECTED", "MEMORY", "CORRECTED", "WORST FINDING")}
	for _, node := range nodes {
		row := cells(node.Name, string(node.State), "-", "-", "-", "-", "-", node.Problem)
		row[1].style = stateStyle(node.State)
		if a := node.Actuals; a != nil {
			row[2].text = duration.HumanDuration(max(now.Sub(a.ObservedAt), 0))
		}
		if a := node.Actuals; node.Problem == "" {
			counted, corrected := a.Totals.Scheduler, a.Totals.Corrected
			copy(row[3:], cells(units.CPU(counted.CPU), units.CPU(corrected.CPU), units.Usage(counted.Memory), units.Usage(corrected.Memory), worst(a)))
		}
		rows = append(rows, row)
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, c := range row {
			widths[i] = max(widths[i], len(c.text))
		}
	}
	for _, row := range rows {
		for i := range row[:len(row)-1] {
			row[i].text = fmt.Sprintf("%-*s", widths[i]+2, row[i].text)
		}
		p.line(row...)
	}
}

func worst(a *actuals.Actuals) string {
	aboutNode := a.Message != "" && (len(a.Pods) == 0 || a.State == actuals.Unknown || a.Severity.Exceeds(a.Pods[0].Severity))
	switch {
	case aboutNode:
		return a.Message
	case len(a.Pods) == 0 || len(a.Pods[0].Reasons) == 0:
		return "-"
	}
	pod := a.Pods[0]
	text := fmt.Sprintf("%s %s %s/%s", pod.Severity, pod.Reasons[0], pod.Namespace, pod.Name)
	if more := len(a.Pods) - 1 + a.Omitted; more > 0 {
		text += fmt.Sprintf(" (+%s)", units.Count(more, "pod"))
	}
	return text
}
