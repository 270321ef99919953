package verify

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	// StuckAfter is how long a resize may be in progress.
	StuckAfter = 5 * time.Minute
	// oneRetry outlasts kubelet's wait of 10 to 15 s after an error, and the time that a busy one takes to report on the next try.
	oneRetry = 30 * time.Second
	// severalRetries is for an error that comes with a restart of a container.
	severalRetries = 2 * time.Minute
)

// checkResize reports what kubelet says about a resize that it has not finished.
func (p *Check) checkResize() {
	if pending := p.resize.Pending; pending != nil && pending.Reason == corev1.PodReasonInfeasible {
		p.add(ofResize(actuals.ResizeInfeasible, Infeasible, pending))
	} else if pending != nil {
		p.checkDeferral(pending)
	}
	switch step := p.resize.InProgress; {
	case step != nil && step.Reason == corev1.PodReasonError:
		p.checkFailure(step)
	case step != nil:
		p.checkProgress(Applying, step.Since)
	case !p.resize.Unobserved || p.resize.Pending != nil:
		// No resize is under way.
	case kubelet.SpecAhead(p.pod):
		p.checkProgress(SpecUnseen, kubelet.LastResize(p.pod))
	default:
		// The spec changed in something other than a size, so there is no resize to be stuck.
		p.add(ofResize(actuals.ResizeInProgress, SpecUnseen, &kubelet.Step{}))
	}
}

func ofResize(reason actuals.Reason, detail Detail, step *kubelet.Step) *Candidate {
	finding := candidate(reason, actuals.Warning, detail)
	finding.Since = step.Since
	finding.Quote = step.Message
	finding.Disagrees = report.InStatus
	if reason == actuals.ResizeInProgress {
		finding.Severity = actuals.Info
	}
	if reason == actuals.ResizeDeferred || reason == actuals.ResizeInfeasible {
		finding.Disagrees = report.InAllocation
	}
	return finding
}

// checkFailure believes an error only once it has outlived a retry. A container that exits in mid-resize gives one on a
// healthy node.
func (p *Check) checkFailure(step *kubelet.Step) {
	wait := oneRetry
	switch obstacle := step.Obstacle(); {
	case obstacle == kubelet.UsageAboveLimit, obstacle == kubelet.RuntimeCannotResize:
		// No race gives these, so the time that any finding takes to settle will do.
		wait = 0
	case obstacle == kubelet.UsageNotMeasured, p.isAnyDown():
		wait = severalRetries
	}
	// When one resize follows another, kubelet's condition keeps the date of the first.
	age := min(p.age(step.Since), p.age(kubelet.LastResize(p.pod)))
	retrying := ofResize(actuals.ResizeInProgress, Retrying, step)
	if wait > 0 && !p.hasOutlasted(age, wait-time.Millisecond) {
		p.add(retrying)
		return
	}
	failed := ofResize(actuals.ResizeFailed, Failing, step)
	failed.Meanwhile = retrying
	p.raise(failed)
}

// checkProgress reports a resize as in progress, or as stuck. since is zero where the Pod does not say.
func (p *Check) checkProgress(detail Detail, since time.Time) {
	age := p.age(since)
	if since.IsZero() {
		since = p.now
		if earlier := Find(p.past.Open, report.Key{Pod: p.entry.UID, Reason: actuals.ResizeInProgress}); earlier != nil {
			since = earlier.Since
		}
		age = p.now.Sub(since)
	}
	step := &kubelet.Step{Since: since}
	inProgress := ofResize(actuals.ResizeInProgress, detail, step)
	// A pod that is being stopped keeps its size for as long as its grace period lasts.
	if p.pod.DeletionTimestamp != nil || !p.hasOutlasted(age, StuckAfter) {
		p.add(inProgress)
		return
	}
	stuck := ofResize(actuals.ResizeStuck, detail, step)
	stuck.Meanwhile = inProgress
	p.raise(stuck)
}

// specLeadsUnannounced recognises a resize that a kubelet without observedGeneration has not seen: status,
// runtime and kernel agree on a limit, and only the spec differs.
func (p *Check) specLeadsUnannounced() bool {
	if p.pod.Status.ObservedGeneration != 0 || !p.wasResized() || !p.resize.IsSettled() {
		return false
	}
	return slices.ContainsFunc(p.containers, func(c *containerCheck) bool {
		return c.group != nil && (specLeads(c, cpuLimit) || specLeads(c, memoryLimit))
	})
}

func specLeads[T actuals.Unit](c *containerCheck, kind limitKind[T]) bool {
	spec := kind.of(kubelet.ResourcesOf(&c.Spec).Limits)
	if c.Status.Resources == nil || !kubelet.IsLimit(spec) {
		return false
	}
	status := cmp.Or(kind.of(kubelet.ResourcesOf(c.Status.Resources).Limits), actuals.Unlimited[T]())
	limit := kind.in(c.pod.node, *c.group, c.period())
	recordHasStatus := c.record() == nil || limit.IsRightRecord(status, *c.record())
	return !limit.IsRightStatus(spec, status) && explains(limit, status) && recordHasStatus
}
