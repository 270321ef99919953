package verify

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/kubelet/crio"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// containerCheck is the state of one container's check.
type containerCheck struct {
	kubelet.Container
	pod *Check
	// runtime is nil if the runtime does not list the container, or was not read.
	runtime *cri.Container
	// cgroup is nil unless the container is running in a cgroup that was found. group is then what holds its processes.
	cgroup *cgroup.Container
	group  *cgroup.Group
	// exited means that the container has stopped since kubelet last reported it running.
	exited bool
	// byCRIO is what CRI-O may have changed on purpose.
	byCRIO crio.Changes
	entry  report.Container
}

func (p *Check) newContainerCheck(container kubelet.Container) *containerCheck {
	c := &containerCheck{Container: container, pod: p}
	listed := p.layers.Containers()
	if i := slices.IndexFunc(listed, func(known cri.Container) bool { return known.ID == container.ID() }); i >= 0 {
		c.runtime = &listed[i]
	}
	if crio.Runs(c.Status) {
		c.byCRIO = crio.ChangesTo(p.pod, c.Name)
	}
	if c.IsRunning() {
		c.locate()
	}
	return c
}

// locate finds the cgroup of a container that status shows as running, or finds that it has exited.
func (c *containerCheck) locate() {
	var found *cgroup.Container
	if c.pod.cgroup != nil {
		found = c.pod.cgroup.Container(c.ID(), c.cgroupsPath())
	}
	switch {
	case found != nil && (found.Occupancy != cgroup.Empty || c.pod.isSandboxed()):
		c.cgroup = found
		c.group = new(withLeaf(found))
	case c.pod.pod.DeletionTimestamp != nil:
		c.exited = true
	case c.runtime != nil:
		c.exited = c.runtime.State != cri.Running
	default:
		c.exited = found != nil || c.pod.layers.HasCurrentRecords()
	}
}

func (c *containerCheck) cgroupsPath() string {
	if c.runtime == nil {
		return ""
	}
	return c.runtime.CgroupsPath
}

// runs reports whether the container is running, as far as any layer shows.
func (c *containerCheck) runs() bool { return c.IsRunning() && !c.exited }

// isDown reports whether the container has stopped, and kubelet will start it again.
func (c *containerCheck) isDown() bool {
	if c.pod.isEnding() || c.Kind == report.Ephemeral || c.runs() {
		return false
	}
	if exit := c.Status.State.Terminated; exit != nil {
		return c.RestartsAfter(exit.ExitCode)
	}
	return c.exited || c.LastExit() != nil
}

// hasFinished reports whether the container has run, and will not again.
func (c *containerCheck) hasFinished() bool { return c.Status.State.Terminated != nil && !c.isDown() }

// isStarting reports whether the container has yet to run for the first time.
func (c *containerCheck) isStarting() bool {
	return c.RunsThroughout() && !c.IsRunning() && c.LastExit() == nil
}

func (c *containerCheck) check() {
	switch {
	case c.isDown():
		c.checkWhileDown()
	case !c.runs():
		// It has not started yet, or has finished for good.
	case c.isHidden():
		c.checkSandboxed()
	case c.group == nil:
		c.raiseMissingCgroup()
	default:
		c.checkCgroup()
	}
}

func (c *containerCheck) checkCgroup() {
	c.entry.Cgroup = describe(*c.group)
	c.entry.Cgroup.HasLeaf = c.cgroup.Leaf != nil
	c.entry.Kernel.Limits = limitsIn(*c.group)
	c.entry.Checked = true
	if finding := unreadableGroup(*c.group); finding != nil {
		c.entry.Checked = false
		c.markUnseen("")
		c.pod.raiseUnreadable(c.own(finding))
	}
	c.checkWeight()
	c.checkQuota()
	c.checkMemoryLimit()
	c.checkMemoryRequest()
	c.checkMemoryHigh()
	c.checkSwap()
	c.checkCPUs()
	c.checkHugePages()
	c.entry.RecordAgrees = c.recordAgrees()
}

