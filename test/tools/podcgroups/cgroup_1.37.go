//go:build kubernetes1.37 || kubernetes1.38

package main

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/kubelet/cm"
)

// podCgroup makes the calls of EnsureExists:
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/pod_container_manager_linux.go#L97
func podCgroup(pod *corev1.Pod, qos memoryQoS) *cm.ResourceConfig {
	const throttlingFactor = 0.9
	config := cm.ResourceConfigForPod(pod, enforceCPULimits, periodMicros, bool(qos), "TieredReservation")
	if qos == withMemoryQoS {
		cm.ApplyPodLevelMemoryHigh(pod, config, throttlingFactor)
	}
	return config
}
