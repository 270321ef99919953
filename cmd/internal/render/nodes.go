package render

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/fleet"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// Nodes writes a row for each listed node and for each of their holds, and then the totals of all nodes.
func (p *Page) Nodes(listed fleet.Fleet, totals fleet.Totals) {
	// The header takes two lines, so that the columns stay narrow.
	header := []string{"NAME", "STATE", "AGE", "CONTAINERS", "SCHEDULER", "CORRECTED", "REPLACEMENT", ""}
	rows := [][]cell{cells("", "", "", "CHECKED", "CPU/MEMORY", "CPU/MEMORY", "CPU/MEMORY", "WORST FINDING")}
	var holds [][]cell
	for _, node := range listed.Entries {
		rows = append(rows, nodeRow(node.Node, listed.At))
		if node.Problem == "" && node.Actuals.Hold != nil {
			holds = append(holds, holdRow(node.Name, node.Actuals.Hold))
		}
	}
	if len(listed.Entries) > 0 {
		p.fitTable(header, rows)
		p.line()
	}
	if len(holds) > 0 {
		p.fitTable([]string{"HELD NODE", "REASON", "SINCE", "UNTIL", "DETAIL"}, holds)
		p.line()
	}
	p.paragraph("", cell{text: totalsText(totals)})
}

func nodeRow(node fleet.Node, now time.Time) []cell {
	state := cell{string(node.State), stateStyle(node.State)}
	if node.Excluded {
		state = cell{text: "Excluded"}
	}
	published := node.Actuals
	observed := "-"
	if published != nil {
		observed = age(published.ObservedAt, now)
	}
	row := []cell{{text: node.Name}, state, {text: observed}}
	if node.Problem != "" {
		return append(row, cells("-", "-", "-", "-", node.Problem)...)
	}
	checked := "-"
	if coverage := published.Coverage; coverage.Running > 0 {
		checked = fmt.Sprintf("%d/%d", coverage.Checked, coverage.Running)
	}
	totals := published.Totals
	return append(row, cells(checked, roughly(totals.Scheduler), roughly(totals.Corrected), roughly(totals.Replacement), worst(published))...)
}

func age(since, now time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return duration.HumanDuration(max(now.Sub(since), 0))
}

// roughly returns CPU and memory in few columns: "3910m/6144Mi", or for larger amounts "15.8/61.2Gi".
func roughly(amounts actuals.Amounts) string {
	const core = 1000
	const gibibyte = 1 << 30
	const large = 10
	cpu := units.CPU(amounts.CPU)
	if amounts.CPU >= large*core {
		cpu = oneDecimal(float64(amounts.CPU) / core)
	}
	memory := units.Usage(amounts.Memory)
	if amounts.Memory >= large*gibibyte {
		memory = oneDecimal(float64(amounts.Memory)/gibibyte) + "Gi"
	}
	return cpu + "/" + memory
}

func oneDecimal(number float64) string {
	return strings.TrimSuffix(strconv.FormatFloat(number, 'f', 1, 64), ".0")
}

func worst(published *actuals.Actuals) string {
	outranksPods := len(published.Pods) == 0 || published.State == actuals.Unknown || published.Severity.Exceeds(published.Pods[0].Severity)
	if published.Message != "" && outranksPods {
		return published.Message
	}
	if len(published.Pods) == 0 || len(published.Pods[0].Reasons) == 0 {
		return ""
	}
	pod := published.Pods[0]
	text := fmt.Sprintf("%s %s %s/%s", pod.Severity, pod.Reasons[0], pod.Namespace, pod.Name)
	if more := len(published.Pods) - 1 + published.Omitted; more > 0 {
		text += fmt.Sprintf(" (+%s)", units.Count(more, "pod"))
	}
	return text
}

func holdRow(node string, hold *actuals.Hold) []cell {
	const toTheMinute = "2006-01-02T15:04Z"
	var against, pods []string
	for _, autoscaler := range hold.Against {
		against = append(against, string(autoscaler))
	}
	for _, pod := range hold.Pods {
		pods = append(pods, pod.Namespace+"/"+pod.Name)
	}
	if hold.Omitted > 0 {
		pods = append(pods, fmt.Sprintf("%d more", hold.Omitted))
	}
	detail := fmt.Sprintf("against %s, for %s", strings.Join(against, " and "), strings.Join(pods, ", "))
	if hold.DryRun {
		detail = "dry run: " + detail
	}
	if hold.Released {
		detail = "released: " + detail
	}
	return cells(node, string(hold.Reason), hold.Since.UTC().Format(toTheMinute), hold.Until.UTC().Format(toTheMinute), detail)
}

func totalsText(totals fleet.Totals) string {
	parts, count := countedStates(totals.States)
	if totals.Excluded > 0 {
		parts = append(parts, fmt.Sprintf("%d excluded", totals.Excluded))
	}
	return fmt.Sprintf("%s: %s; %d held. Checked %d of %s. CPU/memory requests: %s for the scheduler, %s corrected, %s for replacements.",
		units.Count(count+totals.Excluded, "node"), strings.Join(parts, ", "), totals.Held,
		totals.Coverage.Checked, units.Count(totals.Coverage.Running, "running container"),
		roughly(totals.Scheduler), roughly(totals.Corrected), roughly(totals.Replacement))
}

// countedStates returns a text such as "2 Drift" for each state that occurs, and the sum of the counts.
func countedStates(counts fleet.Counts) (parts []string, total int) {
	for _, state := range fleet.States() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
			total += counts[state]
		}
	}
	return parts, total
}
