package verify

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// By default no cgroup file holds a memory request. With a memoryReservationPolicy it is in memory.min or memory.low.

func protectionFiles() []memoryFile { return []memoryFile{memoryMin, memoryLow} }

func (c *containerCheck) checkMemoryRequest() {
	allocated := c.entry.Allocated.Requests.Memory
	isProtected := false
	isRight := true
	for _, file := range protectionFiles() {
		expected := c.expectedProtection(file)
		if kubelet.IsLimit(expected) {
			isProtected = true
			c.entry.Kernel.Requests.Memory = file.value(*c.group)
			if record := c.record(); record != nil {
				c.entry.Runtime.Requests.Memory = recordedIn(*record, file)
			}
		}
		// Both files are one field, which gets one finding.
		if isRight && !c.pod.resize.IsMoving() {
			isRight = c.compareFile(file, expected)
		}
	}
	if c.pod.resize.IsMoving() {
		c.markUnseen(report.MemoryRequest)
	}
	if !isProtected && !allocated.IsAbsent() {
		c.entry.Unverified = append(c.entry.Unverified, report.MemoryRequest)
	}
	status := c.entry.Status.Requests.Memory
	if isRight && !status.IsAbsent() && !allocated.IsAbsent() && status != allocated {
		c.raiseWrongReport(report.MemoryRequest, report.InStatus, ofMemory(allocated), ofMemory(status))
	}
}

// expectedProtection is absent where nothing shows whether kubelet uses the file. The record says whether it does, and
// the allocation says how much: the record can be as stale as the kernel.
func (c *containerCheck) expectedProtection(file memoryFile) memoryValue {
	request := c.entry.Allocated.Requests.Memory
	if record := c.unifiedRecord(); record != nil {
		asked := recordedIn(*record, file)
		if kubelet.IsLimit(asked) {
			return cmp.Or(request, asked)
		}
		return c.orByRule(file, asked, request)
	}
	isNodesFile := c.pod.node.reservation.File(c.pod.pod.Status.QOSClass) == file.name
	if isNodesFile && kubelet.IsLimit(file.value(*c.group)) {
		return request
	}
	return memoryValue{}
}

// reservationClues names the policy that the container's request shows.
func (c *containerCheck) reservationClues() []Clue {
	request := c.entry.Allocated.Requests.Memory
	if !kubelet.IsLimit(request) || c.pod.resize.IsMoving() {
		return nil
	}
	holdsRequest := func(file memoryFile) bool {
		if record := c.unifiedRecord(); record != nil {
			return kubelet.IsLimit(recordedIn(*record, file))
		}
		return file.holds(c.pod.node, *c.group, request)
	}
	// Both policies put a Guaranteed pod's request in memory.min.
	mayBeTiered := c.pod.pod.Status.QOSClass == corev1.PodQOSGuaranteed && c.pod.node.Kubelet.Has(kubelet.HasTieredReservation)
	clue := Clue{kind: reservationPolicy, reservation: kubelet.NoReservation}
	switch {
	case holdsRequest(memoryLow), holdsRequest(memoryMin) && mayBeTiered:
		clue.reservation = kubelet.TieredReservation
	case holdsRequest(memoryMin):
		clue.reservation = kubelet.HardReservation
	}
	return []Clue{clue}
}

// checkMemoryRequest is for the pod's cgroup. A container's protection counts only as far as its pod's goes.
func (p *Check) checkMemoryRequest() {
	request := p.entry.Allocated.Requests.Memory
	for _, file := range protectionFiles() {
		if !p.isProtectedBy(file) {
			continue
		}
		held := file.value(p.cgroup.Group)
		p.entry.Kernel.Requests.Memory = held
		hasPodLevelRequest := !kubelet.PodLevel(p.pod).Requests.Memory.IsAbsent()
		protection := kubelet.MemoryLimit{Max: file.in(p.cgroup.Group), PageSize: p.node.PageSize}
		switch {
		case p.resize.IsMoving():
			p.markUnseen("", report.MemoryRequest)
		case file.holds(p.node, p.cgroup.Group, request):
			// It is right.
		case p.mayLag(hasPodLevelRequest) && spanFrom(p.runningSize().Requests.Memory).admits(protection):
			p.add(unverifiable(report.MemoryRequest, NotYetApplied))
		default:
			p.compareFile(file, request)
		}
		return
	}
}

// isProtectedBy reports whether kubelet puts this pod's request in a file. A pod from before the policy was turned on
// has it in none, and so have its containers.
func (p *Check) isProtectedBy(file memoryFile) bool {
	mayReserve := !p.node.knowsReservation || p.node.reservation != kubelet.NoReservation
	if mayReserve && kubelet.IsLimit(file.value(p.cgroup.Group)) {
		return true
	}
	return slices.ContainsFunc(p.containers, func(c *containerCheck) bool {
		return c.group != nil && kubelet.IsLimit(c.expectedProtection(file))
	})
}
