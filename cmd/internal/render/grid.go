package render

import (
	"cmp"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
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

// gridRows returns the layers of a pod or container side by side under a heading, and whether it marked a disagreement.
func gridRows(title, container string, grid []gridRow, findings []report.Finding) (rows [][]cell, isMarked bool) {
	rows = [][]cell{{{title, bold}}}
	for _, r := range grid {
		row := cells("  " + string(r.field))
		disagreeing := r.disagreement(container, findings)
		for at, value := range r.values {
			if column(at) == disagreeing {
				isMarked = true
				row = append(row, cell{"[" + units.Setting(value) + "]", red})
			} else {
				row = append(row, cell{text: units.Setting(value)})
			}
		}
		rows = append(rows, row)
	}
	return rows, isMarked
}

func gridHeader() []cell {
	return cells("", "SPEC", "ALLOCATED", "STATUS", "RUNTIME", "KERNEL", "EFFECTIVE")
}

// grid writes a pod's containers. The pod's own cgroup only repeats their sum, so it is shown where it says more.
func (p *Page) grid(pod *report.Pod, findings []report.Finding) {
	rows := [][]cell{gridHeader()}
	shown := func(layers report.Layers) report.Layers {
		layers.Actual = pod.Effective(layers, findings)
		return layers
	}
	own, isMarked := gridRows("Pod", "", gridOf(shown(podLayers(pod)), pod.Settings), findings)
	isAboutThePod := func(finding report.Finding) bool {
		return finding.UID != "" && finding.Container == "" && finding.Field != "" && !finding.IsExpected()
	}
	showsPod := p.Wide || len(pod.Containers) == 0 || slices.ContainsFunc(findings, isAboutThePod)
	var containers [][]cell
	var isContainerMarked bool
	for i := range pod.Containers {
		container := &pod.Containers[i]
		its, isItsMarked := gridRows(containerTitle(container), container.Name, gridOf(shown(container.Layers), container.Settings), findings)
		containers = append(containers, its...)
		isContainerMarked = isContainerMarked || isItsMarked
	}
	if showsPod || (isMarked && !isContainerMarked) {
		rows = append(rows, own...)
	}
	p.table(p.textWidth(), append(rows, containers...))
	if isMarked || isContainerMarked {
		p.line(cell{text: "[ ] marks the first layer that disagrees."})
	}
}

// gridFromAPI writes the layers that the Pod object has.
func (p *Page) gridFromAPI(containers []verdict.Container) {
	const shown = 1 + statusColumn + 1
	rows := [][]cell{gridHeader()[:shown]}
	for _, container := range containers {
		layers := report.Layers{Spec: container.Spec, Allocated: container.Allocated, Status: container.Status}
		its, _ := gridRows("Container "+container.Name, container.Name, gridOf(layers, nil), nil)
		for _, row := range its {
			rows = append(rows, row[:min(len(row), int(shown))])
		}
	}
	p.table(p.textWidth(), rows)
}
