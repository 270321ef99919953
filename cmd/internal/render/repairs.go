package render

import (
	"cmp"
	"fmt"

	"github.com/kube-actuary/actuary/agent/report"
)

// Repairs writes how each repair went, and the verdict afterwards.
func (p *Page) Repairs(repairs []report.Repair, after *report.Report) {
	for _, repair := range repairs {
		detail := cmp.Or(repair.Message, "pass --yes to have the runtime apply its resources again")
		p.paragraph(fmt.Sprintf("%-10s", repair.Outcome), cell{text: fmt.Sprintf("%s/%s %s: %s", repair.Namespace, repair.Pod, repair.Container, detail)})
	}
	if len(repairs) == 0 {
		p.line(cell{text: "Found no KernelMismatch, the only finding that the runtime can repair."})
	}
	p.verdict(after)
}
