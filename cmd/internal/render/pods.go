package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// Pods writes a row for each pod that differs, or for every pod, and a line that counts them all.
func (p *Page) Pods(result verdict.Result, detail Detail) {
	if len(result.Pods) == 0 {
		return
	}
	p.podTable(result.Pods, func(pod verdict.PodResult) bool { return detail == Listed || pod.Differs() || len(pod.Kills) > 0 })
	if !p.NoHeaders {
		p.paragraph("", cell{text: podCounts(result.Pods)})
	}
}

// podTable writes the pods that show accepts, and an empty line after them.
func (p *Page) podTable(pods []verdict.PodResult, show func(verdict.PodResult) bool) {
	header := []string{"POD", "STATE", "REASON", "FOR", "NODE", "FINDING"}
	if p.Wide {
		header = slices.Insert(header, len(header)-1, "CPU", "MEMORY")
	}
	var rows [][]cell
	for _, pod := range pods {
		if show(pod) {
			rows = append(rows, p.podRow(pod))
		}
	}
	if len(rows) > 0 {
		p.list(header, rows)
	}
	if len(rows) > 0 && !p.NoHeaders {
		p.line()
	}
}

func (p *Page) podRow(pod verdict.PodResult) []cell {
	// A report can be a recording's.
	now := time.Now()
	if pod.Report != nil {
		now = pod.Report.ObservedAt
	}
	finding := strings.Join(pod.FindingLines(), "; ")
	if pod.State == actuals.OK || pod.Reason == verdict.NotReported {
		finding = ""
	}
	if pod.Severity.Exceeds(actuals.Info) {
		finding = fmt.Sprintf("%s: %s", pod.Severity, finding)
	}
	reason := pod.Reason
	if len(pod.Kills) > 0 && !pod.Differs() {
		reason = pod.Kills[0].Reason
		finding = pod.Kills[0].Message
	}
	row := cells(podName(pod), string(pod.State), cmp.Or(string(reason), "-"), age(pod.Since, now), cmp.Or(pod.Node, "-"))
	row[1].style = stateStyle(pod.State)
	if p.Wide {
		var cpu, memory []string
		for _, container := range pod.Containers {
			cpu = append(cpu, cpuOf(container.Spec))
			memory = append(memory, memoryOf(container.Spec))
		}
		row = append(row, cells(cmp.Or(strings.Join(cpu, ","), "-"), cmp.Or(strings.Join(memory, ","), "-"))...)
	}
	return append(row, cell{text: finding})
}

// cpuOf returns a request and a limit, as in 100m/500m.
func cpuOf(size actuals.Resources) string {
	return orNone(size.Requests.CPU, units.CPU) + "/" + orNone(size.Limits.CPU, units.CPU)
}

func memoryOf(size actuals.Resources) string {
	return orNone(size.Requests.Memory, units.Memory) + "/" + orNone(size.Limits.Memory, units.Memory)
}

func orNone[T actuals.Unit](value actuals.Value[T], format func(T) string) string {
	if amount, isSet := value.Get(); isSet {
		return format(amount)
	}
	return "-"
}

func podName(pod verdict.PodResult) string {
	if pod.Name == "" {
		return string(pod.UID)
	}
	return pod.Namespace + "/" + pod.Name
}

func podCounts(pods []verdict.PodResult) string {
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
	if n := quiet[verdict.NotRunning]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d not running", n))
	}
	if n := quiet[verdict.NotReported]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d never resized and not reported on", n))
	}
	return fmt.Sprintf("%s: %s.", units.Count(len(pods), "pod"), strings.Join(parts, ", "))
}

// Waited writes how a wait ended: the pods that lack their size, and the cause and next step for one of each kind.
func (p *Page) Waited(result verdict.Result) {
	isLeft := func(pod verdict.PodResult) bool { return pod.State != actuals.OK }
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
func (p *Page) ExplainPods(result verdict.Result, detail Detail) {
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
		case pod.Reason == verdict.Deleted:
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

// ExplainWorst writes the worst of a node's pods layer by layer, and counts the others.
func (p *Page) ExplainWorst(result verdict.Result) {
	worst := result.Pods[0]
	p.Explain(worst.NodeReport, worst.Report)
	p.line()
	p.Say("That is the worst of " + podCounts(result.Pods) + " Name another, or pass --all.")
}

// explainFromAPI writes what the agent wrote on a pod, and the layers that the Pod object has.
func (p *Page) explainFromAPI(pod verdict.PodResult) {
	title := fmt.Sprintf("%s: %s on %s", pod.State, podName(pod), cmp.Or(pod.Node, "no node"))
	p.paragraph("", cell{title, cmp.Or(stateStyle(pod.State), bold)})
	p.line()
	for _, kill := range pod.Kills {
		p.line(cell{strings.TrimSpace(string(kill.Reason) + " " + kill.Container), bold})
		p.paragraph("  ", cell{text: kill.Message})
		p.paragraph("  Cause  ", cell{text: kill.Explanation})
		p.paragraph("  Next   ", cell{text: kill.Advice})
		p.line()
	}
	if pod.Reason != "" {
		p.line(cell{string(pod.Reason), bold})
	}
	p.messageLines("  ", pod.Message)
	p.line()
	p.gridFromAPI(pod.Containers)
}
