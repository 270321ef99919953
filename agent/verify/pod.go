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
)

// fluxWindow is how long after a start, stop or resize a pod's layers are given longer to agree.
const fluxWindow = time.Minute

// podCheck is the state of one pod's check.
type podCheck struct {
	findingList
	node   *Facts
	layers *observation.Pod
	pod    *corev1.Pod
	// cgroup is nil if the pod has none.
	cgroup     *cgroup.Pod
	containers []*containerCheck
	resize     kubelet.Resize
	expected   expectation
	// sinceChange is how long ago the pod last started, stopped or was resized.
	sinceChange time.Duration

	// The rest becomes the result.
	entry        report.Pod
	sums         Sums
	unseen       []place
	notChecked   string
	judgeAgainIn time.Duration
}

// JudgePod compares the layers of one pod. It returns nil for a cgroup or a sandbox that has no Pod and no processes.
func JudgePod(layers *observation.Pod, facts *Facts, past Past, now time.Time) *Pod {
	if layers.Object == nil {
		return judgeOrphan(layers, facts, past, now)
	}
	p := newPodCheck(layers, facts, past, now)
	p.sinceChange = p.age(kubelet.LastChange(p.pod))
	p.checkResize()
	if facts.Sees.Kernel {
		p.checkLingering()
		p.checkCgroups()
		p.fillActuals()
	} else {
		p.notChecked = "the node's cgroups cannot be read"
	}
	p.countLimits()
	if !facts.RuntimeStandsIn {
		p.countRequests()
		p.checkReplacement()
	}
	return p.result()
}

func newPodCheck(layers *observation.Pod, facts *Facts, past Past, now time.Time) *podCheck {
	p := &podCheck{
		findingList: findingList{past: past, now: now, subject: layers.Ref()},
		node:        facts, layers: layers, pod: layers.Object, cgroup: layers.Cgroup, resize: kubelet.ResizeOf(layers.Object),
	}
	for _, container := range kubelet.Containers(p.pod) {
		p.containers = append(p.containers, p.newContainerCheck(container))
	}
	if p.specLeadsUnannounced() {
		p.resize.Unobserved = true
	}
	p.expected = p.expect()
	p.fillAPILayers()
	return p
}

func (p *podCheck) checkCgroups() {
	switch {
	case p.cgroup == nil && p.shouldHaveCgroup():
		p.raiseUnreadable(kernelUnreadable("the pod is running, but its cgroup was not found"))
	case kubelet.IsFinished(p.pod):
		p.notChecked = "the pod has finished"
	case p.cgroup == nil:
		// The pod has yet to start, or is nearly gone.
	case len(p.pod.Status.NodeAllocatableResourceClaimStatuses) > 0:
		p.notChecked = "the pod has CPU or memory from a DRA claim, which Actuary does not account for"
		p.add(unverifiable("", p.notChecked))
	default:
		p.checkOwnCgroup()
		for _, container := range p.containers {
			container.check()
		}
		p.checkVolumes()
	}
}

// checkOwnCgroup compares the pod's own cgroup with the allocation. kubelet writes it and never looks again.
func (p *podCheck) checkOwnCgroup() {
	// The runtime's records lack the pod's overhead and pod-level resources.
	if p.node.RuntimeStandsIn {
		return
	}
	// kubelet lowers the weight of a pod that is being deleted, once it is empty.
	if p.pod.DeletionTimestamp != nil && p.cgroup.Occupancy == cgroup.Empty {
		return
	}
	if finding := unreadableGroup(p.cgroup.Group); finding != nil {
		p.markUnseen("", "")
		p.raiseUnreadable(finding)
	}
	p.checkWeight()
	p.checkQuota()
	p.checkMemoryLimit()
	p.checkMemoryRequest()
	p.checkMemoryHigh()
	p.checkSwap()
	p.checkHugePages()
}

// shouldHaveCgroup leaves out a pod that is being deleted: its cgroup goes before its status says so.
func (p *podCheck) shouldHaveCgroup() bool {
	return !p.isEnding() && slices.ContainsFunc(p.containers, (*containerCheck).runs)
}

