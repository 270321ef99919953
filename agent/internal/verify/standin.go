package verify

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/cri"
)

// podsFromRuntime makes Pods whose spec is the runtime's record, so that without the API the same checks
// compare the runtime with the kernel.
func podsFromRuntime(runtime *Runtime) []*corev1.Pod {
	var pods []*corev1.Pod
	byUID := map[string]*corev1.Pod{}
	for _, container := range runtime.Containers {
		if container.State != cri.Running || container.Record == nil {
			continue
		}
		ref := container.Pod
		pod := byUID[ref.UID]
		if pod == nil {
			pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: types.UID(ref.UID)}}
			byUID[ref.UID], pods = pod, append(pods, pod)
		}
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: container.Name, Resources: kubelet.RequirementsOf(kubelet.FromRecord(*container.Record)),
		})
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, ContainerID: "cri://" + container.ID, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	return pods
}
