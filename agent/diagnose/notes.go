package diagnose

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// notesOn returns what is worth knowing about a pod, and is no fault.
func notesOn(pod *verify.PodResult, timeline []report.Change) []string {
	if pod.Observed.Object == nil {
		return nil
	}
	var notes []string
	note := func(text string) {
		if text != "" {
			notes = append(notes, text)
		}
	}
	for i := range pod.Runs {
		note(resizedWithoutRestart(pod, i, timeline))
		note(nestedCgroups(&pod.Runs[i], &pod.Containers[i]))
	}
	if !slices.ContainsFunc(pod.Candidates, func(finding *verify.Candidate) bool { return finding.Reason == actuals.OutOfMemory }) {
		note(limitInWrongUnit(pod))
	}
	note(mayLeaveItsCgroup(pod.Observed.Object))
	return notes
}

// resizedWithoutRestart is for a process that reads its limits once.
func resizedWithoutRestart(pod *verify.PodResult, i int, timeline []report.Change) string {
	container := &pod.Containers[i]
	if !container.Running || !kubelet.CanBeResized(pod.Observed.Object) || !pod.Resize.IsSettled() {
		return ""
	}
	first := pod.Runs[i].FirstLimits
	if known := pod.Runs[i].Runtime; known == nil || known.Creation == nil {
		firstOf := func(field report.Field) report.Value {
			finding := &verify.Candidate{Finding: report.Finding{Container: container.Name, Field: field}}
			if resizes := about(finding, pod, timeline).changesOfThisRun(report.InAllocation); len(resizes) > 0 {
				return resizes[0].From
			}
			return report.Value{}
		}
		first = actuals.Values{CPU: firstOf(report.CPULimit).CPU, Memory: firstOf(report.MemoryLimit).Memory}
	}
	now := container.Allocated.Limits
	var started []string
	if !first.Memory.IsAbsent() && first.Memory != now.Memory {
		started = append(started, "a memory limit of "+first.Memory.String())
	}
	if !first.CPU.IsAbsent() && first.CPU != now.CPU {
		started = append(started, "a CPU limit of "+first.CPU.String())
	}
	if len(started) == 0 {
		return ""
	}
	return fmt.Sprintf("Container %s started with %s, and was resized without a restart. "+
		"A process that sizes itself once at its start, such as a JVM, still goes by that.", container.Name, strings.Join(started, " and "))
}

func nestedCgroups(run *verify.Run, container *report.Container) string {
	if run.Cgroup == nil || run.Cgroup.Nested == nil {
		return ""
	}
	own := container.Kernel.Limits
	var limits []string
	if run.NestedLimits.Memory.Less(own.Memory) {
		limits = append(limits, run.NestedLimits.Memory.String()+" of memory")
	}
	if run.NestedLimits.CPU.Less(own.CPU) {
		limits = append(limits, run.NestedLimits.CPU.String()+" of CPU")
	}
	if len(limits) == 0 {
		return fmt.Sprintf("Container %s has made child cgroups of its own. None of them holds all its processes to a lower limit.", run.Name)
	}
	return fmt.Sprintf("Container %s has moved all its processes into a child cgroup that holds them to %s. That is its effective limit.",
		run.Name, strings.Join(limits, " and "))
}

// mayLeaveItsCgroup names a blind spot: only the cgroups under kubepods are read.
func mayLeaveItsCgroup(pod *corev1.Pod) string {
	isPrivileged := func(c corev1.Container) bool {
		return c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
	}
	if !slices.ContainsFunc(pod.Spec.Containers, isPrivileged) && !slices.ContainsFunc(pod.Spec.InitContainers, isPrivileged) {
		return ""
	}
	return "The pod is privileged, so it can move processes to a cgroup outside kubepods. Its limits would not hold those, and Actuary cannot see them."
}
