package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// Detail says whether expected differences are listed, or only counted.
type Detail bool

// The values of Detail.
const (
	Summed Detail = false
	Listed Detail = true
)

// mostWorded is how many findings of one cause each get their whole message. Beyond that only the first does.
const mostWorded = 3

// Findings writes the verdict, and then the findings by cause, worst first and each cause with its next step.
func (p *Page) Findings(r *report.Report, detail Detail) {
	p.verdict(r)
	shown := verdict.KillingFirst(r.Findings)
	if detail == Summed {
		shown = slices.DeleteFunc(shown, func(finding report.Finding) bool { return finding.IsExpected() || isLaggingWeight(finding) })
	}
	for _, group := range byCause(shown) {
		p.line()
		p.group(group, detail)
	}
	if detail == Summed {
		p.expected(r)
	}
}

// isLaggingWeight recognises a weight above the pods that is only info. kubelet brings those up to date once a minute.
func isLaggingWeight(finding report.Finding) bool {
	return finding.UID == "" && finding.Field == report.CPURequest && !finding.Severity.Exceeds(actuals.Info)
}

// byCause groups findings, and keeps their order.
func byCause(findings []report.Finding) [][]report.Finding {
	var groups [][]report.Finding
	for _, finding := range findings {
		i := slices.IndexFunc(groups, func(group []report.Finding) bool {
			return group[0].Reason == finding.Reason && group[0].Cause == finding.Cause
		})
		if i < 0 {
			i = len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], finding)
	}
	return groups
}

func (p *Page) group(findings []report.Finding, detail Detail) {
	first := findings[0]
	p.line(cell{string(first.Reason), bold})
	var rows [][]cell
	for i, finding := range findings {
		isWorded := i == 0 || len(findings) <= mostWorded || detail == Listed
		place := strings.TrimSpace(subject(finding.Namespace, finding.Pod, finding.UID) + " " + finding.Container)
		rows = append(rows, []cell{{text: "  " + place}, {string(finding.Severity), severityStyle(finding.Severity)}, {text: summary(finding, isWorded)}})
	}
	p.table(p.textWidth(), rows)
	explanation := first.Explanation
	isOwn := func(other report.Finding) bool {
		return other.Explanation != first.Explanation || other.Advice != first.Advice
	}
	if explanation != "" && slices.ContainsFunc(findings, isOwn) {
		explanation = fmt.Sprintf("For %s: %s", subject(first.Namespace, first.Pod, first.UID), explanation)
	}
	p.paragraph("  Cause  ", cell{text: explanation})
	p.paragraph("  Next   ", cell{text: first.Advice})
	for _, line := range knownWriterLines(findings[:1]) {
		p.paragraph("  Meant? ", cell{text: line})
	}
}

// knownWriterLines is for the operator, so it is in neither the pod's condition nor its Events.
func knownWriterLines(findings []report.Finding) []string {
	var lines []string
	for _, finding := range findings {
		line := "If another agent does this on purpose, the operator can add to the chart value knownWriters: " + finding.KnownWriterEntry
		if finding.KnownWriterEntry != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// summary gives a plain mismatch by its two values, as those say all that there is to say.
func summary(finding report.Finding, isWorded bool) string {
	wasOOMKilled := finding.Evidence != nil && finding.Evidence.OOMKills > 0
	isPlainMismatch := finding.Arithmetic != "" && finding.UID != "" && finding.KnownWriter == "" && !finding.Flapping && !wasOOMKilled
	expected, actual := units.Compared(finding)
	switch {
	case isWorded && !isPlainMismatch:
		return message(finding)
	case finding.Field == "":
		return ""
	default:
		return fmt.Sprintf("%s is %s, not %s", finding.Field, actual, expected)
	}
}

// Hint writes a command that leads on, after an empty line.
func (p *Page) Hint(introduction, command string) {
	p.line()
	p.paragraph("", cell{text: introduction})
	p.paragraph("  ", cell{text: command})
}

// message adds to a finding's own what would change with each pass.
func message(finding report.Finding) string {
	if finding.Resize == nil {
		return finding.Message
	}
	timing := fmt.Sprintf("for %s", time.Duration(finding.Resize.AgeSeconds)*time.Second)
	if finding.Resize.VPAManaged {
		timing += "; VPA may evict from " + finding.Resize.VPAEvictsAt.Format("15:04:05Z")
	}
	return fmt.Sprintf("%s (%s)", finding.Message, timing)
}

func subject(namespace, pod string, uid types.UID) string {
	switch {
	case uid == "" && pod == "":
		return "(node)"
	case pod == "":
		return string(uid)
	default:
		return namespace + "/" + pod
	}
}

// expected sums up the differences that raise no alarm.
func (p *Page) expected(r *report.Report) {
	counts := map[actuals.Reason]int{}
	var drift actuals.Amounts
	for _, finding := range r.Findings {
		counts[finding.Reason]++
		if finding.Reason == actuals.Rounded && finding.Container != "" {
			drift.CPU += difference(finding.Values.Expected.CPU, finding.Values.Actual.CPU)
			drift.Memory += difference(finding.Values.Expected.Memory, finding.Values.Actual.Memory)
		}
	}
	if counts[actuals.Rounded]+counts[actuals.QuotaDisabled] > 0 {
		p.line()
	}
	if n := counts[actuals.Rounded]; n > 0 {
		p.paragraph("", cell{text: fmt.Sprintf("Rounding: %s; container limits are %+dm and %+d bytes in sum. --all lists them.",
			units.Count(n, "value"), drift.CPU, drift.Memory)})
	}
	if n := counts[actuals.QuotaDisabled]; n > 0 {
		p.paragraph("", cell{text: fmt.Sprintf("No CPU quota, on purpose: %s. --all lists them.", units.Count(n, "cgroup"))})
	}
}

func difference[T actuals.Unit](expected, actual actuals.Value[T]) T {
	promised, _ := expected.Get()
	enforced, _ := actual.Get()
	return enforced - promised
}

func (p *Page) verdict(r *report.Report) {
	counts := map[actuals.Severity]int{}
	for _, finding := range r.Findings {
		counts[finding.Severity]++
	}
	rest := fmt.Sprintf(": %d critical, %s; checked %d of %s",
		counts[actuals.Critical], units.Count(counts[actuals.Warning], "warning"), r.Coverage.Checked, units.Count(r.Coverage.Running, "running container"))
	if room := p.textWidth() - len(r.State) - len(rest) - len(" on .") - len(sourceOf(r)); r.Node != "" && room > 0 {
		rest += " on " + shorten(r.Node, room)
	}
	p.line(cell{string(r.State), stateStyle(r.State)}, cell{text: rest + sourceOf(r) + "."})
}

// sourceOf is empty for a report that was made on the node.
func sourceOf(r *report.Report) string {
	if r.Source == report.FromKubelet {
		return ", read through kubelet"
	}
	return ""
}
