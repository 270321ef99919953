package verify

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// Severity follows harm. Every wrong value is a finding, as a tolerance would hide a resize that was never applied. But
// one that harms nothing is info, and critical means that a workload has less than it was promised.

// A difference is negligible up to a hundredth of the expected value, and at most this.
const (
	negligibleMemory actuals.Bytes      = 1 << 20
	negligibleCPU    actuals.Millicores = 10
	// A weight moves in steps of one. From this weight on, a step is a twentieth or less.
	leastWeightWithSmallSteps cgroup.Weight = 20
)

// severityOf is for a wrong value. A request is no ceiling, so a workload can go on getting what it asked for.
func severityOf(finding *report.Finding) actuals.Severity {
	values := finding.Values
	isCeiling := finding.Field != report.CPURequest && finding.Field != report.MemoryRequest
	switch {
	case isNegligible(values.Expected.Memory, values.Actual.Memory, negligibleMemory):
		return actuals.Info
	case finding.Field == report.CPULimit && isNegligible(values.Expected.CPU, values.Actual.CPU, negligibleCPU):
		return actuals.Info
	case isCeiling && finding.IsShortfall():
		return actuals.Critical
	default:
		return actuals.Warning
	}
}

func isNegligible[T actuals.Unit](expected, actual actuals.Value[T], most T) bool {
	wanted, isWanted := expected.Get()
	held, isHeld := actual.Get()
	return isWanted && isHeld && max(wanted-held, held-wanted) <= min(wanted/100, most)
}

func isWeightNegligible(expected, actual cgroup.Weight) bool {
	return expected >= leastWeightWithSmallSteps && max(expected-actual, actual-expected) == 1
}

// isOutOfReach reports whether a limit that is too low is still more than the whole node has.
func (f *Facts) isOutOfReach(finding *Candidate) bool {
	capacity := kubelet.AmountsOf(f.capacity)
	cpu, _ := finding.Values.Actual.CPU.Get()
	memory, _ := finding.Values.Actual.Memory.Get()
	switch {
	case !finding.IsShortfall():
		return false
	case finding.Field == report.CPULimit:
		return capacity.CPU > 0 && cpu >= capacity.CPU
	case finding.Field == report.MemoryLimit, finding.Field == report.MemoryHigh:
		return capacity.Memory > 0 && memory >= capacity.Memory
	default:
		return false
	}
}

// lowerIfHarmless makes info of a candidate that harms nothing, or that a known writer has declared. pod is nil for the node.
func (f *Facts) lowerIfHarmless(finding *Candidate, pod *corev1.Pod) {
	if f.isOutOfReach(finding) {
		finding.Severity = actuals.Info
	}
	isMisplaced := finding.Reason == actuals.Leaked || finding.Detail == PodNotFound || finding.Detail == ContainerNotFound
	if f.KnownWriters == nil || (finding.Class() != actuals.Mismatch && !isMisplaced) {
		return
	}
	finding.KnownWriter = f.KnownWriters.Of(pod, cmp.Or(finding.Field, report.CgroupPlace))
	if finding.KnownWriter == "" {
		return
	}
	finding.Severity = actuals.Info
	// No layer is unreadable where a cgroup has been moved on purpose.
	finding.Layer = ""
	// A cgroup that is missing may only have exited, whoever is known to move it.
	if finding.Field != "" {
		finding.Settling = AtOnce
	}
}
