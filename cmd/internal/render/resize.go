package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/resize"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// mostNamed is how many pods of one prediction are named, unless the page is wide.
const mostNamed = 5

// section is some lines under a label.
type section struct {
	label string
	lines []string
}

// alike is the pods for which a resize will do the same.
type alike struct {
	outcome  cell
	names    []string
	sections []section
}

// Plan writes what a resize will do. Pods for which that is the same are written together, and those in trouble first.
func (p *Page) Plan(plan *resize.Plan) {
	var groups []*alike
	byText := map[string]*alike{}
	for _, pod := range slices.Concat(plan.Objections(), plan.Pods) {
		group := &alike{outcome: outcomeOf(pod), sections: p.predictionSections(pod)}
		text := fmt.Sprint(group)
		if byText[text] == nil {
			byText[text] = group
			groups = append(groups, group)
		}
		if name := pod.Namespace + "/" + pod.Name; !slices.Contains(byText[text].names, name) {
			byText[text].names = append(byText[text].names, name)
		}
	}
	for _, group := range groups {
		names := group.names
		if len(names) > mostNamed && !p.Wide {
			names = append(names[:mostNamed:mostNamed], fmt.Sprintf("and %d more", len(names)-mostNamed))
		}
		p.paragraph("", cell{group.outcome.text + ": " + strings.Join(names, ", "), group.outcome.style})
		for _, section := range group.sections {
			p.section("  "+section.label, section.lines)
		}
		p.line()
	}
}

func outcomeOf(pod *resize.Pod) cell {
	text := map[predict.Outcome]string{
		predict.Unchanged:      "Has that size already",
		predict.Applied:        "Will be resized in place",
		predict.Restarted:      "Will be resized by a restart",
		predict.Evicts:         "Will evict other pods",
		predict.Refused:        "Will be refused by the API server",
		predict.Infeasible:     "Will be infeasible",
		predict.Deferred:       "Will be deferred",
		predict.BlockedByUsage: "Will be blocked by usage",
		predict.CannotTell:     "Cannot tell, but nothing known is against it",
	}[pod.Outcome]
	switch {
	case pod.WillEvict():
		return cell{"Will be evicted, as it cannot be resized in place", yellow}
	case len(pod.Faults) > 0:
		return cell{"Will run into a known bug", red}
	case pod.Outcome == predict.CannotTell && !pod.IsSafe():
		return cell{"May evict other pods", red}
	case !pod.IsSafe():
		return cell{text, red}
	default:
		return cell{text, bold}
	}
}

func (p *Page) predictionSections(pod *resize.Pod) []section {
	var changes []string
	for _, change := range pod.Changes {
		var values []string
		for _, value := range differences(change.From, change.To) {
			values = append(values, fmt.Sprintf("%s %s -> %s", value.field, value.from, value.to))
		}
		changes = append(changes, cmp.Or(change.Container, "pod")+": "+strings.Join(values, ", "))
	}
	return []section{
		{"Spec", changes},
		{"Why", messagesOf(pod.Why)},
		{"Bug", messagesOf(pod.Faults...)},
		{"Restarts", pod.Restarts},
		{"Kernel", p.kernelLines(pod.Kernel)},
		{"Unknown", messagesOf(pod.Unknowns...)},
		{"Beware", messagesOf(pod.Leftovers...)},
	}
}

func messagesOf(notes ...predict.Note) []string {
	var messages []string
	for _, note := range notes {
		messages = append(messages, note.Message)
	}
	return messages
}

// kernelLines has a line for each cgroup, with the files that change.
func (p *Page) kernelLines(files []predict.File) []string {
	var lines []string
	var last string
	for _, file := range files {
		if !file.Changes() && !p.Wide {
			continue
		}
		holder := cmp.Or(file.Container, "(pod)")
		text := fmt.Sprintf("%s %s -> %s", file.Name, file.Now, strings.Join(file.Will, " or "))
		if holder == last {
			lines[len(lines)-1] += ", " + text
		} else {
			lines = append(lines, holder+": "+text)
		}
		last = holder
	}
	return lines
}

// Resized writes what came of one pod's turn, which is one of some.
func (p *Page) Resized(pod *resize.Pod, turn, turns int) {
	style := map[resize.Result]style{resize.Enforced: green, resize.Replaced: green, resize.Unverified: yellow, resize.Failed: red}[pod.Result]
	label := fmt.Sprintf("[%d/%d] ", turn, turns)
	first, rest, _ := strings.Cut(pod.Message, "\n")
	p.paragraph(label, cell{fmt.Sprintf("%s %s/%s: %s", pod.Result, pod.Namespace, pod.Name, first), style})
	p.messageLines(strings.Repeat(" ", len(label)), rest)
}

// Stopped writes what a resize that has failed leaves behind, and how to undo it. Each command ends with connectionFlags.
func (p *Page) Stopped(plan *resize.Plan, connectionFlags string) {
	var changed, replaced, untouched int
	for _, pod := range plan.Pods {
		switch {
		case pod.IsChanged:
			changed++
		case pod.Result == resize.Replaced:
			replaced++
		case pod.Result == "":
			untouched++
		}
	}
	text := fmt.Sprintf("Stopped. It changed the spec of %s, and did not get to %d.", units.Count(changed, "pod"), untouched)
	if replaced > 0 {
		text += fmt.Sprintf(" It had %s replaced.", units.Count(replaced, "pod"))
	}
	p.line()
	p.paragraph("", cell{text, bold})
	undo := resize.UndoOf(plan.Pods...)
	if len(undo.Commands) > 0 {
		p.line(cell{text: "To undo that:"})
	}
	for _, command := range undo.Commands {
		// A command that is wrapped cannot be pasted.
		p.line(cell{text: "  " + command + connectionFlags})
	}
	if undo.AddedValues {
		p.Say("No resize removes a request or limit that was added. For that, re-create the pod.")
	}
}
