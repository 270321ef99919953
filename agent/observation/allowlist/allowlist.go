// Package allowlist cuts API objects down to the fields that Actuary uses.
//
// Objects pass through it before they are kept or written to a snapshot. That saves memory, and it means that
// no environment, command, mount or foreign annotation can leak from anywhere further on.
package allowlist

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/kubelet/crio"
	"github.com/kube-actuary/actuary/agent/vpa"
)

// Pod returns the used fields of a pod. The result shares maps with it.
func Pod(pod *corev1.Pod) *corev1.Pod {
	meta := objectMeta(pod.ObjectMeta, corev1.MirrorPodAnnotationKey, actuals.KarpenterHoldKey)
	for key, value := range pod.Annotations {
		if kept, isMark := vpa.Mark(key, value); isMark {
			metav1.SetMetaDataAnnotation(&meta, key, kept)
		}
		if crio.IsAnnotation(key) {
			metav1.SetMetaDataAnnotation(&meta, key, value)
		}
	}
	meta.Labels = pod.Labels
	meta.OwnerReferences = pod.OwnerReferences
	meta.ManagedFields = kubelet.ResizeEntries(pod)
	kept := &corev1.Pod{ObjectMeta: meta, Spec: podSpec(&pod.Spec), Status: podStatus(&pod.Status)}
	// All that matters is whether the pod has a DRA claim.
	if len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil {
		kept.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "any"}}
	}
	shareSizes(kept.Spec.InitContainers, kept.Status.InitContainerStatuses)
	shareSizes(kept.Spec.Containers, kept.Status.ContainerStatuses)
	return kept
}

// shareSizes has a status use its spec's maps where it only repeats them. Those maps are most of a pod's memory.
func shareSizes(containers []corev1.Container, statuses []corev1.ContainerStatus) {
	for i := range statuses {
		status := &statuses[i]
		j := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
		if j < 0 {
			continue
		}
		spec := &containers[j].Resources
		if len(spec.Requests) > 0 && maps.Equal(status.AllocatedResources, spec.Requests) {
			status.AllocatedResources = spec.Requests
		}
		if status.Resources != nil && maps.Equal(status.Resources.Requests, spec.Requests) && maps.Equal(status.Resources.Limits, spec.Limits) {
			status.Resources = spec
		}
	}
}

// Node returns the used fields of a node. The result shares maps with it.
func Node(node *corev1.Node) *corev1.Node {
	info := node.Status.NodeInfo
	meta := objectMeta(node.ObjectMeta, actuals.ActualsKey, actuals.StateKey, actuals.ValidUntilKey, actuals.HoldKey, actuals.AutoscalerHoldKey, actuals.ReleaseKey)
	meta.OwnerReferences = node.OwnerReferences
	return &corev1.Node{
		ObjectMeta: meta,
		Status: corev1.NodeStatus{
			Capacity:         node.Status.Capacity,
			Allocatable:      node.Status.Allocatable,
			DeclaredFeatures: node.Status.DeclaredFeatures,
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: info.KubeletVersion, ContainerRuntimeVersion: info.ContainerRuntimeVersion,
				KernelVersion: info.KernelVersion, Architecture: info.Architecture, Swap: info.Swap,
			},
		},
	}
}

func objectMeta(meta metav1.ObjectMeta, annotations ...string) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID,
		ResourceVersion: meta.ResourceVersion, Generation: meta.Generation, CreationTimestamp: meta.CreationTimestamp,
		DeletionTimestamp: meta.DeletionTimestamp, DeletionGracePeriodSeconds: meta.DeletionGracePeriodSeconds,
	}
	for key, value := range meta.Annotations {
		if slices.Contains(annotations, key) {
			metav1.SetMetaDataAnnotation(&kept, key, value)
		}
	}
	return kept
}

func each[T any](items []T, keep func(*T) T) []T {
	if len(items) == 0 {
		return nil
	}
	kept := make([]T, len(items))
	for i := range items {
		kept[i] = keep(&items[i])
	}
	return kept
}

func podSpec(spec *corev1.PodSpec) corev1.PodSpec {
	container := func(c *corev1.Container) corev1.Container {
		kept := corev1.Container{
			Name: c.Name, Resources: c.Resources, ResizePolicy: c.ResizePolicy, RestartPolicy: c.RestartPolicy, RestartPolicyRules: c.RestartPolicyRules,
		}
		if c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false) {
			kept.SecurityContext = &corev1.SecurityContext{Privileged: c.SecurityContext.Privileged}
		}
		return kept
	}
	return corev1.PodSpec{
		NodeName: spec.NodeName, RuntimeClassName: spec.RuntimeClassName, Overhead: spec.Overhead, Resources: spec.Resources,
		RestartPolicy: spec.RestartPolicy, Volumes: memoryVolumes(spec.Volumes),
		InitContainers: each(spec.InitContainers, container),
		Containers:     each(spec.Containers, container),
		EphemeralContainers: each(spec.EphemeralContainers, func(c *corev1.EphemeralContainer) corev1.EphemeralContainer {
			return corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: c.Name}}
		}),
	}
}

// memoryVolumes keeps only the emptyDirs that are backed by memory.
func memoryVolumes(volumes []corev1.Volume) []corev1.Volume {
	var kept []corev1.Volume
	for _, volume := range volumes {
		if volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumMemory {
			kept = append(kept, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{EmptyDir: volume.EmptyDir}})
		}
	}
	return kept
}

func podStatus(status *corev1.PodStatus) corev1.PodStatus {
	return corev1.PodStatus{
		Phase: status.Phase, QOSClass: status.QOSClass, ObservedGeneration: status.ObservedGeneration, StartTime: status.StartTime,
		Resize:    status.Resize,
		Resources: status.Resources, AllocatedResources: status.AllocatedResources,
		NodeAllocatableResourceClaimStatuses: status.NodeAllocatableResourceClaimStatuses,
		Conditions:                           each(status.Conditions, condition),
		InitContainerStatuses:                each(status.InitContainerStatuses, containerStatus),
		ContainerStatuses:                    each(status.ContainerStatuses, containerStatus),
		EphemeralContainerStatuses:           each(status.EphemeralContainerStatuses, containerStatus),
	}
}

func condition(c *corev1.PodCondition) corev1.PodCondition {
	kept := corev1.PodCondition{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}
	if c.Type == corev1.PodResizePending || c.Type == corev1.PodResizeInProgress || c.Type == actuals.EnforcedCondition {
		kept.Reason = c.Reason
		kept.Message = c.Message
		kept.ObservedGeneration = c.ObservedGeneration
	}
	if c.Type == corev1.DisruptionTarget {
		kept.Reason = c.Reason
	}
	return kept
}

func containerStatus(c *corev1.ContainerStatus) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: c.Name, ContainerID: c.ContainerID, RestartCount: c.RestartCount,
		Resources: c.Resources, AllocatedResources: c.AllocatedResources,
		State: state(c.State), LastTerminationState: state(c.LastTerminationState),
	}
}

// state drops the messages, which hold whatever the container last wrote.
func state(s corev1.ContainerState) corev1.ContainerState {
	kept := corev1.ContainerState{Running: s.Running}
	if s.Waiting != nil {
		kept.Waiting = &corev1.ContainerStateWaiting{Reason: s.Waiting.Reason}
	}
	if exit := s.Terminated; exit != nil {
		kept.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: exit.ExitCode, Reason: exit.Reason, StartedAt: exit.StartedAt, FinishedAt: exit.FinishedAt, ContainerID: exit.ContainerID,
		}
	}
	return kept
}
