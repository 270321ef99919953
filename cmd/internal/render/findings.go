package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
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

// Findings writes a table of findings, worst pod first, and the verdict.
func (p *Page) Findings(r *report.Report, detail Detail) {
	var shown []report.Finding
	for _, finding := range r.Findings {
		if detail == Listed || !finding.IsExpected() {
			shown = append(shown, finding)
		}
	}
	if len(shown) > 0 {
		p.table(shown)
		p.line()
	}
	if detail == Summed {
		p.expected(r)
	}
	p.verdict(r)
}

// table gives each pod's name a line of its own, so that it is never cut and can be passed to `explain`.
func (p *Page) table(findings []report.Finding) {
	columns := p.columnsFor([]int{26, 10, 20, 16, 14}, []int{16, 9, 19, 15, 11})
	p.row(columns, cells("POD / CONTAINER", "SEVERITY", "REASON", "FIELD", "EXPECTED", "ACTUAL"))
	rank := map[types.UID]int{}
	for i, finding := range findings {
		rank[finding.UID] = cmp.Or(rank[finding.UID], i+1)
	}
	slices.SortStableFunc(findings, func(a, b report.Finding) int { return cmp.Compare(rank[a.UID], rank[b.UID]) })
	for i, finding := range findings {
		if i == 0 || finding.UID != findings[i-1].UID {
			p.paragraph("", cell{subject(finding.Namespace, finding.Pod, finding.UID), bold})
		}
		expected, actual := units.Compared(finding)
		row := cells("  "+holder(finding), string(finding.Severity), string(finding.Reason), string(finding.Field), expected, actual)
		row[1].style = severityStyle(finding.Severity)
		p.row(columns, row)
		// The columns say all that there is to say about a plain mismatch.
		wasOOMKilled := finding.Evidence != nil && finding.Evidence.OOMKills > 0
		isPlainMismatch := finding.Arithmetic != "" && finding.UID != "" && finding.KnownWriter == "" && !wasOOMKilled
		if !isPlainMismatch {
			p.paragraph("      ", cell{text: message(finding)})
		}
	}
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
	case uid == "":
		return "(node)"
	case pod == "":
		return string(uid)
	default:
		return namespace + "/" + pod
	}
}

func holder(finding report.Finding) string {
	if finding.UID == "" {
		return string(finding.Layer)
	}
	return cmp.Or(finding.Container, "(pod)")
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
	if room := p.textWidth() - len(r.State) - len(rest) - len(" on ."); r.Node != "" && room > 0 {
		rest += " on " + shorten(r.Node, room)
	}
	p.line(cell{string(r.State), stateStyle(r.State)}, cell{text: rest + "."})
}
