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

// Check is the state of one pod's check.
type Check struct {
	node   *Facts
	past   Past
	now    time.Time
	layers *observation.PodLayers
	// pod is nil if the API has none, and cgroup if the kernel has none.
	pod        *corev1.Pod
	cgroup     *cgroup.PodGroups
	containers []*containerCheck
	resize     kubelet.Resize
	expected   expectation
	// sinceChange is how long ago the pod last started, stopped or was resized.
	sinceChange time.Duration

	// entry and result are what Judge returns.
	entry  report.Pod
	result PodResult
}

// NewCheck joins the layers of one pod. The facts need not have learnt anything yet.
func NewCheck(layers *observation.PodLayers, facts *Facts, past Past, now time.Time) *Check {
	p := &Check{node: facts, past: past, now: now, layers: layers, pod: layers.Object, cgroup: layers.Cgroup}
	if p.pod == nil {
		return p
	}
	p.resize = kubelet.ResizeOf(p.pod)
	p.sinceChange = p.age(kubelet.LastChange(p.pod))
	for _, container := range kubelet.Containers(p.pod) {
		p.containers = append(p.containers, p.newContainerCheck(container))
	}
	if p.specLeadsUnannounced() {
		p.resize.Unobserved = true
	}
	// By other rules, kubelet may allocate other requests than the spec has. That is no resize which it has yet to see.
	if p.unknownRules() != "" && p.pod.Status.ObservedGeneration == p.pod.Generation {
		p.resize.Unobserved = false
	}
	p.expected = p.expect()
	p.fillAPILayers()
	return p
}

// Judge compares the pod's layers, once. It returns nil for a cgroup or a sandbox that has no Pod and no processes.
func (p *Check) Judge(facts *Facts) *PodResult {
	p.node = facts
	p.result.KillLog = p.past.KillLog
	if p.pod == nil {
		return p.judgeOrphan()
	}
	p.checkResize()
	if facts.Sees.Kernel {
		p.checkLingering()
		p.checkCgroups()
	} else {
		p.result.NotChecked = unverifiable("", CgroupsUnreadable)
	}
	if facts.Sees.API {
		p.checkKills()
	}
	p.checkReplacement()
	return p.verdict()
}

// FromAPI judges a pod by its object alone. It cannot wait for a candidate to settle, so one that is too young to be
// believed gives way to what is reported meanwhile.
func FromAPI(pod *corev1.Pod, now time.Time) *PodResult {
	facts := &Facts{Sees: Seen{API: true}}
	judged := NewCheck(&observation.PodLayers{KubeletUID: kubelet.UID(pod), Object: pod}, facts, Past{}, now).Judge(facts)
	for i, finding := range judged.Candidates {
		if finding.Meanwhile != nil && now.Sub(finding.Since) < time.Duration(finding.Settling) {
			judged.Candidates[i] = finding.Meanwhile
		}
	}
	return judged
}

func (p *Check) checkCgroups() {
	if p.cgroup != nil {
		p.entry.Cgroup = describe(p.cgroup.Group)
		p.entry.Kernel.Limits = limitsIn(p.cgroup.Group)
		p.result.Ceiling = p.node.ceiling(p.cgroup)
	}
	switch {
	case p.cgroup == nil && p.shouldHaveCgroup():
		p.raiseMissing(kernelUnreadable(PodNotFound, ""))
	case kubelet.IsFinished(p.pod):
		p.result.NotChecked = unverifiable("", PodFinished)
	case p.cgroup == nil:
		// The pod has yet to start, or is nearly gone.
	case len(p.pod.Status.NodeAllocatableResourceClaimStatuses) > 0:
		p.result.NotChecked = unverifiable("", HasDRAClaim)
		p.add(unverifiable("", HasDRAClaim))
	default:
		p.checkOwnCgroup()
		for _, container := range p.containers {
			container.check()
		}
		p.checkOwners()
		p.checkVolumes()
	}
}

// checkOwnCgroup compares the pod's own cgroup with the allocation. kubelet writes it and never looks again.
func (p *Check) checkOwnCgroup() {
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
	p.checkCPUs()
	p.checkHugePages()
}

// shouldHaveCgroup leaves out a pod that is being deleted: its cgroup goes before its status says so.
func (p *Check) shouldHaveCgroup() bool {
	return !p.isEnding() && slices.ContainsFunc(p.containers, (*containerCheck).runs)
}

