package verify

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// PodResult is the verdict on one pod, or on an orphan. It lacks the actual values and the totals, which depend on what settles.
type PodResult struct {
	report.Pod
	// Observed, Past and Node are what it was judged from. Observed.Object is nil for an orphan.
	Observed *observation.PodLayers
	Past     Past
	Node     *Facts
	// Seen says which layers were read for this pod.
	Seen   Seen
	Resize kubelet.Resize
	// Runs has an entry for each of Containers.
	Runs []Run

	// Candidates is ordered by container and field.
	Candidates []*Candidate
	// NotChecked says why the kernel could not be compared with the allocation, or is nil.
	NotChecked *Candidate
	// JudgeAgainIn is how long the verdict holds if nothing changes, or 0 if it holds for good.
	JudgeAgainIn time.Duration

	// Kills has the OOM kills that are new since the last verdict. KillLog is for the next one.
	Kills   []report.Change
	KillLog KillLog

	Demand Demand
	// Rounding is what rounding adds to the containers' limits.
	Rounding actuals.Amounts
	// Ceiling has the lowest limits above the pod's cgroup.
	Ceiling actuals.Values

	// unseen has the values that could not be judged although their layers were read.
	unseen     []place
	isStarting bool
}

// Run is what the layers show of a container's present or last run.
type Run struct {
	kubelet.Container
	// Runtime is nil if the runtime does not list the run. Cgroup and Group are nil unless it has processes in the
	// pod's cgroup. Group has the values that hold those.
	Runtime *cri.Container
	Cgroup  *cgroup.Container
	Group   *cgroup.Group
	// IsDown says that the container has stopped, and that kubelet will start it again.
	IsDown bool
	// StartedAtAllocation says that the run is known to have begun at the size that is allocated now.
	StartedAtAllocation bool
	// RecordMayBeOld says that the runtime may have forgotten an update.
	RecordMayBeOld bool
	// FirstLimits has the limits that the run began with, where the runtime shows that they were others.
	FirstLimits actuals.Values
	// NestedLimits has the lowest limits that the container has put on itself.
	NestedLimits actuals.Values
}

// Demand is what kubelet has promised to a pod, or to all pods of a node.
type Demand struct {
	// Guaranteed and Burstable have the requests of those classes.
	Guaranteed, Burstable actuals.Amounts
	// Swap is what the containers may use.
	Swap actuals.Bytes
}

// Add returns the sum.
func (d Demand) Add(other Demand) Demand {
	return Demand{Guaranteed: d.Guaranteed.Add(other.Guaranteed), Burstable: d.Burstable.Add(other.Burstable), Swap: d.Swap + other.Swap}
}

func (d *Demand) count(class corev1.PodQOSClass, requests actuals.Amounts) {
	if class == corev1.PodQOSGuaranteed {
		d.Guaranteed = requests
	}
	if class == corev1.PodQOSBurstable {
		d.Burstable = requests
	}
}

// place is a field of a container, or with no container of the pod. An empty field stands for all.
type place struct {
	container string
	field     report.Field
}

// CouldSee reports whether this verdict would have an earlier finding, if that still held. If not, it has not ended.
func (p *PodResult) CouldSee(earlier *Candidate) bool {
	switch class := earlier.Class(); {
	case class == actuals.Unchecked:
		return p.Seen.Kernel
	case class == actuals.Resize, class == actuals.OverLimit:
		return p.Seen.API
	case earlier.RestsOnRecord && p.Observed.Object != nil && p.Observed.Runtime != nil && !p.Seen.Runtime:
		return false
	case earlier.IsWrongValue() && p.hides(earlier):
		return false
	case earlier.Reason == actuals.KernelMismatch:
		// Where the runtime's record stands in for the API, this is still checked.
		return p.Seen.Kernel
	default:
		return p.Seen.API && p.Seen.Kernel
	}
}

func (p *PodResult) hides(finding *Candidate) bool {
	return slices.Contains(p.unseen, place{finding.Container, ""}) || slices.Contains(p.unseen, place{finding.Container, finding.Field})
}
