package condition

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/verify"
)

const (
	reasonEnforced = "Enforced"
	// longestMessage and longestDifferences together are within what the chart's admission policy allows, in characters.
	longestMessage     = 2400
	longestDifferences = 1600
	// longestList leaves room in the message for the cause and the next step.
	longestList = 1200
)

// verdict is what a condition says. The zero verdict is none.
type verdict struct {
	status          corev1.ConditionStatus
	reason, message string
	generation      int64
	// alarms identifies the pod's findings above info, and is empty if it has none.
	alarms string
	hidden hiding
}

// hiding is why the kernel could not be compared with the spec.
type hiding int

const (
	notHidden hiding = iota
	// containerDown shows in the Pod too, so nobody takes the pod to be fine.
	containerDown
	podHidden
	nodeHidden
)

func (v verdict) isBlind() bool { return v.hidden != notHidden }

// isLike reports whether two verdicts differ at most in their message.
func (v verdict) isLike(other verdict) bool {
	return v.status == other.status && v.reason == other.reason && v.generation == other.generation
}

// isAlarm is false for a known writer's change, which is also False.
func (v verdict) isAlarm() bool { return v.status == corev1.ConditionFalse && v.alarms != "" }

// verdictOn returns what a pod's condition should say, or the zero verdict if it should be left as it is.
func verdictOn(pod *track.JudgedPod, seesCgroups bool) verdict {
	object := pod.Observed.Object
	v := judge(pod)
	if v.status == "" {
		return verdict{}
	}
	if v.hidden == podHidden && !seesCgroups {
		v.hidden = nodeHidden
	}
	v.alarms = alarmsOf(pod)
	v.message = fmt.Sprintf("%.*s", longestMessage, v.message)
	if v.status == corev1.ConditionFalse {
		v.message = actuals.WithDifferences(v.message, differencesOf(pod.Findings), longestDifferences)
	}
	v.generation = object.Generation

	// Up to 1.33 the API server drops observedGeneration, and kubectl would then take an old True for a current one.
	// https://github.com/kubernetes/kubernetes/blob/v1.33.5/pkg/api/pod/util.go (dropDisabledPodStatusFields)
	if object.Status.ObservedGeneration == 0 && !kubelet.IsMirror(object) {
		v.generation = 0
		if v.status == corev1.ConditionTrue {
			v.status = corev1.ConditionUnknown
			v.reason = string(actuals.Unverifiable)
			v.message = "the kernel was last seen to enforce the spec, but Kubernetes before 1.34 cannot record which generation that was"
		}
	}
	return v
}

func judge(pod *track.JudgedPod) verdict {
	object := pod.Observed.Object
	if !pod.Seen.API {
		return verdict{}
	}
	// Deleting a pod raises its generation, and that is not worth a write unless the pod then fails to stop.
	if object.DeletionTimestamp != nil || kubelet.IsFinished(object) {
		return denial(pod, func(finding *report.Finding) bool { return finding.Reason == actuals.Lingering })
	}
	if resize := kubelet.ResizeOf(object); !resize.IsSettled() {
		// A wrong value says nothing about the new generation yet, as the resize may cure it.
		return denial(pod, func(finding *report.Finding) bool { return blocksResize(finding, resize, object) })
	}
	switch enforcement := pod.Enforcement; enforcement.Status {
	case verify.Enforced:
		return verdict{status: corev1.ConditionTrue, reason: reasonEnforced, message: "the kernel enforces the spec"}
	case verify.NotEnforced:
		return denial(pod, func(finding *report.Finding) bool { return finding == enforcement.Finding })
	case verify.NotChecked:
		return verdict{status: corev1.ConditionUnknown, reason: string(actuals.Unverifiable), message: enforcement.Finding.Message, hidden: hidingOf(object)}
	default:
		return verdict{}
	}
}

func hidingOf(pod *corev1.Pod) hiding {
	isDown := func(status corev1.ContainerStatus) bool { return status.State.Running == nil }
	if pod.Status.Phase != corev1.PodRunning || slices.ContainsFunc(pod.Status.ContainerStatuses, isDown) {
		return containerDown
	}
	return podHidden
}

func alarmsOf(pod *track.JudgedPod) string {
	var alarms strings.Builder
	for _, finding := range pod.Findings {
		if finding.IsAlarm() {
			fmt.Fprintln(&alarms, finding.Container, finding.Field, finding.Reason, finding.Severity)
		}
	}
	return alarms.String()
}

// blocksResize reports whether a finding keeps the pod's present generation from being applied. What kubelet said
// about an earlier generation does not: the new one may be the cure, as when an infeasible resize is taken back.
func blocksResize(finding *report.Finding, resize kubelet.Resize, pod *corev1.Pod) bool {
	isRefusalOfEarlierSpec := func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodResizePending && condition.ObservedGeneration > 0 && condition.ObservedGeneration < pod.Generation
	}
	switch {
	case finding.Class() != actuals.Resize || !finding.IsAlarm():
		return false
	case finding.Reason == actuals.ResizeStuck:
		return true
	default:
		return !resize.Unobserved && !slices.ContainsFunc(pod.Status.Conditions, isRefusalOfEarlierSpec)
	}
}

// denial returns False for the first of a pod's findings that matches, or no verdict if none does.
func denial(pod *track.JudgedPod, matches func(*report.Finding) bool) verdict {
	i := slices.IndexFunc(pod.Findings, matches)
	if i < 0 {
		return verdict{}
	}
	return verdict{status: corev1.ConditionFalse, reason: string(pod.Findings[i].Reason), message: messageOf(pod.Findings[i], pod.Findings)}
}

// messageOf gives a line to the worst finding, and one to each other alarm or wrong value. Then come the cause and the next step of the worst.
func messageOf(worst *report.Finding, all []*report.Finding) string {
	others := slices.DeleteFunc(slices.Clone(all), func(finding *report.Finding) bool {
		return finding == worst || (!finding.IsAlarm() && !finding.IsWrongValue())
	})
	slices.SortStableFunc(others, report.CompareHarm)
	message := lineOf(worst)
	for i, finding := range others {
		line := lineOf(finding)
		if len(message)+len(line) > longestList {
			message += fmt.Sprintf("\nand %d more", len(others)-i)
			break
		}
		message += "\n" + line
	}
	if worst.Explanation != "" {
		message += "\nCause: " + worst.Explanation
	}
	if worst.Advice != "" {
		message += "\nNext: " + worst.Advice
	}
	return message
}

func lineOf(finding *report.Finding) string {
	if finding.Container == "" {
		return finding.Message
	}
	return "container " + finding.Container + ": " + finding.Message
}
