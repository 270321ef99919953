package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// resources is what a pod asks for, or what a node has free.
type resources struct {
	actuals.Amounts
	pods    int64
	storage int64
	// other has huge pages and extended resources. Copies share it, so it is never changed.
	other []otherResource
}

type otherResource struct {
	name   corev1.ResourceName
	amount int64
}

func resourcesOf(list corev1.ResourceList) resources {
	var r resources
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			r.CPU = actuals.FromQuantity[actuals.Millicores](quantity)
		case corev1.ResourceMemory:
			r.Memory = actuals.FromQuantity[actuals.Bytes](quantity)
		case corev1.ResourcePods:
			r.pods = quantity.Value()
		case corev1.ResourceEphemeralStorage:
			r.storage = quantity.Value()
		default:
			r.other = append(r.other, otherResource{name, quantity.Value()})
		}
	}
	return r
}

func (r *resources) amountOf(name corev1.ResourceName) int64 {
	for _, other := range r.other {
		if other.name == name {
			return other.amount
		}
	}
	return 0
}

// requestsOf returns what kube-scheduler counts for a pod.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/scheduler/framework/types.go (CalculateResource)
func requestsOf(pod *corev1.Pod) resources {
	requests := resourcesOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
		UseDRANodeAllocatableResourceClaimStatus:       true,
	}))
	requests.pods = 1
	return requests
}

func (r resources) minus(taken resources) resources {
	r.Amounts = subtract(r.Amounts, taken.Amounts)
	r.pods -= taken.pods
	r.storage -= taken.storage
	if len(taken.other) > 0 {
		r.other = slices.Clone(r.other)
		for i := range r.other {
			r.other[i].amount -= taken.amountOf(r.other[i].name)
		}
	}
	return r
}

// holds reports whether there is room for a pod. As in the scheduler, a request of zero fits even a node that is overcommitted.
func (r *resources) holds(asked *resources) bool {
	if asked.CPU > max(r.CPU, 0) || asked.Memory > max(r.Memory, 0) || asked.storage > max(r.storage, 0) || asked.pods > r.pods {
		return false
	}
	for _, other := range asked.other {
		if other.amount > max(r.amountOf(other.name), 0) {
			return false
		}
	}
	return true
}

func subtract(a, b actuals.Amounts) actuals.Amounts {
	return actuals.Amounts{CPU: a.CPU - b.CPU, Memory: a.Memory - b.Memory}
}

// excess returns by how much a is above b, for each resource.
func excess(a, b actuals.Amounts) actuals.Amounts { return subtract(a, b).Max(actuals.Amounts{}) }

func smaller(a, b actuals.Amounts) actuals.Amounts {
	return actuals.Amounts{CPU: min(a.CPU, b.CPU), Memory: min(a.Memory, b.Memory)}
}

func describe(a actuals.Amounts) string {
	return a.CPU.String() + " of CPU and " + a.Memory.String() + " of memory"
}
