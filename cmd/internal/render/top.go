package render

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/top"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

const (
	barLength          = 10
	leastColumnsForBar = 130
	// A share of a limit from these on is shown in yellow and in red.
	strained = 0.75
	nearly   = 0.9
)

// Top writes a row for each container.
func (p *Page) Top(table top.Top) {
	header := []string{"POD", "CONTAINER", "CPU", "IN USE", "THROTTLED", "WAITING", "MEMORY", "IN USE", "OOM", "NOTE"}
	if p.Wide {
		header = slices.Insert(header, len(header)-1, "RESTARTS", "NODE")
	}
	var rows [][]cell
	for _, usage := range table.Containers {
		row := []cell{
			{text: usage.Namespace + "/" + usage.Pod}, {text: usage.Container},
			{text: cpuOf(usage.Enforced)}, cpuInUse(usage), throttling(usage), waiting(usage), {text: memoryOf(usage.Enforced)}, p.memoryInUse(usage), kills(usage),
		}
		if p.Wide {
			row = append(row, cells(fmt.Sprint(usage.Restarts), usage.Node)...)
		}
		rows = append(rows, append(row, cell{topNote(usage), stateStyle(usage.State)}))
	}
	if len(rows) > 0 {
		p.list(header, rows)
	}
}

// Clear empties a terminal for the next picture of something that is followed. In a file an empty line does.
func (p *Page) Clear() {
	if !p.terminal.Interactive {
		p.line()
	} else if p.err == nil {
		_, p.err = fmt.Fprint(p.out, "\x1b[H\x1b[2J")
	}
}

func shareStyle(share float64) style {
	switch {
	case share >= nearly:
		return red
	case share >= strained:
		return yellow
	default:
		return plain
	}
}

func cpuInUse(usage top.Usage) cell {
	used, isKnown := usage.CPUInUse()
	if !isKnown {
		return cell{text: "-"}
	}
	return cell{text: units.CPU(used)}
}

func throttling(usage top.Usage) cell {
	if usage.CPU == nil {
		return cell{text: "-"}
	}
	return cell{units.Percent(usage.CPU.Throttled), map[bool]style{true: yellow}[usage.CPU.Verdict.IsThrottled()]}
}

func waiting(usage top.Usage) cell {
	if usage.CPU == nil || usage.CPU.Waiting == nil {
		return cell{text: "-"}
	}
	return cell{units.Percent(*usage.CPU.Waiting), map[bool]style{true: yellow}[usage.CPU.Verdict.IsStarved()]}
}

// memoryInUse returns what is used of the limit, as in "[###.......] 38Mi". A narrow terminal gets no bar.
func (p *Page) memoryInUse(usage top.Usage) cell {
	used, isKnown := usage.Memory()
	if !isKnown {
		return cell{text: "-"}
	}
	share, hasLimit := usage.MemoryShare()
	if columns := p.terminal.Columns; !hasLimit || (columns > 0 && columns < leastColumnsForBar) {
		return cell{units.Usage(used), shareStyle(share)}
	}
	filled := min(int(math.Round(share*barLength)), barLength)
	return cell{fmt.Sprintf("[%s%s] %s", strings.Repeat("#", filled), strings.Repeat(".", barLength-filled), units.Usage(used)), shareStyle(share)}
}

func kills(usage top.Usage) cell {
	switch {
	case usage.OOMKills > 0:
		return cell{fmt.Sprint(usage.OOMKills), red}
	case usage.FromKernel && usage.Source != verdict.FromKubelet:
		return cell{text: "0"}
	default:
		return cell{text: "-"}
	}
}

func topNote(usage top.Usage) string {
	var notes []string
	if usage.State != actuals.OK {
		notes = append(notes, string(usage.Reason))
	}
	if usage.CPU != nil && (usage.CPU.Verdict.IsThrottled() || usage.CPU.Verdict.IsStarved()) {
		notes = append(notes, string(usage.CPU.Verdict))
	}
	if usage.Template != nil {
		var differing []string
		for _, value := range differences(usage.Spec, *usage.Template) {
			// Admission may have added what the template leaves open.
			if value.to != "-" {
				differing = append(differing, value.field+" "+value.to)
			}
		}
		if len(differing) > 0 {
			notes = append(notes, "the template has "+strings.Join(differing, ", "))
		}
	}
	return strings.Join(notes, "; ")
}

// differing is a request or limit that two sizes do not share.
type differing struct{ field, from, to string }

func differences(from, to actuals.Resources) []differing {
	all := []differing{
		{"cpu.request", orNone(from.Requests.CPU, units.CPU), orNone(to.Requests.CPU, units.CPU)},
		{"cpu.limit", orNone(from.Limits.CPU, units.CPU), orNone(to.Limits.CPU, units.CPU)},
		{"memory.request", orNone(from.Requests.Memory, actuals.Bytes.String), orNone(to.Requests.Memory, actuals.Bytes.String)},
		{"memory.limit", orNone(from.Limits.Memory, actuals.Bytes.String), orNone(to.Limits.Memory, actuals.Bytes.String)},
	}
	return slices.DeleteFunc(all, func(value differing) bool { return value.from == value.to })
}
