package verify

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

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
	// Finding is the worst one that stands in the way for NotEnforced, and says what could not be seen for NotChecked.
	Finding *report.Finding
}

// Enforcement says whether the kernel enforces the spec, given the findings that have settled and those that have not.
func (p *PodResult) Enforcement(findings, suspects []*Candidate) Enforcement {
	var worst *report.Finding
	for _, finding := range findings {
		if p.isDeniedBy(finding) && (worst == nil || report.CompareHarm(&finding.Finding, worst) < 0) {
			worst = &finding.Finding
		}
	}
	mayBeWrong := slices.ContainsFunc(suspects, func(suspect *Candidate) bool { return suspect.Reason != actuals.StatusMismatch })
	switch {
	case worst != nil:
		return Enforcement{Status: NotEnforced, Finding: worst}
	case mayBeWrong:
		return Enforcement{Status: Pending}
	case p.NotChecked != nil:
		return Enforcement{Status: NotChecked, Finding: &p.NotChecked.Finding}
	case p.isStarting || !p.Resize.IsSettled():
		return Enforcement{Status: Pending}
	default:
		return Enforcement{Status: Enforced}
	}
}

// isDeniedBy includes a wrong value that is only info, such as a known writer's: it is meant, and still it is not the spec.
func (p *PodResult) isDeniedBy(finding *Candidate) bool {
	switch {
	case finding.Class() == actuals.OverLimit:
		return false
	case finding.Kill != nil:
		// The node's lack of memory says nothing of this pod's cgroups, and a resize has them written anew.
		return finding.Kill.ImposedBy != report.AtNode && !kubelet.LastResize(p.Observed.Object).After(finding.Kill.At)
	case finding.Class() == actuals.Resize, finding.Reason == actuals.Leaked:
		return finding.IsAlarm()
	default:
		return finding.IsWrongValue() || finding.Reason == actuals.OutsidePodCgroup
	}
}
