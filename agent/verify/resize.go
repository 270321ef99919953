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
	// usageGrace outlasts several of kubelet's retries.
	usageGrace = 2 * time.Minute
)

// checkResize reports what kubelet says about a resize that it has not finished.
func (p *Check) checkResize() {
	if pending := p.resize.Pending; pending != nil && pending.Reason == corev1.PodReasonInfeasible {
		p.add(ofResize(actuals.ResizeInfeasible, Infeasible, pending))
	} else if pending != nil {
		p.add(ofResize(actuals.ResizeDeferred, Deferred, pending))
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
	if detail == Deferred || detail == Infeasible {
		finding.Disagrees = report.InAllocation
	}
	return finding
}

// checkFailure waits before it believes an error: kubelet retries, and a container that exits in mid-resize gives
// one on a healthy node.
func (p *Check) checkFailure(step *kubelet.Step) {
	retrying := ofResize(actuals.ResizeInProgress, Retrying, step)
	if step.Obstacle() == kubelet.UsageNotMeasured && !p.hasOutlasted(p.age(step.Since), usageGrace-time.Millisecond) {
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
