package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/resize"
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
func (p *Page) Plan(plan *resize.Plan, force bool) {
	var groups []*alike
	byText := map[string]*alike{}
	for _, step := range slices.Concat(plan.Refused(force), plan.Pods) {
		group := &alike{outcome: outcomeOf(step, force), sections: p.predictionSections(step)}
		text := fmt.Sprint(group)
		if byText[text] == nil {
			byText[text] = group
			groups = append(groups, group)
		}
		if name := step.Namespace + "/" + step.Name; !slices.Contains(byText[text].names, name) {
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

func outcomeOf(step *resize.Step, force bool) cell {
	text := map[predict.Outcome]string{
		predict.Unchanged:      "Has that size already",
		predict.Applied:        "Will be resized in place",
		predict.Restarted:      "Will be resized by a restart",
		predict.Evicts:         "Will evict other pods",
		predict.Refused:        "Will be refused by the API server",
		predict.Infeasible:     "Will be infeasible",
		predict.Deferred:       "Will be deferred",
		predict.BlockedByUsage: "Will be blocked by usage",
	}
	switch {
	case step.WillEvict():
		return cell{"Will be evicted, as it cannot be resized in place", yellow}
	case step.Fails() || step.Outcome == predict.Evicts:
		return cell{text[step.Outcome], red}
	case len(step.Faults) > 0:
		return cell{"Will run into a known bug", red}
	case step.MayEvict():
		return cell{"May evict other pods", red}
	case step.IsRefused(force) && step.Outcome == predict.Unchanged:
		return cell{"Has that size only in its spec", red}
	case step.IsRefused(force):
		return cell{"Not safe to resize", red}
	case step.Outcome != predict.CannotTell:
		return cell{text[step.Outcome], bold}
	case len(step.Restarts) > 0:
		return cell{text[predict.Restarted] + ", if kubelet admits it", bold}
	default:
		return cell{text[predict.Applied] + ", if kubelet admits it", bold}
	}
}

func (p *Page) predictionSections(step *resize.Step) []section {
	var changes []string
	for _, change := range step.Changes {
		var values []string
		for _, value := range differences(change.From, change.To) {
			values = append(values, fmt.Sprintf("%s %s -> %s", value.field, value.from, value.to))
		}
		changes = append(changes, cmp.Or(change.Container, "pod")+": "+strings.Join(values, ", "))
	}
	var fallback []string
	if step.CanEvict && !step.WillEvict() {
		fallback = []string{"it is evicted if kubelet refuses the resize, and a new pod would get around that"}
	}
	return []section{
		{"Spec", changes},
		{"Why", linesOf(step.Objections)},
		{"No evict", linesOf(step.NotEvicted)},
		{"Or else", fallback},
		{"Restarts", step.Restarts},
		{"Kernel", p.kernelLines(step.Kernel)},
		{"CPU share", shareChanges(step.Shares)},
		{"Unknown", messagesOf(step.Unknowns...)},
		{"Beware", messagesOf(step.Leftovers...)},
	}
}

func linesOf(objections []resize.Objection) []string {
	var lines []string
	for _, objection := range objections {
		lines = append(lines, strings.Split(objection.String(), "\n")...)
	}
	return lines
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
