package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/plugin/resize"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// Refused writes that a plan is not applied, and whether --force would change that.
func (p *Page) Refused(plan *resize.Plan, force bool) {
	text := fmt.Sprintf("Nothing was changed, as it would not go well for %d of %s.", len(plan.Refused(force)), units.Count(len(plan.Pods), "pod"))
	if len(plan.Refused(true)) == 0 {
		p.Say(text + " --force tries anyway.")
	} else {
		p.Say(text + " --force does not overrule that.")
	}
}

// UndoAhead writes how to undo a plan of several writes, which a kill could leave half done.
func (p *Page) UndoAhead(plan *resize.Plan, connectionFlags string) {
	steps := slices.DeleteFunc(slices.Clone(plan.Pods), func(step *resize.Step) bool { return len(step.Changes) == 0 || step.WillEvict() })
	if len(steps) > 1 {
		p.commands("To undo it: ", resize.UndoOf(steps...), connectionFlags)
		p.line()
	}
}

// RepairAhead writes how to take back the small resize of a repair, before that is made.
func (p *Page) RepairAhead(repair *resize.Repair, connectionFlags string) {
	p.commands("If this is cut short, run: ", repair.Undo(), connectionFlags)
}

// commands does not wrap its lines, as they could then not be pasted. Each command ends with connectionFlags.
func (p *Page) commands(label string, undo resize.Undo, connectionFlags string) {
	for _, command := range undo.Commands {
		p.line(cell{text: label + command + connectionFlags})
	}
}

// Resized writes what came of one pod's turn, which is one of some.
func (p *Page) Resized(step *resize.Step, turn, turns int) {
	style := map[resize.Result]style{resize.Enforced: green, resize.Replaced: green, resize.Unverified: yellow, resize.Failed: red}[step.Result]
	label := fmt.Sprintf("[%d/%d] ", turn, turns)
	first, rest, _ := strings.Cut(step.Message, "\n")
	p.paragraph(label, cell{fmt.Sprintf("%s %s/%s: %s", step.Result, step.Namespace, step.Name, first), style})
	p.messageLines(strings.Repeat(" ", len(label)), rest)
}

// Stopped writes what a resize that is not proved leaves behind, and how to undo it.
func (p *Page) Stopped(plan *resize.Plan, connectionFlags string) {
	var changed []*resize.Step
	var evicted, untouched int
	for _, step := range plan.Pods {
		switch {
		case step.IsChanged:
			changed = append(changed, step)
		case step.IsEvicted:
			evicted++
		case step.Result == "":
			untouched++
		}
	}
	text := fmt.Sprintf("Stopped. It changed the spec of %s, and did not get to %d.", units.Count(len(changed), "pod"), untouched)
	if evicted > 0 {
		text += fmt.Sprintf(" It evicted, or may have evicted, %s.", units.Count(evicted, "pod"))
	}
	p.line()
	p.paragraph("", cell{text, bold})
	undo := resize.UndoOf(changed...)
	if len(undo.Commands) > 0 {
		p.line(cell{text: "To undo that:"})
	}
	p.commands("  ", undo, connectionFlags)
	if undo.AddedValues {
		p.Say("No resize removes a request or limit that was added. For that, re-create the pod.")
	}
}