func (p *Check) isEnding() bool {
	return kubelet.IsFinished(p.pod) || p.pod.DeletionTimestamp != nil
}

// wasResized reports whether the pod's size may differ from the one that it was created with.
func (p *Check) wasResized() bool { return kubelet.CanBeResized(p.pod) }

// hasOutlasted reports whether an age is above a limit. If it is not yet, the pod is judged again when it will be.
func (p *Check) hasOutlasted(age, limit time.Duration) bool {
	if age > limit {
		return true
	}
	if left := limit - age + time.Millisecond; p.result.JudgeAgainIn == 0 || left < p.result.JudgeAgainIn {
		p.result.JudgeAgainIn = left
	}
	return false
}

// markUnseen notes a value that cannot be judged at present, so that an earlier finding about it has not ended.
func (p *Check) markUnseen(container string, field report.Field) {
	p.result.unseen = append(p.result.unseen, place{container, field})
}

// add is for a candidate that no race can explain.
func (p *Check) add(finding *Candidate) {
	ref := p.layers.Ref()
	for c := finding; c != nil; c = c.Meanwhile {
		c.Namespace = ref.Namespace
		c.Pod = ref.Name
		c.UID = ref.UID
	}
	p.result.Candidates = append(p.result.Candidates, finding)
}

// raise is for a candidate that has to settle.
func (p *Check) raise(finding *Candidate) {
	if finding.Field != "" && p.isBetweenUnknownSizes() {
		p.markUnseen(finding.Container, finding.Field)
		return
	}
	finding.Settling = max(finding.Settling, p.settlingOf(finding))
	if why := p.unknownRules(); why != "" && p.mayBeKubeletsChoice(finding) {
		finding = finding.unverified(why)
		p.markUnseen(finding.Container, finding.Field)
		p.result.NotChecked = finding.Copy()
	}
	p.node.lowerIfHarmless(finding, p.pod)
	p.add(finding)
}

// raiseUnreadable is for a cgroup that could not be read.
func (p *Check) raiseUnreadable(finding *Candidate) {
	p.result.NotChecked = finding.Copy()
	p.raise(finding)
}

// raiseMissing is for a cgroup that status has as running, and the kernel lacks. The kernel is the first to know of an
// exit, so it is one unless the runtime has said otherwise since.
func (p *Check) raiseMissing(finding *Candidate) {
	if p.node.noticesWithin > 0 && p.sinceChange < p.node.noticesWithin {
		finding.Severity = actuals.Info
		finding.Detail = NotYetNoticed
		p.result.NotChecked = finding.Copy()
		p.add(finding)
		return
	}
	if !p.layers.HasCurrentRecords() {
		finding.Settling = SlowRuntime
	}
	p.raiseUnreadable(finding)
}

func (p *Check) settlingOf(finding *Candidate) Settling {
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
func (p *Check) isInFlux() bool {
	changedLately := p.sinceChange < fluxWindow
	hasExited := slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.exited })
	isStarting := slices.ContainsFunc(p.containers, (*containerCheck).isStarting)
	return !p.resize.IsSettled() || p.pod.DeletionTimestamp != nil || changedLately || hasExited || isStarting
}

// isKubeletDone reports whether the Pod itself shows that kubelet will write no more: it has seen this generation,
// has no resize open, and reports each container as running at its size. No status shows that for pod-level resources.
func (p *Check) isKubeletDone() bool {
	hasSeenTheSpec := p.pod.Generation > 0 && p.pod.Status.ObservedGeneration == p.pod.Generation
	if !hasSeenTheSpec || !p.resize.IsSettled() || p.isEnding() || p.pod.Spec.Resources != nil {
		return false
	}
	return !slices.ContainsFunc(p.containers, func(c *containerCheck) bool {
		runsAtAllocation := c.runs() && c.statusHasAllocation()
		return c.RunsThroughout() && !c.hasFinished() && !runsAtAllocation
	})
}

// isBetweenUnknownSizes reports whether a resize is under way from a size that nothing shows. One that follows
// another can start from any, and a container that is down in between leaves no record of it.
func (p *Check) isBetweenUnknownSizes() bool {
	return p.resize.Overtaken || (p.resize.IsMoving() && p.isAnyDown())
}

func (p *Check) isAnyDown() bool {
	return slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.RunsThroughout() && !c.runs() })
}
