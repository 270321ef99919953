package kubelet

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Size is what kubelet asks of the kernel for one set of container resources.
type Size struct {
	// Pod is for the pod's cgroup. Its requests and limits are never absent.
	Pod actuals.Resources
	// Containers has the limits that each inherits from the pod. A request that is not set is absent.
	Containers map[string]actuals.Resources
}

// SizeOf returns the size of a pod with these containers in place of its own.
func SizeOf(pod *corev1.Pod, containers []Container) Size {
	sized := &corev1.Pod{Spec: corev1.PodSpec{Resources: pod.Spec.Resources, Overhead: pod.Spec.Overhead}}
	size := Size{Containers: make(map[string]actuals.Resources, len(containers))}
	podLevel := PodLevel(pod).Limits
	allHaveCPU, allHaveMemory := true, true
	for _, c := range containers {
		resources := ResourcesOf(&c.Spec)
		resources.Limits.CPU = limitOr(resources.Limits.CPU, podLevel.CPU)
		resources.Limits.Memory = limitOr(resources.Limits.Memory, podLevel.Memory)
		size.Containers[c.Name] = resources
		if c.Kind == report.Ephemeral {
			continue
		}
		allHaveCPU = allHaveCPU && !resources.Limits.CPU.IsUnlimited()
		allHaveMemory = allHaveMemory && !resources.Limits.Memory.IsUnlimited()
		addContainer(&sized.Spec, c.Kind, c.Spec)
	}

	requests := Requests(sized, resourcehelper.PodResourcesOptions{})
	size.Pod.Requests = actuals.Values{CPU: actuals.Of(requests.CPU), Memory: actuals.Of(requests.Memory)}
	// PodLimits sums the limits that there are, but kubelet caps a pod only if none of its containers lacks one.
	limits := valuesOf(resourcehelper.PodLimits(sized, resourcehelper.PodResourcesOptions{}))
	size.Pod.Limits = noLimits()
	if allHaveCPU {
		size.Pod.Limits.CPU = limitOr(limits.CPU, size.Pod.Limits.CPU)
	}
	if allHaveMemory {
		size.Pod.Limits.Memory = limitOr(limits.Memory, size.Pod.Limits.Memory)
	}
	return size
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

// IsLimit reports whether a value limits anything. To kubelet a limit of zero is none.
func IsLimit[T actuals.Unit](value actuals.Value[T]) bool {
	amount, _ := value.Get()
	return amount > 0
}

func limitOr[T actuals.Unit](own, inherited actuals.Value[T]) actuals.Value[T] {
	switch {
	case IsLimit(own):
		return own
	case IsLimit(inherited):
		return inherited
	default:
		return actuals.Unlimited[T]()
	}
}

// PodLevel returns the resources that are set on the pod itself.
func PodLevel(pod *corev1.Pod) actuals.Resources { return ResourcesOf(pod.Spec.Resources) }

// ResourcesOf converts requirements as they stand: what is not set is absent.
func ResourcesOf(requirements *corev1.ResourceRequirements) actuals.Resources {
	if requirements == nil {
		return actuals.Resources{}
	}
	return actuals.Resources{Requests: valuesOf(requirements.Requests), Limits: valuesOf(requirements.Limits)}
}

// RequirementsOf is the inverse of ResourcesOf. Unlimited becomes not set.
func RequirementsOf(resources actuals.Resources) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: listOf(resources.Requests), Limits: listOf(resources.Limits)}
}

func valuesOf(list corev1.ResourceList) actuals.Values {
	return actuals.Values{
		CPU:    valueOf[actuals.Millicores](list, corev1.ResourceCPU),
		Memory: valueOf[actuals.Bytes](list, corev1.ResourceMemory),
	}
}

func valueOf[T actuals.Unit](list map[corev1.ResourceName]resource.Quantity, name corev1.ResourceName) actuals.Value[T] {
	if quantity, ok := list[name]; ok {
		return actuals.Of(actuals.FromQuantity[T](quantity))
	}
	return actuals.Value[T]{}
}

func listOf(values actuals.Values) corev1.ResourceList {
	list := corev1.ResourceList{}
	if cpu, ok := values.CPU.Get(); ok {
		list[corev1.ResourceCPU] = cpu.Quantity()
	}
	if memory, ok := values.Memory.Get(); ok {
		list[corev1.ResourceMemory] = memory.Quantity()
	}
	return list
}

// AmountsOf returns a list's CPU and memory, with zero for what is not set.
func AmountsOf(list corev1.ResourceList) actuals.Amounts {
	return actuals.Amounts{
		CPU:    actuals.FromQuantity[actuals.Millicores](list[corev1.ResourceCPU]),
		Memory: actuals.FromQuantity[actuals.Bytes](list[corev1.ResourceMemory]),
	}
}

// Requests sums a pod's requests with the scheduler's own function.
func Requests(pod *corev1.Pod, options resourcehelper.PodResourcesOptions) actuals.Amounts {
	return AmountsOf(resourcehelper.PodRequests(pod, options))
}

// SchedulerRequests returns what kube-scheduler 1.37 counts for a pod. With these options PodRequests counts
// the pod's overhead twice, and so does the scheduler.
func SchedulerRequests(pod *corev1.Pod) actuals.Amounts {
	return Requests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
		UseDRANodeAllocatableResourceClaimStatus:       true,
	})
}
