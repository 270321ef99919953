package resize

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// Why a pod is not repaired.
const (
	WouldRestart  predict.Code = "WouldRestart"
	KnownWriter   predict.Code = "KnownWriter"
	Flapping      predict.Code = "Flapping"
	WouldNotHelp  predict.Code = "WouldNotHelp"
	CouldKill     predict.Code = "CouldKill"
	BeingResized  predict.Code = "BeingResized"
	FaultUnseen   predict.Code = "FaultUnseen"
	NoSmallResize predict.Code = "NoSmallResize"
)

// fault is a wrong value in the cgroup of a container, or with no container in that of the pod.
type fault struct {
	container        string
	field            report.Field
	expected, actual string
	isMeant, flaps   bool
	// usage is nil if it is not known.
	usage *report.Evidence
}

func isWrongValue(reason actuals.Reason) bool {
	return reason == actuals.KernelMismatch || reason == actuals.RuntimeMismatch || reason == actuals.PodCgroupMismatch
}

// faultsOf returns a pod's wrong values, or why it has one that cannot be made out.
func faultsOf(pod verdict.PodResult) ([]fault, predict.Note) {
	var faults []fault
	if pod.Report != nil {
		for _, finding := range pod.Report.Findings {
			if isWrongValue(finding.Reason) && !pod.Report.Pods[0].Enforced {
				faults = append(faults, fault{
					container: finding.Container, field: finding.Field, expected: finding.Expected, actual: finding.Actual,
					isMeant: finding.KnownWriter != "", flaps: finding.Flapping, usage: usageOf(&pod.Report.Pods[0], finding.Container),
				})
			}
		}
		return faults, predict.Note{}
	}
	if !isWrongValue(pod.Reason) {
		return nil, predict.Note{}
	}
	for _, line := range pod.FindingLines() {
		parts := faultLine.FindStringSubmatch(line)
		if parts == nil {
			return nil, note(FaultUnseen, "its condition does not show all that is wrong; with the Role actuary-diagnose the agent can be asked")
		}
		faults = append(faults, fault{
			container: parts[1], field: report.Field(parts[2]), expected: parts[3], actual: parts[4],
			isMeant: strings.Contains(line, "is known to change it"), flaps: strings.Contains(line, "keeps changing"),
		})
	}
	return faults, predict.Note{}
}

// faultLine reads a line of the condition's message, which is all that a user with only the role edit has. A line of
// another form refuses the repair.
var faultLine = regexp.MustCompile(`^(?:container (\S+): )?(\S+) (?:is allocated as|should be) (\S+), but [^;]* (?:has|applied) ([^\s;]+)`)

func usageOf(pod *report.Pod, container string) *report.Evidence {
	group := pod.Cgroup
	if i := slices.IndexFunc(pod.Containers, func(c report.Container) bool { return c.Name == container }); i >= 0 {
		group = pod.Containers[i].Cgroup
	}
	if group == nil {
		return nil
	}
	return group.Evidence
}

func note(code predict.Code, format string, args ...any) predict.Note {
	return predict.Note{Code: code, Message: fmt.Sprintf(format, args...)}
}

// objectionTo returns why no resize must be made to mend a pod's faults, or the zero Note.
func objectionTo(pod *corev1.Pod, faults []fault) predict.Note {
	if !kubelet.ResizeOf(pod).IsSettled() {
		return note(BeingResized, "the pod is being resized")
	}
	for _, container := range kubelet.Containers(pod) {
		if container.RunsThroughout() && !container.IsRunning() {
			return note(WouldNotHelp, "container %s is not running, and kubelet then may not write the pod's cgroup; re-create the pod", container.Name)
		}
	}
	for _, f := range faults {
		isWritten := f.field == report.CPURequest || f.field == report.CPULimit || f.field == report.MemoryLimit
		switch {
		case f.isMeant:
			return note(KnownWriter, "it would undo the %s that a known writer has set", f.field)
		case f.flaps:
			return note(Flapping, "something keeps changing its %s, and would again", f.field)
		case !isWritten:
			return note(WouldNotHelp, "a resize does not mend %s; `kubectl actuary explain` has the next step", f.field)
		case f.expected == actuals.Unlimited[actuals.Bytes]().String():
			return note(WouldNotHelp, "its %s should be lifted, and a resize lifts no limit; re-create the pod", f.field)
		case f.field == report.MemoryLimit:
			if objection := f.dangerOfKill(); objection.Code != "" {
				return objection
			}
		}
	}
	return predict.Note{}
}

// dangerOfKill guards against a lower memory limit. kubelet takes it for the one that is there, and so does not look at usage.
func (f fault) dangerOfKill() predict.Note {
	var expected, actual actuals.Value[actuals.Bytes]
	if expected.UnmarshalText([]byte(f.expected)) != nil || actual.UnmarshalText([]byte(f.actual)) != nil || actual.IsAbsent() {
		return note(FaultUnseen, "it is not known whether the repair would lower the memory limit")
	}
	limit, _ := expected.Get()
	switch {
	case actual.Less(expected):
		return predict.Note{}
	case f.usage == nil:
		return note(CouldKill, "it would lower the memory limit to %s, and to see the usage takes the Role actuary-diagnose", limit)
	case f.usage.MemoryUsage > limit-limit/10:
		// Usage can grow between the reading and the update, so a tenth is kept in hand.
		return note(CouldKill, "it would lower the memory limit to %s, with %s in use", limit, f.usage.MemoryUsage)
	default:
		return predict.Note{}
	}
}
