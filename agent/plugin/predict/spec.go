package predict

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// Containers returns the specs of a pod's init containers and containers, for the caller to change.
func Containers(pod *corev1.Pod) []*corev1.Container {
	var all []*corev1.Container
	for i := range pod.Spec.InitContainers {
		all = append(all, &pod.Spec.InitContainers[i])
	}
	for i := range pod.Spec.Containers {
		all = append(all, &pod.Spec.Containers[i])
	}
	return all
}

// Set changes the requests and limits that size has, and leaves the others.
func Set(requirements *corev1.ResourceRequirements, size actuals.Resources) {
	merged := func(old, added corev1.ResourceList) corev1.ResourceList {
		all := corev1.ResourceList{}
		maps.Copy(all, old)
		maps.Copy(all, added)
		return all
	}
	added := kubelet.RequirementsOf(size)
	requirements.Requests = merged(requirements.Requests, added.Requests)
	requirements.Limits = merged(requirements.Limits, added.Limits)
}

// Matches reports whether a pod has each size that a template sets. What the template leaves open, admission may have filled in.
func Matches(pod *corev1.Pod, template *corev1.PodTemplateSpec) bool {
	return !ChangesSpec(pod, WithTemplate(pod, template))
}

// WithTemplate returns a copy of a pod with the sizes that a template sets.
func WithTemplate(pod *corev1.Pod, template *corev1.PodTemplateSpec) *corev1.Pod {
	sized := pod.DeepCopy()
	for _, from := range slices.Concat(template.Spec.InitContainers, template.Spec.Containers) {
		for _, to := range Containers(sized) {
			if to.Name == from.Name {
				Set(&to.Resources, kubelet.Defaulted(kubelet.ResourcesOf(&from.Resources)))
			}
		}
	}
	if template.Spec.Resources != nil && sized.Spec.Resources != nil {
		Set(sized.Spec.Resources, kubelet.ResourcesOf(template.Spec.Resources))
	}
	return sized
}

// ChangesSpec reports whether two specs of a pod differ in a size.
func ChangesSpec(before, after *corev1.Pod) bool {
	isSame := func(a, b kubelet.Container) bool { return kubelet.ResourcesOf(&a.Spec) == kubelet.ResourcesOf(&b.Spec) }
	return kubelet.PodLevel(before) != kubelet.PodLevel(after) || !slices.EqualFunc(kubelet.Containers(before), kubelet.Containers(after), isSame)
}

// RestartsFor reports whether a container's resizePolicy is to restart when a resource is resized.
func RestartsFor(pod *corev1.Pod, name string, resource corev1.ResourceName) bool {
	policy := corev1.ContainerResizePolicy{ResourceName: resource, RestartPolicy: corev1.RestartContainer}
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return c.Name == name && slices.Contains(c.ResizePolicy, policy)
	})
}

// RestartsOf names the running containers that kubelet restarts to give a pod the sizes of another.
func RestartsOf(before, after *corev1.Pod) []string {
	return newResize(Input{Before: before, After: after}).restarts()
}
