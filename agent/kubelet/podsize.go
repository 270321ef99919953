package kubelet

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Size is what kubelet asks of the kernel for one set of container resources.
type Size struct {
	// Pod is for the pod's cgroup, by the rule of kubelet 1.37. Its requests and limits are never absent.
	Pod actuals.Resources
	// PodLimitsBefore137 is by the rule of 1.33 to 1.36, which cap some pods that 1.37 leaves unlimited.
	PodLimitsBefore137 actuals.Values
	// Containers has the limits that each inherits from the pod. A request that is not set is absent.
	Containers map[string]actuals.Resources
}

// SizeOf returns the size of a pod with these containers in place of its own. It mirrors ResourceConfigForPod:
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/helpers_linux.go#L180
// https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/cm/helpers_linux.go#L127
func SizeOf(pod *corev1.Pod, containers []Container) Size {
	sized := &corev1.Pod{Spec: corev1.PodSpec{Resources: pod.Spec.Resources, Overhead: pod.Spec.Overhead}}
	size := Size{Containers: make(map[string]actuals.Resources, len(containers))}
	podLevel := PodLevel(pod).Limits
	var cpu, memory missingLimits
	for _, c := range containers {
		resources := ResourcesOf(&c.Spec)
		resources.Limits.CPU = limitOr(resources.Limits.CPU, podLevel.CPU)
		resources.Limits.Memory = limitOr(resources.Limits.Memory, podLevel.Memory)
		size.Containers[c.Name] = resources
		if c.Kind == report.Ephemeral {
			continue
		}
		cpu.note(c.Kind, IsLimit(resources.Limits.CPU))
		memory.note(c.Kind, IsLimit(resources.Limits.Memory))
		addContainer(&sized.Spec, c.Kind, c.Spec)
	}

	requests := Requests(sized, resourcehelper.PodResourcesOptions{})
	size.Pod.Requests = actuals.Values{CPU: actuals.Of(requests.CPU), Memory: actuals.Of(requests.Memory)}

	// PodLimits sums the limits that there are, whether or not kubelet would cap the pod.
	sum := valuesOf(resourcehelper.PodLimits(sized, resourcehelper.PodResourcesOptions{}))
	size.Pod.Limits = actuals.Values{CPU: podLimit(sum.CPU, cpu.any), Memory: podLimit(sum.Memory, memory.any)}
	size.PodLimitsBefore137 = actuals.Values{CPU: podLimit(sum.CPU, cpu.uncovered), Memory: podLimit(sum.Memory, memory.uncovered)}
	if pod.Status.QOSClass == corev1.PodQOSBestEffort {
		size.Pod.Limits = noLimits()
		size.PodLimitsBefore137 = noLimits()
	}
	return size
}

// missingLimits says whether containers lack a limit on one resource. It must get them in the order in which they start.
type missingLimits struct {
	// any says that some container has no limit. kubelet 1.37 then leaves the pod unlimited.
	any bool
	// uncovered leaves out an init container or sidecar that follows a sidecar with a limit. Up to 1.36 kubelet tests
	// the sum of the two, and so takes both for limited. Service meshes put their proxy first.
	uncovered         bool
	sawLimitedSidecar bool
}

func (m *missingLimits) note(kind report.Kind, hasLimit bool) {
	if hasLimit {
		m.sawLimitedSidecar = m.sawLimitedSidecar || kind == report.Sidecar
		return
	}
	m.any = true
	if kind == report.App || !m.sawLimitedSidecar {
		m.uncovered = true
	}
}

func podLimit[T actuals.Unit](sum actuals.Value[T], isUnlimited bool) actuals.Value[T] {
	if isUnlimited || !IsLimit(sum) {
		return actuals.Unlimited[T]()
	}
	return sum
}

func addContainer(spec *corev1.PodSpec, kind report.Kind, resources corev1.ResourceRequirements) {
	container := corev1.Container{Resources: resources}
	if kind == report.App {
		spec.Containers = append(spec.Containers, container)
		return
	}
	if kind == report.Sidecar {
		container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	spec.InitContainers = append(spec.InitContainers, container)
}
