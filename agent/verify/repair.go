package verify

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify/reason"
	"github.com/kube-actuary/actuary/cri"
)

// RepairObjection returns why the runtime must not be asked to apply a container's record again, or "" if it may.
// It needs a verdict that has been diagnosed, for the container's memory usage.
func (p *Pod) RepairObjection(container *report.Container) string {
	if !p.Seen.API || container.Runtime == (actuals.Resources{}) {
		return "it takes both the API and the runtime's record to know that the record is right"
	}
	if !reappliesSafely(p.runtime) {
		return fmt.Sprintf("only containerd 2.4 and later 2.x are known to apply their record again safely, and this is %q", runtimeName(p.runtime))
	}
	for _, finding := range p.Findings {
		switch {
		case finding.Class() == reason.Resize:
			return "the pod is being resized"
		case finding.Container != container.Name:
			// It is about the pod, or about another container.
		case finding.KnownWriter != "":
			return fmt.Sprintf("it would undo the %s that the known writer %s set", finding.Field, finding.KnownWriter)
		case finding.Flapping:
			return fmt.Sprintf("something keeps changing its %s", finding.Field)
		case finding.Class() == reason.Mismatch && finding.Reason != actuals.KernelMismatch:
			return "the runtime's record or status is wrong too"
		}
	}
	switch {
	case !container.Running || container.Cgroup == nil:
		return "the container is not running"
	case !container.RecordAgrees:
		return "the runtime's record is not the allocation"
	default:
		return memoryObjection(container)
	}
}

// memoryObjection guards against a lower limit, which the kernel would enforce by killing the container.
func memoryObjection(container *report.Container) string {
	limit, isLimited := container.Runtime.Limits.Memory.Get()
	if !isLimited || !container.Runtime.Limits.Memory.Less(container.Kernel.Limits.Memory) {
		return ""
	}
	evidence := container.Cgroup.Evidence
	if evidence == nil {
		return "it would lower the memory limit, and the usage is not known"
	}
	// Usage can grow between the reading and the update, so a tenth is kept in hand.
	if evidence.MemoryUsage > limit-limit/10 {
		return fmt.Sprintf("it would lower the memory limit to %s, and the container uses %s", limit, evidence.MemoryUsage)
	}
	return ""
}

func reappliesSafely(runtime cri.Version) bool {
	parsed, err := version.ParseGeneric(runtime.Version)
	return runtime.Name == "containerd" && err == nil && parsed.Major() == 2 && parsed.Minor() >= 4
}
