package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/fleet"
	"github.com/kube-actuary/actuary/cmd/internal/units"
	"github.com/kube-actuary/actuary/cmd/internal/workload"
)

// Pods writes a row for each pod that differs, or for every pod, and a line that counts them all.
func (p *Page) Pods(result workload.Result, detail Detail) {
	if len(result.Pods) == 0 {
		return
	}
	p.podTable(result.Pods, func(pod workload.Pod) bool { return detail == Listed || pod.Differs() })
	p.paragraph("", cell{text: podCounts(result.Pods)})
}

// podTable writes the pods that show accepts, and an empty line after them.
func (p *Page) podTable(pods []workload.Pod, show func(workload.Pod) bool) {
	var rows [][]cell
	for _, pod := range pods {
		if !show(pod) {
			continue
		}
		// A report can be a recording's.
		now := time.Now()
		if pod.Report != nil {
			now = pod.Report.ObservedAt
		}
		finding, _, _ := strings.Cut(pod.Message, "\n")
		if pod.State == actuals.OK || pod.Reason == workload.NotReported {
			finding = ""
		}
		if pod.Severity.Exceeds(actuals.Info) {
			finding = fmt.Sprintf("%s: %s", pod.Severity, finding)
		}
		row := cells(podName(pod), string(pod.State), cmp.Or(string(pod.Reason), "-"), age(pod.Since, now), cmp.Or(pod.Node, "-"), finding)
		row[1].style = stateStyle(pod.State)
		rows = append(rows, row)
	}
	if len(rows) > 0 {
		p.fitTable([]string{"POD", "STATE", "REASON", "FOR", "NODE", "FINDING"}, rows)
		p.line()
	}
}

func podName(pod workload.Pod) string {
	if pod.Name == "" {
		return string(pod.UID)
	}
	return pod.Namespace + "/" + pod.Name
}

func podCounts(pods []workload.Pod) string {
	states := fleet.Counts{}
	quiet := map[actuals.Reason]int{}
	for i := range pods {
		if pods[i].IsQuiet() {
			quiet[pods[i].Reason]++
		} else {
			states[pods[i].State]++
		}
	}
	parts, _ := countedStates(states)
	if n := quiet[workload.NotRunning]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d not running", n))
	}
	if n := quiet[workload.NotReported]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d never resized and not reported on", n))
	}
	return fmt.Sprintf("%s: %s.", units.Count(len(pods), "pod"), strings.Join(parts, ", "))
}

// Waited writes how a wait ended: the pods that lack their size, and the cause and next step for one of each kind.
func (p *Page) Waited(result workload.Result) {
	isLeft := func(pod workload.Pod) bool { return pod.State != actuals.OK }
	p.podTable(result.Pods, isLeft)
	var explained []actuals.Reason
	for _, pod := range result.Pods {
		if isLeft(pod) && strings.Contains(pod.Message, "\n") && !slices.Contains(explained, pod.Reason) {
			explained = append(explained, pod.Reason)
			p.paragraph("", cell{podName(pod), bold})
			p.messageLines("  ", pod.Message)
			p.line()
		}
	}
	p.paragraph("", cell{result.Message + ".", bold})
}

func (p *Page) messageLines(indent, message string) {
	for line := range strings.SplitSeq(message, "\n") {
		p.paragraph(indent, cell{text: line})
	}
}

// ExplainPods writes one pod for each reason layer by layer, or every pod. Several pods come after a table of them.
func (p *Page) ExplainPods(result workload.Result, detail Detail) {
	shown := result.Pods
	if detail == Summed {
		shown = result.Examples()
	}
	isSeveral := len(result.Pods) > 1
	if isSeveral {
		p.Pods(result, Summed)
	}
	for _, pod := range shown {
		if isSeveral {
			p.line()
		}
		switch {
		case pod.Reason == workload.Deleted:
			p.explainDeleted(pod.NodeReport, pod.Report)
		case pod.Report != nil:
			p.Explain(pod.NodeReport, pod.Report)
		default:
			p.explainFromAPI(pod)
		}
	}
	if more := len(result.Pods) - len(shown); more > 0 {
		p.line()
		p.paragraph("", cell{text: fmt.Sprintf("--all shows the other %s.", units.Count(more, "pod"))})
	}
}

// explainFromAPI writes the layers that the Pod object has, and what the agent wrote on it.
func (p *Page) explainFromAPI(pod workload.Pod) {
	title := fmt.Sprintf("%s: %s on %s", pod.State, podName(pod), cmp.Or(pod.Node, "no node"))
	p.paragraph("", cell{title, cmp.Or(stateStyle(pod.State), bold)})
	p.line()
	for _, container := range pod.Containers {
		p.paragraph("", cell{"Container " + container.Name, bold})
		rows := [][]cell{cells("  " + string(report.CPURequest)), cells("  " + string(report.CPULimit)),
			cells("  " + string(report.MemoryRequest)), cells("  " + string(report.MemoryLimit))}
		for _, layer := range []actuals.Resources{container.Spec, container.Allocated, container.Status} {
			rows[0] = append(rows[0], cell{text: units.Value(layer.Requests.CPU, units.CPU)})
			rows[1] = append(rows[1], cell{text: units.Value(layer.Limits.CPU, units.CPU)})
			rows[2] = append(rows[2], cell{text: units.Value(layer.Requests.Memory, units.Memory)})
			rows[3] = append(rows[3], cell{text: units.Value(layer.Limits.Memory, units.Memory)})
		}
		p.fitTable([]string{"", "SPEC", "ALLOCATED", "STATUS"}, rows)
	}
	p.line()
	if pod.Reason != "" {
		p.line(cell{string(pod.Reason), bold})
	}
	p.messageLines("  ", pod.Message)
}

// Text writes lines that another program has laid out.
func (p *Page) Text(text string) {
	for line := range strings.Lines(text) {
		p.line(cell{text: strings.TrimSuffix(line, "\n")})
	}
}
