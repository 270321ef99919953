package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// containerCheck is the state of one container's check.
type containerCheck struct {
	kubelet.Container
	pod *podCheck
	// runtime is nil if the runtime does not list the container, or was not read.
	runtime *cri.Container
	// group is nil unless the container is running in a cgroup that was found.
	group *cgroup.Group
	// exited means that the container has stopped since kubelet last reported it running.
	exited bool
	entry  report.Container
}

func (p *podCheck) newContainerCheck(container kubelet.Container) *containerCheck {
	c := &containerCheck{Container: container, pod: p, runtime: p.node.containers[container.ID()]}
	if p.cgroup == nil || !c.IsRunning() {
		return c
	}
	var cgroupsPath string
	if c.runtime != nil {
		cgroupsPath = c.runtime.CgroupsPath
	}
	switch found := p.cgroup.Container(c.ID(), cgroupsPath); {
	case found != nil && (found.Occupancy != cgroup.Empty || p.isSandboxed()):
		c.group = new(withLeaf(found))
	case found != nil || p.pod.DeletionTimestamp != nil:
		c.exited = true
	default:
		unlisted := c.runtime == nil && p.node.Runtime != nil && p.node.Errors[actuals.LayerRuntime] == nil
		c.exited = unlisted || c.runtime != nil && c.runtime.State != cri.Running
	}
	return c
}

func (c *containerCheck) run() {
	switch {
	case !c.IsRunning() || c.exited:
	case c.isHidden():
		c.unverifiable("", "the sandbox hides the container's cgroup, so only the pod's is checked")
	case c.group == nil:
		c.pod.node.missing++
		message := "the container is running, but its cgroup is not in the pod's"
		if c.runtime != nil && c.runtime.CgroupsPath != "" {
			message += "; the runtime gives it as " + c.runtime.CgroupsPath
		}
		c.unverifiable("", message)
	default:
		c.checkCgroup()
	}
}

func (c *containerCheck) checkCgroup() {
	group := *c.group
	c.entry.Cgroup, c.entry.Kernel.Limits = describe(group), limitsIn(group)
	finding, unreadable := unreadableGroup(group)
	if unreadable {
		c.raise(finding)
	}
	c.entry.Checked = !unreadable
	if weight, ok := group.CPUWeight.Get(); ok {
		c.checkWeight(weight)
	}
	if finding, ok := c.uncapped(); ok && lacksQuota(group, c.entry.Allocated) {
		c.add(withoutQuota(finding, c.entry.Allocated))
	} else if !group.CPUMax.Quota.IsAbsent() {
		checkContainerLimit(c, cpuLimit)
	}
	if !group.MemoryMax.IsAbsent() {
		checkContainerLimit(c, memoryLimit)
	}
	c.checkRecordedSettings()
	c.entry.RecordAgrees = c.recordAgrees()
}

// recordAgrees includes the OCI spec. That is what containerd applies again, with the edits that its record leaves out.
func (c *containerCheck) recordAgrees() bool {
	allocated := c.entry.Allocated.Limits
	_, uncapped := c.uncapped()
	differs := func(record cri.Resources) bool {
		return !slices.Contains(sharesOf(c.wantedRequests()...), record.Shares) ||
			!uncapped && !kubelet.CPULimit{}.Recorded(allocated.CPU, record) || !kubelet.MemoryLimit{}.Recorded(allocated.Memory, record)
	}
	return c.record() != nil && !slices.ContainsFunc(c.records(), differs)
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
		allocated.Limits = valuesOr(allocated.Limits, kubelet.FromRecord(*record).Limits)
	}
	return allocated
}

// record returns what the runtime reports to kubelet, or nil.
func (c *containerCheck) record() *cri.Resources {
	if c.runtime == nil {
		return nil
	}
	return c.runtime.Record
}

// records returns each account that the runtime has of the container.
func (c *containerCheck) records() []cri.Resources {
	var records []cri.Resources
	if c.runtime != nil {
		for _, record := range []*cri.Resources{c.runtime.Record, c.runtime.Spec} {
			if record != nil {
				records = append(records, *record)
			}
		}
	}
	return records
}

// blame names the first layer that left the allocation: the runtime, if the kernel only follows its record.
func (c *containerCheck) blame(follows func(cri.Resources) bool) actuals.Reason {
	if slices.ContainsFunc(c.records(), follows) {
		return actuals.RuntimeMismatch
	}
	return actuals.KernelMismatch
}

// handler names the pod's OCI runtime. Without a sandbox the RuntimeClass tells runtimes apart as well.
func (p *podCheck) handler() string {
	if sandbox, ok := p.node.sandboxes[kubelet.UID(p.pod)]; ok {
		return sandbox.Handler
	}
	if class := p.pod.Spec.RuntimeClassName; class != nil {
		return *class
	}
	return ""
}

func (p *podCheck) isSandboxed() bool { return namesSandbox(p.handler()) }

func namesSandbox(name string) bool {
	return slices.ContainsFunc([]string{"runsc", "gvisor", "kata"}, func(sandbox string) bool { return strings.Contains(name, sandbox) })
}

// isHidden reports whether the container's limits are inside a sandbox: gVisor's per-container cgroups have
// none, and Kata has no such cgroups.
func (c *containerCheck) isHidden() bool {
	const defaultWeight cgroup.Weight = 100
	if c.runtime != nil && c.runtime.RuntimeType != "" {
		return c.pod.isSandboxed() || namesSandbox(c.runtime.RuntimeType)
	}
	untouched := c.group == nil ||
		c.group.CPUWeight == cgroup.Number(defaultWeight) && c.group.CPUMax.Quota.IsMax() && c.group.MemoryMax.IsMax()
	return c.pod.isSandboxed() || c.pod.pod.Spec.RuntimeClassName != nil && untouched
}

func (c *containerCheck) add(finding report.Finding) {
	finding.Container = c.Name
	c.pod.add(finding)
}

func (c *containerCheck) raise(finding report.Finding) {
	finding.Container = c.Name
	c.pod.raise(finding)
}

// raiseMismatch drops what says nothing where the runtime's record stands in for the allocation.
func (c *containerCheck) raiseMismatch(finding report.Finding) {
	if !c.pod.node.standIn || finding.Reason == actuals.KernelMismatch {
		c.raise(finding)
	}
}

// echo is a layer that repeats a value without enforcing it.
type echo string

const (
	inRecord echo = "the runtime's record"
	inStatus echo = "container status"
)

func (c *containerCheck) raiseEcho(field report.Field, layer echo, allocated, actual fmt.Stringer) {
	if c.pod.resize.IsSettled() {
		c.raiseMismatch(report.Finding{
			Reason: actuals.StatusMismatch, Severity: actuals.Warning, Field: field, Expected: allocated.String(), Actual: actual.String(),
			Message: fmt.Sprintf("%s is %s as allocated, but %s says %s", field, allocated, layer, actual),
		})
	}
}

func (c *containerCheck) unverifiable(field report.Field, message string) {
	c.add(report.Finding{Reason: actuals.Unverifiable, Severity: actuals.Info, Field: field, Message: message})
}
