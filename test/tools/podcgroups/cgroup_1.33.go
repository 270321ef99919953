//go:build kubernetes1.33 || kubernetes1.34 || kubernetes1.35

package main

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/kubelet/cm"
)

// podCgroup makes the call of EnsureExists:
// https://github.com/kubernetes/kubernetes/blob/v1.33.5/pkg/kubelet/cm/pod_container_manager_linux.go#L92
func podCgroup(pod *corev1.Pod, qos memoryQoS) *cm.ResourceConfig {
	return cm.ResourceConfigForPod(pod, enforceCPULimits, periodMicros, bool(qos))
}
