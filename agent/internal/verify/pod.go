package verify

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

const (
	// lingerGrace is how long processes may outlast their pod's end.
	lingerGrace = time.Minute
	// fluxWindow is how long after a start, stop or resize a pod's layers are given longer to agree.
	fluxWindow = time.Minute
)

// podCheck is the state of one pod's check.
type podCheck struct {
	node *nodeCheck
	pod  *corev1.Pod
	// cgroup is nil if the pod has none.
	cgroup     *cgroup.Pod
	containers []*containerCheck
	resize     kubelet.Resize
	expected   expectation
	entry      report.Pod
	tally      tally
	traits     traits
	// sinceChange is how long ago the pod last started, stopped or was resized.
	sinceChange time.Duration
	// confirmed and withheld say whether the pod has such findings.
	confirmed, withheld bool
}

func (n *nodeCheck) newPodCheck(pod *corev1.Pod) *podCheck {
	p := &podCheck{node: n, pod: pod, resize: kubelet.ResizeOf(pod)}
	if n.Cgroups != nil {
		p.cgroup = n.Cgroups.Pods[kubelet.UID(pod)]
	}
	for _, container := range kubelet.Containers(pod) {
		p.containers = append(p.containers, p.newContainerCheck(container))
	}
	p.resize.Unobserved = p.resize.Unobserved || p.specLeadsUnannounced()
	p.expected = p.expect()
	return p
}

func (p *podCheck) run() *podCheck {
	p.sinceChange = p.age(kubelet.LastChange(p.pod))
	p.fillAPILayers()
	before := len(p.node.report.Findings)
	p.checkResize()
	p.timeResize(p.node.report.Findings[before:])
	if p.node.blind {
		return p
	}
	p.checkLingering()
	switch {
	case p.cgroup == nil && p.shouldHaveCgroup():
		p.unverifiable("", "the pod is running, but its cgroup was not found")
	case p.cgroup == nil || kubelet.IsFinished(p.pod):
	case len(p.pod.Status.NodeAllocatableResourceClaimStatuses) > 0:
		p.unverifiable("", "the pod has CPU or memory from a DRA claim, which Actuary does not account for")
	default:
		p.checkCgroup()
		for _, container := range p.containers {
			container.run()
		}
	}
	p.fillActuals()
	return p
}

// shouldHaveCgroup leaves out a pod that is being deleted: its cgroup goes before its status says so.
func (p *podCheck) shouldHaveCgroup() bool {
	if kubelet.IsFinished(p.pod) || p.pod.DeletionTimestamp != nil {
		return false
	}
	for _, c := range p.containers {
		if c.IsRunning() {
			return true
		}
	}
	return false
}

func (p *podCheck) isPopulated() bool {
	return p.cgroup != nil && p.cgroup.Occupancy == cgroup.Populated
}

func (p *podCheck) age(stamp time.Time) time.Duration {
	if age := p.node.options.Age; age != nil {
		return age(p.pod.UID, stamp)
	}
	return p.node.At.Sub(stamp)
}

func (p *podCheck) checkLingering() {
	var end time.Time
	var grace time.Duration
	var what string
	switch {
	case !p.isPopulated():
		return
	case kubelet.IsFinished(p.pod):
		end, what = p.finishedAt(), "it finished"
	// Deleting a mirror pod does not stop the static pod.
	case p.pod.DeletionTimestamp != nil && !kubelet.IsMirror(p.pod):
		end, what = p.pod.DeletionTimestamp.Time, "its deletion deadline"
		grace = time.Duration(ptr.Deref(p.pod.DeletionGracePeriodSeconds, 0)) * time.Second
	default:
		return
	}
	// A deadline lies ahead, so what has an age is the deletion that set it.
	if p.age(end.Add(-grace))-grace > lingerGrace {
		p.raise(report.Finding{
			Reason: actuals.Lingering, Severity: actuals.Warning, Since: end.Add(lingerGrace),
			Message: fmt.Sprintf("the pod still has processes, though %s at %s", what, timestamp(end).Format(time.RFC3339)),
		})
	}
}

// finishedAt is the last container's exit or, where kubelet recorded none, the pod's last change.
func (p *podCheck) finishedAt() time.Time {
	var last time.Time
	for _, c := range p.containers {
		if terminated := c.Status.State.Terminated; terminated != nil && terminated.FinishedAt.After(last) {
			last = terminated.FinishedAt.Time
		}
	}
	if last.IsZero() {
		return kubelet.LastChange(p.pod)
	}
	return last
}

func (p *podCheck) named(finding report.Finding) report.Finding {
	finding.Namespace, finding.Pod, finding.UID = p.pod.Namespace, p.pod.Name, p.pod.UID
	return finding
}

// add reports a finding that raises no alarm.
func (p *podCheck) add(finding report.Finding) { p.node.add(p.named(finding)) }

// raise reports a finding once it is confirmed.
func (p *podCheck) raise(finding report.Finding) (confirmed bool) {
	if finding.Field != "" && p.isBetweenUnknownSizes() {
		return false
	}
	if finding.KnownWriter = p.node.options.KnownWriters.Of(p.pod, finding.Field); finding.KnownWriter != "" {
		finding.Severity, finding.Message = actuals.Info, finding.Message+"; "+finding.KnownWriter+" is known to change it"
		p.add(finding)
		p.confirmed = true
		return true
	}
	confirmed = p.node.raise(p.named(finding), p.isInFlux())
	p.confirmed, p.withheld = p.confirmed || confirmed, p.withheld || !confirmed
	return confirmed
}

// isInFlux includes a pod that has stopped in the kernel, and not yet in its status.
func (p *podCheck) isInFlux() bool {
	return !p.resize.IsSettled() || p.pod.DeletionTimestamp != nil || p.sinceChange < fluxWindow ||
		slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.exited })
}

// isBetweenUnknownSizes reports whether a resize is under way from a size that nothing shows. One that follows
// another can start from any, and a container that is down in between leaves no record of it.
func (p *podCheck) isBetweenUnknownSizes() bool {
	isDown := func(c *containerCheck) bool {
		return (c.Kind == report.App || c.Kind == report.Sidecar) && (!c.IsRunning() || c.exited)
	}
	return p.resize.Overtaken || p.resize.IsMoving() && slices.ContainsFunc(p.containers, isDown)
}

func (p *podCheck) unverifiable(field report.Field, message string) {
	p.add(report.Finding{Reason: actuals.Unverifiable, Severity: actuals.Info, Field: field, Message: message})
}
