package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// Nodes writes a row for each listed node and for each of their holds, and then the totals of all nodes.
func (p *Page) Nodes(listed fleet.Fleet, totals fleet.Totals) {
	// The header takes two lines, so that the columns stay narrow.
	header := []string{"NAME", "STATE", "AGE", "CONTAINERS", "SCHEDULER", "CORRECTED", "REPLACEMENT", ""}
	second := cells("", "", "", "CHECKED", "CPU/MEMORY", "CPU/MEMORY", "CPU/MEMORY", "WORST FINDING")
	if p.Wide {
		header = slices.Insert(header, len(header)-1, "LIMITS ALLOCATED", "LIMITS ENFORCED")
		second = slices.Insert(second, len(second)-1, cells("CPU/MEMORY", "CPU/MEMORY")...)
	}
	var rows, holds [][]cell
	for _, node := range listed.Nodes {
		row := nodeRow(node, listed.At)
		if p.Wide {
			row = slices.Insert(row, len(row)-1, limitCells(node)...)
		}
		rows = append(rows, row)
		if node.Problem == "" && node.Actuals.Hold != nil {
			holds = append(holds, holdRow(node.Name, node.Actuals.Hold))
		}
	}
	if p.NoHeaders {
		p.list(header, rows)
		return
	}
	if len(rows) > 0 {
		p.list(header, slices.Insert(rows, 0, second))
		p.line()
	}
	if len(holds) > 0 {
		p.list([]string{"HELD NODE", "REASON", "SINCE", "UNTIL", "DETAIL"}, holds)
		p.line()
	}
	p.paragraph("", cell{text: totalsText(totals)})
	if n := totals.NewerKubelets; n > 0 {
		p.paragraph("", cell{text: fmt.Sprintf("Actuary is older than the cluster: it does not know the kubelet of %s, "+
			"so values that kubelet chose there are not verified. Upgrade Actuary.", units.Count(n, "node"))})
	}
}

func limitCells(node fleet.Node) []cell {
	if node.Problem != "" {
		return cells("-", "-")
	}
	return cells(roughly(node.Actuals.Limits.Allocated), roughly(node.Actuals.Limits.Enforced))
}

// Health writes whether the agents work, and why not.
func (p *Page) Health(health fleet.Health, namespace string) {
	// On a large cluster most agents fail for the same reason.
	const mostNodes = 10
	if health.Problem == "" {
		p.line(cell{text: fmt.Sprintf("OK: the agent works on %s.", units.Count(health.Nodes, "node"))})
	} else {
		p.line(cell{text: "Failed: " + health.Problem + "."})
	}
	nodes := slices.Concat(health.Unchecked, health.WithoutRuntime)
	for _, node := range nodes[:min(len(nodes), mostNodes)] {
		cause := node.Problem
		if cause == "" {
			cause = cmp.Or(node.Actuals.Message, "the agent cannot read the runtime")
		}
		p.line(cell{text: node.Name + ": " + cause})
	}
	if len(nodes) > mostNodes {
		p.line(cell{text: "and " + units.Count(len(nodes)-mostNodes, "more node")})
	}
	if health.Problem != "" {
		p.line(cell{text: "The agents' pods and Events say more: kubectl describe pods -n " + namespace + " -l app.kubernetes.io/component=agent"})
	}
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
	if node.Source != "" {
		observed = string(node.Source)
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
	text := fmt.Sprintf("%s %s %s", pod.Severity, pod.Reasons[0], subject(pod.Namespace, pod.Name, pod.UID))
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
		pods = append(pods, subject(pod.Namespace, pod.Name, pod.UID))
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
