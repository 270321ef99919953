package verify

import (
	"cmp"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// checkRecordedSettings compares the settings that are in no Pod. kubelet derives them from its own
// configuration, so the runtime's record is the only account of what it asked for.
func (c *containerCheck) checkRecordedSettings() {
	protected := c.checkMemoryRequest()
	if request := c.entry.Allocated.Requests.Memory; !protected && !request.IsAbsent() {
		c.entry.Unverified = append(c.entry.Unverified, report.MemoryRequest)
	}
	record := c.record()
	if record == nil || c.pod.resize.IsMoving() {
		return
	}
	// With a unified map that lacks memory.high, kubelet asked for no throttling.
	if len(record.Unified) > 0 {
		c.checkUnified(report.MemoryHigh, "memory.high", "max", c.group.MemoryHigh)
	}
	if c.pod.node.hasSwap() {
		c.checkUnified(report.MemorySwap, "memory.swap.max", "", c.group.SwapMax)
	}
	c.checkCPUs(*record)
}

// checkMemoryRequest reports whether MemoryQoS puts the request in a cgroup file.
func (c *containerCheck) checkMemoryRequest() (protected bool) {
	allocated, status := c.entry.Allocated.Requests.Memory, c.entry.Status.Requests.Memory
	right := true
	for _, file := range []struct {
		name string
		held cgroup.Setting[cgroup.Bytes]
	}{{"memory.min", c.group.MemoryMin}, {"memory.low", c.group.MemoryLow}} {
		if record := c.record(); record != nil && kubelet.IsLimit(unified(*record, file.name, "")) {
			protected = true
			c.entry.Runtime.Requests.Memory = unified(*record, file.name, "")
			c.entry.Kernel.Requests.Memory = kubelet.MemoryLimit{Max: file.held}.Value()
		}
		// Both files are one field, which gets one finding.
		right = right && (c.pod.resize.IsMoving() || c.checkUnified(report.MemoryRequest, file.name, "", file.held))
	}
	if right && !status.IsAbsent() && !allocated.IsAbsent() && status != allocated {
		c.raiseEcho(report.MemoryRequest, inStatus, allocated, status)
	}
	return protected
}

// unified returns what a record asks for in a file. It is absent if the record does not say and there is no fallback.
func unified(record cri.Resources, file, fallback string) actuals.Value[actuals.Bytes] {
	asked, err := cgroup.ParseBytes(cmp.Or(record.Unified[file], fallback))
	if err != nil {
		return actuals.Value[actuals.Bytes]{}
	}
	return kubelet.MemoryLimit{Max: asked}.Value()
}

// checkUnified reports whether a memory file holds what kubelet asked for.
func (c *containerCheck) checkUnified(field report.Field, file, fallback string, held cgroup.Setting[cgroup.Bytes]) bool {
	if c.record() == nil || held.IsAbsent() {
		return true
	}
	limit := kubelet.MemoryLimit{Max: held, PageSize: c.pod.node.PageSize}
	asked := unified(*c.record(), file, fallback)
	if asked.IsAbsent() || explains(limit, asked) {
		return true
	}
	reason := c.blame(func(record cri.Resources) bool { return explains(limit, unified(record, file, "")) })
	finding := limitMismatch(reason, field, asked, limit.Value())
	if field == report.MemoryRequest {
		finding.Severity = actuals.Warning
		finding.Message += " in " + file
	}
	c.raiseMismatch(finding)
	return false
}

// checkCPUs compares the CPUs that kubelet's CPU manager chose. Where it chose none, any are right.
func (c *containerCheck) checkCPUs(record cri.Resources) {
	held := c.group.CPUs
	asked, err := cgroup.ParseCPUs(record.CPUs)
	if held == nil || err != nil || asked.IsEmpty() || asked.Equals(*held) {
		return
	}
	reason := c.blame(func(record cri.Resources) bool {
		cpus, err := cgroup.ParseCPUs(record.CPUs)
		return err == nil && cpus.Equals(*held)
	})
	finding := mismatch(reason, report.CPUSet, asked.String(), cmp.Or(held.String(), actuals.Unlimited[actuals.Millicores]().String()))
	if !held.IsEmpty() && held.Size() < asked.Size() {
		finding.Severity = actuals.Critical
	}
	c.raiseMismatch(finding)
}
