package actuals

import (
	"cmp"
	"maps"
	"slices"
)

// Class is a group of reasons that are treated alike.
type Class int

// The classes.
const (
	// Mismatch is a value that differs from the allocation, or a container that the allocation does not hold.
	Mismatch Class = iota + 1
	// Resize is a resize that kubelet has not finished.
	Resize
	// Leftover is something that runs although it should have gone.
	Leftover
	// Unchecked is something that could not be compared.
	Unchecked
	// Notice is worth knowing, and is no fault.
	Notice
	// Expected is a difference that kubelet or the kernel makes on purpose.
	Expected
	// OverLimit is what the kernel has done to enforce a limit that is right.
	OverLimit
)

type reasonRow struct {
	class Class
	// state is what a finding above info makes of its node. Resizing holds for an info finding too.
	state State
	// sameFaultAs names the reason of which this one is a later stage or another view.
	sameFaultAs Reason
}

// reasons is the one table of reasons. docs/reasons.md describes each row.
var reasons = map[Reason]reasonRow{
	KernelMismatch:     {class: Mismatch, state: Drift},
	RuntimeMismatch:    {class: Mismatch, state: Drift, sameFaultAs: KernelMismatch},
	PodCgroupMismatch:  {class: Mismatch, state: Drift},
	NodeCgroupMismatch: {class: Mismatch, state: Drift},
	OutsidePodCgroup:   {class: Mismatch, state: Drift},
	KilledBelowLimit:   {class: Mismatch, state: Drift},
	StatusMismatch:     {class: Mismatch, state: Drift},
	ResizeFailed:       {class: Resize, state: Drift},
	ResizeStuck:        {class: Resize, state: Drift, sameFaultAs: ResizeInProgress},
	ResizeDeferred:     {class: Resize, state: Resizing},
	ResizeInfeasible:   {class: Resize, state: Resizing},
	ResizeInProgress:   {class: Resize, state: Resizing},
	Orphan:             {class: Leftover, state: Drift},
	Lingering:          {class: Leftover, state: Drift},
	Leaked:             {class: Leftover, state: Drift},
	Unverifiable:       {class: Unchecked, state: Unknown},
	OutOfMemory:        {class: OverLimit, state: OK},
	Shrunk:             {class: Notice, state: OK},
	VolumeNotResized:   {class: Notice, state: OK},
	Rounded:            {class: Expected, state: OK},
	QuotaDisabled:      {class: Expected, state: OK},
}

// Reasons returns all that this release knows, in alphabetical order.
func Reasons() []Reason { return slices.Sorted(maps.Keys(reasons)) }

// Class is 0 for a reason of a later release.
func (r Reason) Class() Class { return reasons[r].class }

// Fault returns the reason that stands for all stages and views of one fault. A finding that goes from one of them to
// another stays one finding.
func (r Reason) Fault() Reason { return cmp.Or(reasons[r].sameFaultAs, r) }

// Tally works out the state and the severity of a node from its findings. The zero Tally has none.
type Tally struct {
	state    State
	severity Severity
}

// Add counts a finding. A reason of a later release is taken for a fault.
func (t *Tally) Add(reason Reason, severity Severity) {
	one := Tally{severity: severity}
	if state := cmp.Or(reasons[reason].state, Drift); severity.Exceeds(Info) || state == Resizing {
		one.state = state
	}
	t.Merge(one)
}

// Merge counts the findings that another Tally has counted.
func (t *Tally) Merge(other Tally) {
	if other.severity.Exceeds(t.severity) {
		t.severity = other.severity
	}
	if stateRank(other.state) > stateRank(t.state) {
		t.state = other.state
	}
}

// Result returns the worst state and the worst severity.
func (t Tally) Result() (State, Severity) { return cmp.Or(t.state, OK), cmp.Or(t.severity, None) }

func stateRank(state State) int { return slices.Index([]State{OK, Resizing, Unknown, Drift}, state) }
