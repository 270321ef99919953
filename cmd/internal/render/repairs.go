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
	first, rest, _ := strings.Cut(repair.Message, "\n")
	p.paragraph(fmt.Sprintf("%-10s", repair.Outcome), cell{text: place + ": " + first})
	// These lines can have a command, which could not be pasted if it were wrapped.
	for line := range strings.Lines(rest) {
		p.line(cell{text: "          " + strings.TrimSpace(line)})
	}
}

// Say writes a paragraph.
func (p *Page) Say(text string) { p.paragraph("", cell{text: text}) }
