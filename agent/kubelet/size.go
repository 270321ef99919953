package kubelet

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
)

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
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/scheduler/framework/types.go
func SchedulerRequests(pod *corev1.Pod) actuals.Amounts {
	return Requests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
		UseDRANodeAllocatableResourceClaimStatus:       true,
	})
}
