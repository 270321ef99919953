package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/vpa"
)

const (
	stuckAfter = 5 * time.Minute
	// usageGrace outlasts several of kubelet's retries.
	usageGrace = 2 * time.Minute
	// maxQuoted bounds how much of kubelet's message a finding repeats, in characters.
	maxQuoted = 400
)

// checkResize reports what kubelet says about a resize that it has not finished. It runs before any other check.
func (p *podCheck) checkResize() {
	if pending := p.resize.Pending; pending != nil {
		p.add(pendingResize(pending))
	}
	switch step := p.resize.InProgress; {
	case step != nil && step.Reason == corev1.PodReasonError:
		p.checkFailure(step)
	case step != nil:
		p.checkProgress(step.Since, "kubelet is applying the new size", "kubelet is still applying the new size")
	case !p.resize.Unobserved || p.resize.Pending != nil:
		// No resize is under way.
	case kubelet.SpecAhead(p.pod):
		p.checkProgress(time.Time{}, specIsUnseen, "kubelet has still not reported on the new spec")
	default:
		// The spec changed in something other than a size, so there is no resize to be stuck.
		p.add(inProgress(time.Time{}, specIsUnseen))
	}
	for _, finding := range p.findings {
		// VPA goes by the pending size if there is one, and its finding is the first.
		earliest := vpa.EarliestEviction(p.pod, p.resize, p.findings[0].Since)
		finding.Eviction = &Eviction{Earliest: earliest, VPAManaged: vpa.Manages(p.pod)}
	}
}

const specIsUnseen = "kubelet has not yet reported on the new spec"

func pendingResize(step *kubelet.Step) *Finding {
	finding := &Finding{Reason: actuals.ResizeDeferred, Severity: actuals.Warning, Since: step.Since, Disagrees: report.InAllocation}
	finding.Summary = quoting("kubelet has deferred the resize", step.Message)
	if step.Reason == corev1.PodReasonInfeasible {
		finding.Reason = actuals.ResizeInfeasible
		finding.Summary = quoting("kubelet will not give the pod the new size on this node", step.Message)
	}
	return finding
}

func inProgress(since time.Time, summary string) *Finding {
	return &Finding{Reason: actuals.ResizeInProgress, Severity: actuals.Info, Since: since, Summary: summary, Disagrees: report.InStatus}
}

// checkFailure waits before it believes an error: kubelet retries, and a container that exits in mid-resize gives
// one on a healthy node.
func (p *podCheck) checkFailure(step *kubelet.Step) {
	failed := &Finding{
		Reason: actuals.ResizeFailed, Severity: actuals.Warning, Since: step.Since, Disagrees: report.InStatus,
		Summary: quoting("kubelet cannot apply the new size", step.Message),
	}
	mayPassByItself := step.LacksUsage() && !p.hasOutlasted(p.age(step.Since), usageGrace-time.Millisecond)
	if mayPassByItself || !p.raise(failed) {
		p.add(inProgress(step.Since, quoting("kubelet is retrying the resize", step.Message)))
	}
}

// checkProgress reports a resize as in progress, or as stuck. since is zero where kubelet does not say.
func (p *podCheck) checkProgress(since time.Time, summary, summaryIfStuck string) {
	finding := inProgress(since, summary)
	p.stamp(finding)
	age := p.now.Sub(finding.Since)
	if !since.IsZero() {
		age = p.age(since)
	}
	stuck := &Finding{
		Reason: actuals.ResizeStuck, Severity: actuals.Warning, Since: finding.Since, Disagrees: report.InStatus,
		Summary: fmt.Sprintf("%s after more than %.0f minutes", summaryIfStuck, stuckAfter.Minutes()),
	}
	if !p.hasOutlasted(age, stuckAfter) || !p.raise(stuck) {
		p.add(finding)
	}
}

func quoting(summary, message string) string {
	if message == "" {
		return summary
	}
	return fmt.Sprintf("%s: %.*s", summary, maxQuoted, strings.Join(strings.Fields(message), " "))
}

// specLeadsUnannounced recognises a resize that a kubelet without observedGeneration has not seen: status,
// runtime and kernel agree on a limit, and only the spec differs.
func (p *podCheck) specLeadsUnannounced() bool {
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
