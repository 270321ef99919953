package verify

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	stuckAfter = 5 * time.Minute
	// usageGrace outlasts several of kubelet's retries.
	usageGrace = 2 * time.Minute
	// maxQuoted bounds how much of kubelet's message a finding repeats, in characters.
	maxQuoted = 400
)

func (p *podCheck) checkResize() {
	if pending := p.resize.Pending; pending != nil {
		finding := report.Finding{
			Reason: actuals.ResizeDeferred, Severity: actuals.Warning, Since: pending.Since,
			Message: quoting("kubelet has deferred the resize", pending.Message),
		}
		if pending.Reason == corev1.PodReasonInfeasible {
			finding.Reason, finding.Message = actuals.ResizeInfeasible, quoting("kubelet will not give the pod the new size on this node", pending.Message)
		}
		p.add(finding)
	}
	switch step := p.resize.InProgress; {
	case step != nil && step.Reason == corev1.PodReasonError:
		failed := report.Finding{
			Reason: actuals.ResizeFailed, Severity: actuals.Warning, Since: step.Since,
			Message: quoting("kubelet cannot apply the new size", step.Message),
		}
		// kubelet retries, and a container that exits in mid-resize gives one error on a healthy node.
		if awaitsUsage(step.Message) && p.age(step.Since) < usageGrace || !p.raise(failed) {
			p.add(inProgress(step.Since, quoting("kubelet is retrying the resize", step.Message)))
		}
	case step != nil:
		p.checkProgress(inProgress(step.Since, "kubelet is applying the new size"))
	case p.resize.Unobserved && p.resize.Pending == nil:
		finding := inProgress(time.Time{}, "kubelet has not yet reported on the new spec")
		if kubelet.SpecAhead(p.pod) {
			p.checkProgress(finding)
		} else {
			// The spec changed in something other than a size, so there is no resize to be stuck.
			p.add(finding)
		}
	}
}

// awaitsUsage recognises the error that kubelet gives for lowering the memory of a container whose usage it
// lacks. That follows a restart, and often goes at a retry. It may be one of a list.
func awaitsUsage(message string) bool {
	return strings.Contains(message, "memory usage") && !strings.Contains(message, "below current usage")
}

func inProgress(since time.Time, message string) report.Finding {
	return report.Finding{Reason: actuals.ResizeInProgress, Severity: actuals.Info, Since: since, Message: message}
}

func (p *podCheck) checkProgress(finding report.Finding) {
	var age time.Duration
	if finding.Since.IsZero() {
		finding.Since = p.node.firstSeen(p.named(finding))
		age = p.node.At.Sub(finding.Since)
	} else {
		age = p.age(finding.Since)
	}
	stuck := finding
	stuck.Reason, stuck.Severity = actuals.ResizeStuck, actuals.Warning
	stuck.Message = fmt.Sprintf("%s after more than %.0f minutes", strings.Replace(finding.Message, " is ", " is still ", 1), stuckAfter.Minutes())
	if age <= stuckAfter || !p.raise(stuck) {
		p.add(finding)
	}
}

// timeResize gives each of the pod's resize findings its age, and the time at which VPA's updater would evict the pod.
// That goes by the pending size if there is one, whose finding comes first.
func (p *podCheck) timeResize(findings []report.Finding) {
	var wait time.Duration
	switch step := cmp.Or(p.resize.Pending, p.resize.InProgress, &kubelet.Step{}); step.Reason {
	case corev1.PodReasonDeferred:
		wait = 5 * time.Minute
	case "":
		wait = time.Hour
	}
	for i := range findings {
		age := max(p.node.At.Sub(findings[i].Since), 0)
		findings[i].Resize = &report.Resize{AgeSeconds: int64(age / time.Second), VPAEvictsAt: findings[0].Since.Add(wait)}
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
	if p.pod.Status.ObservedGeneration != 0 || !kubelet.CanBeResized(p.pod) || !p.resize.IsSettled() {
		return false
	}
	for _, c := range p.containers {
		if c.group != nil && (specLeads(c, cpuLimit) || specLeads(c, memoryLimit)) {
			return true
		}
	}
	return false
}

func specLeads[T actuals.Unit](c *containerCheck, kind limitKind[T]) bool {
	spec := kind.of(kubelet.ResourcesOf(&c.Spec).Limits)
	if c.Status.Resources == nil || !kubelet.IsLimit(spec) {
		return false
	}
	status := cmp.Or(kind.of(kubelet.ResourcesOf(c.Status.Resources).Limits), actuals.Unlimited[T]())
	limit := kind.in(c.pod.node, *c.group, c.period())
	return !limit.Shown(spec, status) && explains(limit, status) && (c.record() == nil || limit.Recorded(status, *c.record()))
}
