package render

import (
	"cmp"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// column is a layer's place in a grid.
type column int

const (
	specColumn column = iota
	allocatedColumn
	statusColumn
	runtimeColumn
	kernelColumn
	effectiveColumn
	columnCount
	noColumn column = -1
)

// stages has the layer of each column but the last.
func stages() []report.Stage {
	return []report.Stage{report.InSpec, report.InAllocation, report.InStatus, report.InRuntime, report.InKernel}
}

func columnOf(stage report.Stage) column { return column(slices.Index(stages(), stage)) }

// gridRow is one field through all layers.
type gridRow struct {
	field  report.Field
	values [columnCount]report.Value
}

func gridOf(layers report.Layers, settings []report.Setting) []gridRow {
	rows := []gridRow{{field: report.CPURequest}, {field: report.CPULimit}, {field: report.MemoryRequest}, {field: report.MemoryLimit}}
	fill := func(at column, resources actuals.Resources) {
		rows[0].values[at].CPU = resources.Requests.CPU
		rows[1].values[at].CPU = resources.Limits.CPU
		rows[2].values[at].Memory = resources.Requests.Memory
		rows[3].values[at].Memory = resources.Limits.Memory
	}
	for _, stage := range stages() {
		fill(columnOf(stage), layers.At(stage))
	}
	fill(effectiveColumn, layers.Actual)

	for _, setting := range settings {
		row := gridRow{field: setting.Field}
		for _, stage := range stages() {
			row.values[columnOf(stage)] = setting.At(stage)
		}
		row.values[effectiveColumn] = setting.Effective
		rows = append(rows, row)
	}
	return rows
}

// podLayers leaves out the pod's status, a read-back so lossy that it would only mislead.
func podLayers(pod *report.Pod) report.Layers {
	layers := pod.Layers
	layers.Status = actuals.Resources{}
	return layers
}

// differs reports whether a layer has a value, and another than was allocated.
func (r gridRow) differs(c column) bool {
	absent := report.Value{}
	allocated := r.values[allocatedColumn]
	return r.values[c] != absent && allocated != absent && r.values[c] != allocated
}

// disagreement returns the first layer that disagrees. It goes by the findings, as rounding is no disagreement.
func (r gridRow) disagreement(container string, findings []report.Finding) column {
	var own *report.Finding
	var isResizing, isMoving, isWrongAbove bool
	for i := range findings {
		switch finding := &findings[i]; {
		case finding.Resize != nil:
			isResizing = true
			isMoving = isMoving || finding.Disagrees == report.InStatus
		case finding.Field != r.field:
			// It is about another row.
		case finding.UID != "" && finding.Container == container:
			own = cmp.Or(own, finding)
		case finding.Container == "" && finding.Disagrees != "":
			isWrongAbove = true
		}
	}
	switch {
	case isResizing && r.differs(specColumn):
		return allocatedColumn
	case own != nil && own.Disagrees != "":
		return columnOf(own.Disagrees)
	case isMoving && r.differs(statusColumn):
		return statusColumn
	case isMoving && r.differs(kernelColumn) && own == nil:
		return kernelColumn
	case isWrongAbove && r.differs(effectiveColumn) && r.values[effectiveColumn] != r.values[kernelColumn]:
		return effectiveColumn
	default:
		return noColumn
	}
}

// grid writes the layers of a pod or container side by side, and reports whether it marked a disagreement.
func (p *Page) grid(title, container string, rows []gridRow, findings []report.Finding) (marked bool) {
	columns := p.columnsFor([]int{18, 13, 13, 13, 13, 13}, []int{17, 10, 10, 10, 12, 12})
	p.paragraph("", cell{title, bold})
	p.row(columns, cells("", "SPEC", "ALLOCATED", "STATUS", "RUNTIME", "KERNEL", "EFFECTIVE"))
	for _, r := range rows {
		row := cells("  " + string(r.field))
		disagreeing := r.disagreement(container, findings)
		for at, value := range r.values {
			if column(at) == disagreeing {
				marked = true
				row = append(row, cell{"[" + units.Setting(value) + "]", red})
			} else {
				row = append(row, cell{text: units.Setting(value)})
			}
		}
		p.row(columns, row)
	}
	return marked
}
