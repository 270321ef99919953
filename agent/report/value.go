package report

import "github.com/kube-actuary/actuary/agent/actuals"

// Value is what a setting holds, with its unit. At most one of its fields is set, and the zero Value is absent.
type Value struct {
	CPU    actuals.Value[actuals.Millicores] `json:"cpu,omitzero"`
	Memory actuals.Value[actuals.Bytes]      `json:"memory,omitzero"`
	// CPUs is a list of CPUs as the kernel prints it, such as "0-3,8".
	CPUs string `json:"cpus,omitempty"`
}

// String returns a Kubernetes quantity, "unlimited", a list of CPUs, or "" for an absent value.
func (v Value) String() string { return v.CPU.String() + v.Memory.String() + v.CPUs }

// Comparison is what a setting should hold, and what it holds.
type Comparison struct {
	Expected Value `json:"expected,omitzero"`
	Actual   Value `json:"actual,omitzero"`
}

// Stage is one of the layers that a size passes through. Each is a field of Layers.
type Stage string

// The stages, in the order in which a resize reaches them.
const (
	InSpec       Stage = "spec"
	InAllocation Stage = "allocated"
	InRuntime    Stage = "runtime"
	InKernel     Stage = "kernel"
	InStatus     Stage = "status"
)

// At returns the requests and limits of one layer.
func (l Layers) At(stage Stage) actuals.Resources {
	switch stage {
	case InSpec:
		return l.Spec
	case InAllocation:
		return l.Allocated
	case InRuntime:
		return l.Runtime
	case InKernel:
		return l.Kernel
	default:
		return l.Status
	}
}

// At returns the setting's value at one layer. It is absent at those that have no such setting.
func (s Setting) At(stage Stage) Value {
	switch stage {
	case InAllocation:
		return s.Expected
	case InRuntime:
		return s.Runtime
	case InKernel:
		return s.Kernel
	default:
		return Value{}
	}
}
