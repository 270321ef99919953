package verify

import (
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/kubelet/crio"
	"github.com/kube-actuary/actuary/cri"
)

// This file has what the runtime's records say about a container.

// record returns what the runtime reports to kubelet, or nil.
func (c *containerCheck) record() *cri.Resources {
	if c.runtime == nil {
		return nil
	}
	return c.runtime.Record
}

// creation returns what kubelet asked for when it created the container's current or last run, or nil.
func (c *containerCheck) creation() *cri.Resources {
	if c.runtime == nil {
		return nil
	}
	return c.runtime.Creation
}

// recordMayBeFromCreation reports whether the runtime may have forgotten an update. CRI-O fills the record from the
// OCI spec of creation when it restarts.
// https://github.com/cri-o/cri-o/blob/f954a17e505f8931e91004403b5f5eac71ab6085/internal/oci/container.go#L266
func (c *containerCheck) recordMayBeFromCreation() bool {
	return crio.Runs(c.Status) && c.pod.wasResized()
}

// records returns each account that the runtime has of the container: its record, and the OCI spec.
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

// blame names the first layer that left the allocation: the runtime, if the kernel only has what a record says.
func (c *containerCheck) blame(leadsToKernel func(cri.Resources) bool) actuals.Reason {
	if slices.ContainsFunc(c.records(), leadsToKernel) {
		return actuals.RuntimeMismatch
	}
	return actuals.KernelMismatch
}

// recordAgrees includes the OCI spec. That is what containerd applies again, with the edits that its record leaves out.
func (c *containerCheck) recordAgrees() bool {
	allocated := c.entry.Allocated.Limits
	mayLackQuota := c.quotaExemption() != nil
	differs := func(record cri.Resources) bool {
		hasShares := slices.Contains(sharesOf(c.wantedRequests()...), record.Shares)
		hasQuota := mayLackQuota || kubelet.CPULimit{}.IsRightRecord(allocated.CPU, record)
		hasMemory := kubelet.MemoryLimit{}.IsRightRecord(allocated.Memory, record)
		return !hasShares || !hasQuota || !hasMemory
	}
	return c.record() != nil && c.pod.layers.HasCurrentRecords() && !slices.ContainsFunc(c.records(), differs)
}

// wasCreatedAtAllocation reports whether the runtime shows that kubelet created this run with the limits that are
// allocated now.
func (c *containerCheck) wasCreatedAtAllocation() bool {
	return c.creation() != nil && c.firstLimits() == actuals.Values{}
}

// startedAtAllocation reports whether kubelet is known to have created the present or last run at the size that is
// allocated now. Without the runtime's account of that, a run that began after the last resize was.
func (c *containerCheck) startedAtAllocation() bool {
	if c.creation() != nil {
		return c.wasCreatedAtAllocation()
	}
	var startedAt time.Time
	if running := c.Status.State.Running; running != nil {
		startedAt = running.StartedAt.Time
	} else if exit := c.LastExit(); exit != nil {
		startedAt = exit.StartedAt.Time
	}
	resizedAt := kubelet.LastResize(c.pod.pod)
	return !resizedAt.IsZero() && startedAt.After(resizedAt)
}

// firstLimits has the limits that the run was created with. Each is absent unless it is known, and is not allocated now.
func (c *containerCheck) firstLimits() actuals.Values {
	created := c.creation()
	if created == nil {
		return actuals.Values{}
	}
	first := kubelet.FromRecord(*created).Limits
	allocated := c.entry.Allocated.Limits
	if c.quotaExemption() != nil || (kubelet.CPULimit{}).IsRightRecord(allocated.CPU, *created) {
		first.CPU = cpuValue{}
	}
	if first.Memory == allocated.Memory {
		first.Memory = memoryValue{}
	}
	return first
}
