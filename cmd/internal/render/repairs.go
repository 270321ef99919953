package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kube-actuary/actuary/agent/report"
)

// Repairs writes how each repair went, and the verdict afterwards.
func (p *Page) Repairs(repairs []report.Repair, after *report.Report) {
	for _, repair := range repairs {
		repair.Message = cmp.Or(repair.Message, "pass --yes to have the runtime apply its resources again")
		p.Repair(repair)
	}
	if len(repairs) == 0 {
		p.line(cell{text: "Found no KernelMismatch, the only finding that the runtime can repair."})
	}
	p.verdict(after)
}

// Repair writes how the repair of one pod went, or would go.
func (p *Page) Repair(repair report.Repair) {
	place := strings.TrimSpace(repair.Namespace + "/" + repair.Pod + " " + repair.Container)
	label := fmt.Sprintf("%-10s", repair.Outcome)
	for line := range strings.SplitSeq(place+": "+repair.Message, "\n") {
		p.paragraph(label, cell{text: line})
		label = strings.Repeat(" ", len(label))
	}
}

// Say writes a paragraph.
func (p *Page) Say(text string) { p.paragraph("", cell{text: text}) }