// raiseMissingCgroup is for a running container with no processes in its pod's cgroup. Only the runtime can tell
// whether it runs elsewhere, or has exited while kubelet is down.
func (c *containerCheck) raiseMissingCgroup() {
	c.markUnseen("")
	c.keepFindingsOfLastRun()
	if c.runtime == nil {
		c.pod.raiseMissing(c.own(kernelUnreadable(ContainerNotFound, "")))
		return
	}
	c.raiseOutside(Outside)
}

func (c *containerCheck) raiseOutside(detail Detail) {
	finding := candidate(actuals.OutsidePodCgroup, actuals.Warning, detail)
	finding.Path = c.cgroupsPath()
	finding.RestsOnRecord = true
	finding.Settling = InFlux
	// A wrong cgroup driver leaves the whole pod cgroup empty. If the rest of the pod is in it, an exit is far likelier.
	if c.pod.layers.HasProcesses() {
		finding.Settling = SlowRuntime
	}
	c.pod.raise(c.own(finding))
}

// allocation returns what kubelet allocated. It does not resize an ephemeral container along with the pod whose
// limits it inherited, so there the runtime's record is the only account of them.
func (c *containerCheck) allocation() actuals.Resources {
	allocated := c.pod.expected.allocated.Containers[c.Name]
	if c.Kind != report.Ephemeral {
		return allocated
	}
	allocated.Limits = withoutInherited(allocated.Limits, actuals.Values{}, kubelet.PodLevel(c.pod.pod).Limits)
	if record := c.record(); record != nil {
		allocated.Limits = allocated.Limits.Or(kubelet.FromRecord(*record).Limits)
	}
	return allocated
}

// statusHasAllocation reports whether kubelet says that the container has each value of its spec.
func (c *containerCheck) statusHasAllocation() bool {
	spec := c.entry.Spec
	status := c.entry.Status
	sameShares := spec.Requests.CPU.IsAbsent() || slices.Equal(sharesOf(spec.Requests.CPU), sharesOf(status.Requests.CPU))
	sameQuota := spec.Limits.CPU.IsAbsent() || spec.Limits.CPU == status.Limits.CPU
	sameMemory := spec.Requests.Memory == status.Requests.Memory && spec.Limits.Memory == status.Limits.Memory
	return sameShares && sameQuota && sameMemory
}

// own marks a finding as this container's.
func (c *containerCheck) own(finding *Candidate) *Candidate {
	finding.Container = c.Name
	finding.allocated = c.entry.Allocated
	return finding
}

func (c *containerCheck) add(finding *Candidate) { c.pod.add(c.own(finding)) }

func (c *containerCheck) markUnseen(field report.Field) { c.pod.markUnseen(c.Name, field) }

// raiseMismatch is for a wrong value. With no API the runtime's record is the expected value, so only a KernelMismatch
// can be found, and only where that record can be trusted.
func (c *containerCheck) raiseMismatch(finding *Candidate) {
	switch node := c.pod.node; {
	case !node.RuntimeStandsIn:
		c.pod.raise(c.own(finding))
	case finding.Reason != actuals.KernelMismatch:
		// It is a difference between the runtime's records.
	case node.Runtime.Name == crio.Name:
		c.markUnseen(finding.Field)
		c.add(unverifiable(finding.Field, RecordMayBeOld))
	default:
		c.pod.raise(c.own(finding))
	}
}

// raiseWrongReport reports a layer that only repeats a value, and has it wrong while the kernel has it right.
func (c *containerCheck) raiseWrongReport(field report.Field, layer report.Stage, allocated, reported report.Value) {
	if !c.pod.resize.IsSettled() {
		return
	}
	finding := candidate(actuals.StatusMismatch, actuals.Warning, "").about(field, allocated, reported)
	finding.Disagrees = layer
	finding.RestsOnRecord = layer == report.InRuntime
	if finding.RestsOnRecord && c.recordMayBeFromCreation() {
		finding.Severity = actuals.Info
		c.add(finding)
		return
	}
	c.raiseMismatch(finding)
}
