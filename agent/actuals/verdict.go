package actuals

// State is the verdict on a node.
type State string

// The states, worst first.
const (
	// Drift means that the kernel does not enforce what Kubernetes says, or that a resize has failed.
	Drift State = "Drift"
	// Unknown means that the node could not be checked.
	Unknown State = "Unknown"
	// Resizing means that a resize is in progress, deferred or infeasible.
	Resizing State = "Resizing"
	// OK means that all differences are explained.
	OK State = "OK"
)

// Severity says how much a finding matters.
type Severity string

// The severities, worst first. None is that of a node with no findings.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
	Info     Severity = "info"
	None     Severity = "none"
)

// Exceeds reports whether s is worse than other.
func (s Severity) Exceeds(other Severity) bool { return s.rank() > other.rank() }

func (s Severity) rank() int {
	switch s {
	case Critical:
		return 3
	case Warning:
		return 2
	case Info:
		return 1
	default:
		return 0
	}
}

// Reason is the kind of a finding. Later releases may add reasons.
type Reason string

// The reasons. docs/reasons.md describes each.
const (
	KernelMismatch     Reason = "KernelMismatch"
	RuntimeMismatch    Reason = "RuntimeMismatch"
	PodCgroupMismatch  Reason = "PodCgroupMismatch"
	NodeCgroupMismatch Reason = "NodeCgroupMismatch"
	OutsidePodCgroup   Reason = "OutsidePodCgroup"
	KilledBelowLimit   Reason = "KilledBelowLimit"
	StatusMismatch     Reason = "StatusMismatch"
	ResizeFailed       Reason = "ResizeFailed"
	ResizeStuck        Reason = "ResizeStuck"
	ResizeDeferred     Reason = "ResizeDeferred"
	ResizeInfeasible   Reason = "ResizeInfeasible"
	ResizeInProgress   Reason = "ResizeInProgress"
	Orphan             Reason = "Orphan"
	Lingering          Reason = "Lingering"
	Leaked             Reason = "Leaked"
	OutOfMemory        Reason = "OutOfMemory"
	Shrunk             Reason = "Shrunk"
	VolumeNotResized   Reason = "VolumeNotResized"
	Rounded            Reason = "Rounded"
	QuotaDisabled      Reason = "QuotaDisabled"
	Unverifiable       Reason = "Unverifiable"
)

// Layer is a source of facts about a node.
type Layer string

// The layers that can be unreadable.
const (
	// LayerAPI is the node's Pod objects: spec, allocation and status.
	LayerAPI Layer = "api"
	// LayerNode is the Node object.
	LayerNode Layer = "node"
	// LayerRuntime is the container runtime.
	LayerRuntime Layer = "runtime"
	// LayerKernel is the cgroups.
	LayerKernel Layer = "kernel"
)