func (p *podCheck) isEnding() bool {
	return kubelet.IsFinished(p.pod) || p.pod.DeletionTimestamp != nil
}

// wasResized reports whether the pod's size may differ from the one that it was created with.
func (p *podCheck) wasResized() bool { return kubelet.CanBeResized(p.pod) }

// age returns how long ago something happened to the pod, given its time stamp.
func (p *podCheck) age(stamp time.Time) time.Duration {
	if p.past.Age != nil {
		return p.past.Age(stamp)
	}
	return p.now.Sub(stamp)
}

// hasOutlasted reports whether an age is above a limit. If it is not yet, the pod is judged again when it will be.
func (p *podCheck) hasOutlasted(age, limit time.Duration) bool {
	if age > limit {
		return true
	}
	if left := limit - age + time.Millisecond; p.judgeAgainIn == 0 || left < p.judgeAgainIn {
		p.judgeAgainIn = left
	}
	return false
}

// markUnseen notes a value that cannot be judged at present, so that an earlier finding about it has not ended.
func (p *podCheck) markUnseen(container string, field report.Field) {
	p.unseen = append(p.unseen, place{container, field})
}

// raise reports a finding once it is confirmed, or as info at once if a known writer explains it.
func (p *podCheck) raise(finding *Finding) (confirmed bool) {
	if finding.Field != "" && p.isBetweenUnknownSizes() {
		p.markUnseen(finding.Container, finding.Field)
		return false
	}
	if p.node.KnownWriters != nil {
		finding.KnownWriter = p.node.KnownWriters.Of(p.pod, finding.Field)
	}
	if finding.KnownWriter != "" {
		finding.Severity = actuals.Info
		p.add(finding)
		return true
	}
	finding.Settling = max(finding.Settling, p.settlingOf(finding))
	return p.addIfConfirmed(finding)
}

// raiseUnreadable reports a cgroup that could not be found or read.
func (p *podCheck) raiseUnreadable(finding *Finding) {
	p.notChecked = finding.Summary
	p.raise(finding)
}

func (p *podCheck) settlingOf(finding *Finding) Settling {
	switch {
	case !p.isInFlux():
		return AtRest
	case finding.IsWrongValue() && finding.Disagrees == report.InKernel && p.isKubeletDone():
		return KubeletDone
	default:
		return InFlux
	}
}

// isInFlux includes a pod that has stopped in the kernel, and not yet in its status. It also includes one that has yet
// to start, however old it is: kubelet makes its cgroup first, and writes the values afterwards.
func (p *podCheck) isInFlux() bool {
	changedLately := p.sinceChange < fluxWindow
	hasExited := slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.exited })
	isStarting := slices.ContainsFunc(p.containers, (*containerCheck).isStarting)
	return !p.resize.IsSettled() || p.pod.DeletionTimestamp != nil || changedLately || hasExited || isStarting
}

// isKubeletDone reports whether the Pod itself shows that kubelet will write no more: it has seen this generation,
// has no resize open, and reports each container as running at its size. No status shows that for pod-level resources.
func (p *podCheck) isKubeletDone() bool {
	hasSeenTheSpec := p.pod.Generation > 0 && p.pod.Status.ObservedGeneration == p.pod.Generation
	if !hasSeenTheSpec || !p.resize.IsSettled() || p.isEnding() || p.pod.Spec.Resources != nil {
		return false
	}
	return !slices.ContainsFunc(p.containers, func(c *containerCheck) bool {
		runsAtAllocation := c.runs() && c.statusHasAllocation()
		return c.RunsThroughout() && !runsAtAllocation
	})
}

// isBetweenUnknownSizes reports whether a resize is under way from a size that nothing shows. One that follows
// another can start from any, and a container that is down in between leaves no record of it.
func (p *podCheck) isBetweenUnknownSizes() bool {
	isAnyDown := slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.RunsThroughout() && !c.runs() })
	return p.resize.Overtaken || (p.resize.IsMoving() && isAnyDown)
}
