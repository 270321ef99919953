package verify

import (
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify/reason"
	"github.com/kube-actuary/actuary/cri"
)

// Pod is the verdict on one pod, or on an orphan. It is never changed once it is in a Report.
type Pod struct {
	report.Pod
	// Observed is what it was judged from. Observed.Object is nil for an orphan.
	Observed *observation.Pod
	JudgedAt time.Time
	// JudgeAgainIn is how long the verdict holds if nothing changes, or 0 if it holds for good.
	JudgeAgainIn time.Duration
	// Seen says which layers were read for this pod.
	Seen Seen
	// Findings is ordered by container and field. Suspects has those that may be only a race between layers.
	Findings, Suspects []*Finding

	// unseen has the values that could not be judged although their layers were read.
	unseen []place
	// notChecked says why the kernel could not be compared with the allocation.
	notChecked string
	// isSettled says that kubelet has no resize to finish, and has started the pod's containers.
	isSettled bool
	// runtime is the node's.
	runtime cri.Version
	// sums is the pod's part of the node's.
	sums Sums
}

// place is a field of a container, or with no container of the pod. An empty field stands for all.
type place struct {
	container string
	field     report.Field
}

// Ref names the pod.
func (p *Pod) Ref() observation.PodRef {
	return observation.PodRef{Namespace: p.Namespace, Name: p.Name, UID: p.UID}
}

// Container returns the container of a name, or nil.
func (p *Pod) Container(name string) *report.Container {
	for i := range p.Containers {
		if p.Containers[i].Name == name {
			return &p.Containers[i]
		}
	}
	return nil
}

// CouldSee reports whether this verdict would have an earlier finding, if that still held. If not, it has not ended.
func (p *Pod) CouldSee(earlier *Finding) bool {
	switch class := earlier.Class(); {
	case class == reason.Unchecked:
		return p.Seen.Kernel
	case class == reason.Resize:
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

func (p *Pod) hides(finding *Finding) bool {
	return slices.Contains(p.unseen, place{finding.Container, ""}) || slices.Contains(p.unseen, place{finding.Container, finding.Field})
}

// EnforcementStatus says whether the kernel enforces the spec of the generation that was judged.
type EnforcementStatus int

// The values of EnforcementStatus.
const (
	// Pending means that it is too early to say: kubelet is at work, or a difference has yet to settle.
	Pending EnforcementStatus = iota
	Enforced
	NotEnforced
	NotChecked
)

// Enforcement is a status with its reason.
type Enforcement struct {
	Status EnforcementStatus
	// Finding is the worst one that stands in the way, for NotEnforced.
	Finding *Finding
	// Why says what could not be seen, for NotChecked.
	Why string
}

// Enforcement says whether the kernel enforces the spec of Observed.Object.
func (p *Pod) Enforcement() Enforcement {
	var worst *Finding
	for _, finding := range p.Findings {
		if deniesEnforcement(finding) && (worst == nil || finding.Severity.Exceeds(worst.Severity)) {
			worst = finding
		}
	}
	mayBeWrong := slices.ContainsFunc(p.Suspects, func(suspect *Finding) bool { return suspect.Reason != actuals.StatusMismatch })
	switch {
	case worst != nil:
		return Enforcement{Status: NotEnforced, Finding: worst}
	case mayBeWrong:
		return Enforcement{Status: Pending}
	case p.notChecked != "":
		return Enforcement{Status: NotChecked, Why: p.notChecked}
	case !p.isSettled:
		return Enforcement{Status: Pending}
	default:
		return Enforcement{Status: Enforced}
	}
}

// deniesEnforcement includes a known writer's change: it is meant, and still it is not the spec.
func deniesEnforcement(finding *Finding) bool {
	hasFailedResize := finding.Class() == reason.Resize && finding.IsAlarm()
	return finding.IsWrongValue() || hasFailedResize || finding.Reason == actuals.OutsidePodCgroup
}
