package kubelet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/report"
)

// UID returns the UID by which kubelet names a pod's cgroup and sandbox. A mirror pod's own is not it.
func UID(pod *corev1.Pod) string {
	if uid := pod.Annotations[corev1.MirrorPodAnnotationKey]; uid != "" {
		return uid
	}
	return string(pod.UID)
}

// IsMirror reports whether the Pod only stands for a static pod.
func IsMirror(pod *corev1.Pod) bool { return pod.Annotations[corev1.MirrorPodAnnotationKey] != "" }

// IsFinished reports whether the pod will run no container again.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Container is a container's spec and status.
type Container struct {
	Name string
	Kind report.Kind
	Spec corev1.ResourceRequirements
	// Status is empty until kubelet has reported on the container.
	Status corev1.ContainerStatus

	// restartPolicy is the container's own, or else the pod's. restartRules come before it.
	restartPolicy corev1.RestartPolicy
	restartRules  []corev1.ContainerRestartRule
}

// ID returns the runtime's ID of the container's current or last run, or "".
func (c Container) ID() string {
	_, id, _ := strings.Cut(c.Status.ContainerID, "://")
	return id
}

// IsRunning reports whether kubelet last saw the container running.
func (c Container) IsRunning() bool { return c.Status.State.Running != nil }

// RunsThroughout reports whether the container is one of those that run for as long as their pod.
func (c Container) RunsThroughout() bool { return c.Kind == report.App || c.Kind == report.Sidecar }

// LastExit returns how the container's last run ended, or nil if none has.
func (c Container) LastExit() *corev1.ContainerStateTerminated {
	return cmp.Or(c.Status.State.Terminated, c.Status.LastTerminationState.Terminated)
}

// RestartsAfter reports whether kubelet runs the container again when it has ended with an exit code. It mirrors
// ContainerShouldRestart. Only a sidecar has a policy of its own before 1.34.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/api/v1/pod/util.go
func (c Container) RestartsAfter(exitCode int32) bool {
	matches := func(rule corev1.ContainerRestartRule) bool {
		codes := rule.ExitCodes
		return codes != nil && slices.Contains(codes.Values, exitCode) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn)
	}
	switch {
	case c.Kind == report.Ephemeral, c.Kind == report.Init && exitCode == 0:
		return false
	case slices.ContainsFunc(c.restartRules, matches):
		return true
	case c.restartPolicy == corev1.RestartPolicyOnFailure:
		return exitCode != 0
	default:
		return c.restartPolicy != corev1.RestartPolicyNever
	}
}

// WasOOMKilled reports whether the kernel ended the container's last run for lack of memory.
func (c Container) WasOOMKilled() bool {
	exit := c.LastExit()
	return exit != nil && exit.Reason == "OOMKilled"
}

// Containers returns a pod's containers in the order in which they start.
func Containers(pod *corev1.Pod) []Container {
	all := make([]Container, 0, len(pod.Spec.InitContainers)+len(pod.Spec.Containers))
	add := func(spec *corev1.Container, kind report.Kind, statuses []corev1.ContainerStatus) {
		container := Container{Name: spec.Name, Kind: kind, Spec: spec.Resources, restartPolicy: pod.Spec.RestartPolicy, restartRules: spec.RestartPolicyRules}
		if spec.RestartPolicy != nil {
			container.restartPolicy = corev1.RestartPolicy(*spec.RestartPolicy)
		}
		for i := range statuses {
			if statuses[i].Name == spec.Name {
				container.Status = statuses[i]
			}
		}
		all = append(all, container)
	}
	for i := range pod.Spec.InitContainers {
		spec := &pod.Spec.InitContainers[i]
		kind := report.Init
		if spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			kind = report.Sidecar
		}
		add(spec, kind, pod.Status.InitContainerStatuses)
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i], report.App, pod.Status.ContainerStatuses)
	}
	for i := range pod.Spec.EphemeralContainers {
		add(&corev1.Container{Name: pod.Spec.EphemeralContainers[i].Name}, report.Ephemeral, pod.Status.EphemeralContainerStatuses)
	}
	return all
}

// ResizeSubresource is the name under which managedFields records a resize.
const ResizeSubresource = "resize"

// LastResize returns when the pod's size was last changed in its spec, or zero if the Pod does not say.
func LastResize(pod *corev1.Pod) time.Time {
	var last time.Time
	for _, entry := range pod.ManagedFields {
		if entry.Subresource == ResizeSubresource && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

// LastChange returns when the pod or one of its containers last started, stopped or was resized.
func LastChange(pod *corev1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	note := func(at time.Time) {
		if at.After(last) {
			last = at
		}
	}
	note(LastResize(pod))
	if pod.Status.StartTime != nil {
		note(pod.Status.StartTime.Time)
	}
	for _, condition := range pod.Status.Conditions {
		// A type with a prefix, such as actuary/Enforced, is not kubelet's.
		if !strings.Contains(string(condition.Type), "/") {
			note(condition.LastTransitionTime.Time)
		}
	}
	for _, c := range Containers(pod) {
		if running := c.Status.State.Running; running != nil {
			note(running.StartedAt.Time)
		}
		if terminated := c.Status.State.Terminated; terminated != nil {
			note(terminated.FinishedAt.Time)
		}
	}
	return last
}
