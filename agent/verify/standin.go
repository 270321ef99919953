package verify

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/cri"
)

// WithStandIn returns a pod's layers with a Pod whose spec is the runtime's record, so that without the API the same
// checks compare the runtime with the kernel. It returns nil if the runtime has no record of a running container.
func WithStandIn(layers *observation.PodLayers) *observation.PodLayers {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(layers.KubeletUID), Generation: 1}}
	for _, container := range layers.Containers() {
		if container.State != cri.Running || container.Record == nil {
			continue
		}
		pod.Namespace = container.Pod.Namespace
		pod.Name = container.Pod.Name
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: container.Name, Resources: kubelet.RequirementsOf(kubelet.FromRecord(*container.Record)),
		})
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, ContainerID: "cri://" + container.ID, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	if len(pod.Spec.Containers) == 0 {
		return nil
	}
	return &observation.PodLayers{KubeletUID: layers.KubeletUID, Object: pod, Cgroup: layers.Cgroup, Runtime: layers.Runtime}
}

// forgetMadeUpLayers blanks what a stand-in only copied from the runtime.
func (p *PodResult) forgetMadeUpLayers() {
	p.NotChecked = unverifiable("", APIUnreadable)
	p.Generation = 0
	p.Spec = actuals.Resources{}
	p.Allocated = actuals.Resources{}
	for i := range p.Containers {
		p.Containers[i].Spec = actuals.Resources{}
		p.Containers[i].Allocated = actuals.Resources{}
	}
}
