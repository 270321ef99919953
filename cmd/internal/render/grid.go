package render

import (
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

func (c column) String() string {
	return [columnCount]string{"spec", "allocated", "status", "runtime", "kernel", "effective"}[c]
}

// gridRow is one field through all layers.
type gridRow struct {
	field  report.Field
	values [columnCount]string
}

func gridOf(layers report.Layers) []gridRow {
	rows := []gridRow{{field: report.CPURequest}, {field: report.CPULimit}, {field: report.MemoryRequest}, {field: report.MemoryLimit}}
	for i, layer := range [columnCount]actuals.Resources{layers.Spec, layers.Allocated, layers.Status, layers.Runtime, layers.Kernel, layers.Actual} {
		rows[0].values[i] = units.Value(layer.Requests.CPU, units.CPU)
		rows[1].values[i] = units.Value(layer.Limits.CPU, units.CPU)
		rows[2].values[i] = units.Value(layer.Requests.Memory, units.Memory)
		rows[3].values[i] = units.Value(layer.Limits.Memory, units.Memory)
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
	return r.values[c] != "-" && r.values[allocatedColumn] != "-" && r.values[c] != r.values[allocatedColumn]
}

// disagreement returns the first layer that disagrees. It goes by the findings, as rounding is no disagreement.
func (r gridRow) disagreement(container string, findings []report.Finding) column {
	here := func(reasons ...actuals.Reason) bool {
		return slices.ContainsFunc(findings, func(f report.Finding) bool {
			return f.Container == container && f.Field == r.field && slices.Contains(reasons, f.Reason)
		})
	}
	anywhere := func(field report.Field, reasons ...actuals.Reason) bool {
		return slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Field == field && slices.Contains(reasons, f.Reason) })
	}
	moving := anywhere("", actuals.ResizeInProgress, actuals.ResizeFailed, actuals.ResizeStuck)
	switch {
	case r.differs(specColumn) && (moving || anywhere("", actuals.ResizeDeferred, actuals.ResizeInfeasible)):
		return allocatedColumn
	case here(actuals.RuntimeMismatch), here(actuals.StatusMismatch) && r.differs(runtimeColumn):
		return runtimeColumn
	case here(actuals.StatusMismatch), moving && r.differs(statusColumn):
		return statusColumn
	case here(actuals.KernelMismatch, actuals.PodCgroupMismatch), moving && r.differs(kernelColumn) && !here(actuals.Rounded, actuals.QuotaDisabled):
		return kernelColumn
	case anywhere(r.field, actuals.PodCgroupMismatch, actuals.NodeCgroupMismatch) && r.differs(effectiveColumn) && r.values[effectiveColumn] != r.values[kernelColumn]:
		return effectiveColumn
	default:
		return noColumn
	}
}

// grid writes the layers of a pod or container side by side, and reports whether it marked a disagreement.
func (p *Page) grid(title, container string, layers report.Layers, findings []report.Finding) (marked bool) {
	columns := []int{18, 13, 13, 13, 13, 13}
	p.paragraph("", cell{title, bold})
	p.row(columns, cells("", "SPEC", "ALLOCATED", "STATUS", "RUNTIME", "KERNEL", "EFFECTIVE"))
	for _, r := range gridOf(layers) {
		row := append(cells("  "+string(r.field)), cells(r.values[:]...)...)
		if at := r.disagreement(container, findings); at != noColumn {
			row[1+at], marked = cell{"[" + r.values[at] + "]", red}, true
		}
		p.row(columns, row)
	}
	return marked
}
