package reassert

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/cri"
)

// Refusal is a code for why the runtime must not be asked to apply a container's record again.
type Refusal string

// The refusals.
const (
	LayerUnread      Refusal = "LayerUnread"
	RuntimeUnproven  Refusal = "RuntimeUnproven"
	BeingResized     Refusal = "BeingResized"
	KnownWriter      Refusal = "KnownWriter"
	Flapping         Refusal = "Flapping"
	RecordIsWrong    Refusal = "RecordIsWrong"
	NotRunning       Refusal = "NotRunning"
	UsageUnknown     Refusal = "UsageUnknown"
	UsageIsNearLimit Refusal = "UsageIsNearLimit"
)

// refusalTexts lacks KnownWriter, whose text names the writer.
var refusalTexts = map[Refusal]string{
	LayerUnread:      "it takes both the API and the runtime's record to know that the record is right",
	RuntimeUnproven:  "only containerd 2.4 and later 2.x are known to apply their record again safely",
	BeingResized:     "the pod is being resized",
	Flapping:         "something keeps changing the container's cgroup",
	RecordIsWrong:    "the runtime's record or status is not the allocation",
	NotRunning:       "the container is not running",
	UsageUnknown:     "it would lower the memory limit, and the usage is not known",
	UsageIsNearLimit: "it would lower the memory limit to about what the container uses, or less",
}

func (r Refusal) text(pod *track.JudgedPod, container string) string {
	if r != KnownWriter {
		return refusalTexts[r]
	}
	i := slices.IndexFunc(pod.Findings, func(f *report.Finding) bool { return f.Container == container && f.KnownWriter != "" })
	return fmt.Sprintf("it would undo the %s that the known writer %s set", pod.Findings[i].Field, pod.Findings[i].KnownWriter)
}

// refusalFor returns "" if a container may be repaired.
func refusalFor(pod *track.JudgedPod, container *report.Container, runtime cri.Version) Refusal {
	if !pod.Seen.API || container.Runtime == (actuals.Resources{}) {
		return LayerUnread
	}
	if !reappliesSafely(runtime) {
		return RuntimeUnproven
	}
	for _, finding := range pod.Findings {
		switch {
		case finding.Class() == actuals.Resize:
			return BeingResized
		case finding.Container != container.Name:
			// It is about the pod, or about another container.
		case finding.KnownWriter != "":
			return KnownWriter
		case finding.Flapping:
			return Flapping
		case finding.Reason == actuals.RuntimeMismatch, finding.Reason == actuals.StatusMismatch:
			return RecordIsWrong
		}
	}
	switch {
	case !container.Running || container.Cgroup == nil:
		return NotRunning
	case !container.RecordAgrees:
		return RecordIsWrong
	default:
		return memoryRefusal(container)
	}
}

// memoryRefusal guards against a lower limit, which the kernel would enforce by killing the container.
func memoryRefusal(container *report.Container) Refusal {
	limit, isLimited := container.Runtime.Limits.Memory.Get()
	switch evidence := container.Cgroup.Evidence; {
	case !isLimited || !container.Runtime.Limits.Memory.Less(container.Kernel.Limits.Memory):
		return ""
	case evidence == nil:
		return UsageUnknown
	case evidence.MemoryUsage > limit-limit/10:
		// Usage can grow between the reading and the update, so a tenth is kept in hand.
		return UsageIsNearLimit
	default:
		return ""
	}
}

func reappliesSafely(runtime cri.Version) bool {
	parsed, err := version.ParseGeneric(runtime.Version)
	return runtime.Name == "containerd" && err == nil && parsed.Major() == 2 && parsed.Minor() >= 4
}
