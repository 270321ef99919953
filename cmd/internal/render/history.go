package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

const (
	// mostHistoryLines is how many are shown for one pod, and mostRoutineLines how many if all are of plain resizes.
	mostHistoryLines = 40
	mostRoutineLines = 4
	// oneResizeTakes is the time within which the same change at several layers is shown as one line.
	oneResizeTakes = time.Minute
	historyIndent  = "            "
)

// history writes what has happened to a pod, after what happened to the last pod that had its name.
func (p *Page) history(node *report.Report, pod *report.Pod) {
	if node.HistoryError != "" {
		p.section("History", []string{"cannot be read: " + node.HistoryError})
	}
	var earlier, own *report.PodHistory
	for i := range node.History {
		switch past := &node.History[i]; {
		case past.UID == pod.UID:
			own = past
		case past.Namespace == pod.Namespace && past.Name == pod.Name && len(past.Changes) > 1:
			earlier = past
		}
	}
	if earlier != nil {
		p.timeline("Before", fmt.Sprintf("another pod of this name, with the UID %s; ", earlier.UID), earlier)
	}
	if own != nil {
		p.timeline("History", "", own)
	}
}

// explainDeleted writes the history of a pod that the node no longer has.
func (p *Page) explainDeleted(node, own *report.Report) {
	past := own.History[0]
	p.paragraph("", cell{fmt.Sprintf("Deleted: %s was on %s", subject(past.Namespace, past.Name, past.UID), own.Node), bold})
	p.line()
	p.history(node, &report.Pod{Namespace: past.Namespace, Name: past.Name, UID: past.UID})
}

// historyLine is a change, with all the layers that made the same one.
type historyLine struct {
	report.Change
	stages []string
}

func (p *Page) timeline(label, introduction string, past *report.PodHistory) {
	lines := historyLines(past.Changes)
	most := mostHistoryLines
	isEventful := func(line historyLine) bool { return line.Kind != report.ValueChanged || line.NoResize }
	if !p.Wide && !slices.ContainsFunc(lines, isEventful) {
		most = mostRoutineLines
	}
	hidden := max(len(lines)-most, 0)
	var day string
	for _, line := range lines[hidden:] {
		at := line.At.UTC()
		if at.Format(time.DateOnly) != day {
			day = at.Format(time.DateOnly)
			p.section(label, []string{introduction + day + ", UTC"})
			label = ""
			introduction = ""
		}
		p.paragraph(historyIndent+at.Format(time.TimeOnly)+" ", cell{text: line.text()})
	}
	if hidden > 0 {
		p.section("", []string{"Earlier changes are left out here; -o json has them."})
	}
	if past.Dropped > 0 {
		p.section("", []string{fmt.Sprintf("The agent had no room to keep %s.", units.Count(past.Dropped, "earlier change"))})
	}
}

func historyLines(changes []report.Change) []historyLine {
	var lines []historyLine
	for _, change := range changes {
		if line := lineFor(lines, change); line != nil {
			line.stages = append(line.stages, string(change.Stage))
			line.Writer = cmp.Or(line.Writer, change.Writer)
		} else {
			lines = append(lines, historyLine{Change: change, stages: []string{string(change.Stage)}})
		}
	}
	return lines
}

// lineFor returns the line that has the same change at other layers, or nil.
func lineFor(lines []historyLine, change report.Change) *historyLine {
	if change.Kind != report.ValueChanged || change.NoResize {
		return nil
	}
	for i := len(lines) - 1; i >= 0 && change.At.Sub(lines[i].At) < oneResizeTakes; i-- {
		line := &lines[i]
		if line.Container != change.Container || line.Field != change.Field {
			continue
		}
		isSame := line.Kind == change.Kind && line.From == change.From && line.To == change.To
		if isSame && !line.NoResize && !slices.Contains(line.stages, string(change.Stage)) {
			return line
		}
		return nil
	}
	return nil
}

func (l historyLine) text() string {
	if l.Kind == report.PodDeleted {
		return happening(l.Change)
	}
	place := cmp.Or(l.Container, "(pod)") + ": "
	switch {
	case l.Kind == report.FindingStarted && l.To != (report.Value{}) && l.Reason != actuals.KilledBelowLimit:
		return place + fmt.Sprintf("%s: %s is %s, not %s", happening(l.Change), l.Field, units.Setting(l.To), units.Setting(l.From))
	case l.Kind != report.ValueChanged:
		return place + happening(l.Change)
	case l.NoResize:
		return place + fmt.Sprintf("%s %s%s", fileOf(l.Field), fromTo(l.Change), circumstances(l.Change))
	default:
		return place + fmt.Sprintf("%s %s (%s)%s", l.Field, fromTo(l.Change), strings.Join(l.stages, ", "), circumstances(l.Change))
	}
}

// fileOf names a field of the kernel by its file, where that holds the very value.
func fileOf(field report.Field) string {
	switch field {
	case report.MemoryLimit:
		return "memory.max"
	case report.CPULimit:
		return "cpu.max"
	default:
		return "kernel " + string(field)
	}
}

func fromTo(change report.Change) string {
	return units.Setting(change.From) + " -> " + units.Setting(change.To)
}

// circumstances words how a value came to change.
func circumstances(change report.Change) string {
	var text string
	if change.NoResize {
		text = ", with no resize"
	}
	if change.Writer != (report.Writer{}) {
		text += ", written by " + change.Writer.String()
	}
	return text
}

// oomKill words a kill, with what is known of its limit and what is not.
func oomKill(kill report.Change) string {
	text := "OOM-killed"
	if kill.Processes > 0 {
		text = "the kernel OOM-killed " + kill.Victim()
	}
	text += limitOfKill(kill)
	switch {
	case kill.InSharedMemory:
		text += fmt.Sprintf("; files in tmpfs held %s", kill.Held.Approx())
	case kill.HeldBy != "":
		text += fmt.Sprintf("; container %s held %s", kill.HeldBy, kill.Held.Approx())
	}
	if kill.Writer != (report.Writer{}) {
		text += "; the limit was written by " + kill.Writer.String()
	}
	return text
}

func limitOfKill(kill report.Change) string {
	limit := units.Setting(kill.To)
	hasLimit := kill.To != (report.Value{})
	var text string
	switch {
	case kill.ImposedBy == report.AtNode:
		return " below its own limit and its pod's: the node, or a cgroup above the pods, was out of memory"
	case kill.LimitWasLower:
		text = " below its limit; the cgroup was gone before the lower one could be read"
	case kill.Unwatched:
		return " while no agent ran, so the limit in force is not known"
	case hasLimit && kill.ImposedBy != "":
		text = fmt.Sprintf(" by the %s's cgroup, whose limit was last read as %s", kill.ImposedBy, limit)
	case hasLimit:
		text = fmt.Sprintf("; its limit was last read as %s, and which cgroup ran out is not known", limit)
	case kill.ImposedBy != "":
		text = fmt.Sprintf(" by the %s's cgroup, which was gone before its limit could be read", kill.ImposedBy)
	default:
		text = "; its cgroup was gone before its limit could be read"
	}
	if kill.From != (report.Value{}) && (kill.From != kill.To || kill.LimitWasLower) {
		text += fmt.Sprintf(" (allocated: %s)", units.Setting(kill.From))
	}
	return text
}
