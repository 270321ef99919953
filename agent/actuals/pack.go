package actuals

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Figures is the requests to pack a pod by.
type Figures struct {
	// Corrected is for the pod where it is. It is never less than kube-scheduler counts.
	Corrected Amounts
	// Replacement is for a pod that is created in its place. It is never less than Corrected.
	Replacement Amounts
	// Fresh says that the agent vouches for them. If it does not, they are still the best that is known.
	Fresh bool
}

// For returns the figures for a pod on a node. With an error, which is one of Read's, they are the scheduler's.
func For(node *corev1.Node, pod *corev1.Pod, now time.Time) (Figures, error) {
	counted := schedulerRequests(pod)
	figures := Figures{Corrected: counted, Replacement: counted}
	published, err := Read(node, now)
	if err != nil || published.Expired(now) {
		return figures, err
	}
	entry, listed := published.Pod(pod.UID)
	figures.Corrected = counted.Max(entry.Corrected)
	figures.Replacement = figures.Corrected.Max(entry.Replacement)
	onNode := pod.Spec.NodeName == node.Name
	mayBeOmitted := !listed && published.Omitted > 0
	figures.Fresh = published.Current(now) && published.Covers(pod.UID, pod.Generation) && onNode && !mayBeOmitted
	return figures, nil
}

// schedulerRequests is what kube-scheduler 1.37 counts, DRA aside, or more for pod-level resources. It is written
// out, and tested against the scheduler's own function, so that this package needs no other Kubernetes module.
func schedulerRequests(pod *corev1.Pod) Amounts {
	infeasible := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodResizePending && c.Reason == corev1.PodReasonInfeasible
	})
	spec := func(requests corev1.ResourceList) Amounts {
		if infeasible {
			return Amounts{}
		}
		return amountsOf(requests)
	}
	total := sum(pod, func(c *corev1.Container, _ corev1.ContainerStatus) Amounts { return spec(c.Resources.Requests) })
	reported := amountsOf(pod.Status.AllocatedResources)
	if pod.Status.Resources != nil {
		reported = reported.Max(amountsOf(pod.Status.Resources.Requests))
	}
	if pod.Status.AllocatedResources != nil && pod.Status.Resources != nil && pod.Status.Resources.Requests != nil {
		total = total.Max(reported)
	} else {
		total = total.Max(sum(pod, func(c *corev1.Container, status corev1.ContainerStatus) Amounts {
			return amountsOr(status.AllocatedResources, spec(c.Resources.Requests))
		})).Max(sum(pod, func(c *corev1.Container, status corev1.ContainerStatus) Amounts {
			allocated := amountsOr(status.AllocatedResources, spec(c.Resources.Requests))
			if status.Resources == nil {
				return allocated
			}
			return amountsOr(status.Resources.Requests, allocated)
		}))
	}
	if podLevel := pod.Spec.Resources; podLevel != nil && len(podLevel.Requests) > 0 {
		total = total.Max(amountsOf(podLevel.Requests))
		if pod.Status.Resources != nil {
			total = total.Max(reported)
		}
	}
	return total.Add(amountsOf(pod.Spec.Overhead))
}

// sum is the larger of all containers that run together, and each init container with the sidecars before it.
func sum(pod *corev1.Pod, requests func(*corev1.Container, corev1.ContainerStatus) Amounts) Amounts {
	statuses := map[string]corev1.ContainerStatus{}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		statuses[status.Name] = status
	}
	var running, peak Amounts
	for i := range pod.Spec.InitContainers {
		c := &pod.Spec.InitContainers[i]
		with := running.Add(requests(c, statuses[c.Name]))
		if peak = peak.Max(with); c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			running = with
		}
	}
	for i := range pod.Spec.Containers {
		running = running.Add(requests(&pod.Spec.Containers[i], statuses[pod.Spec.Containers[i].Name]))
	}
	return running.Max(peak)
}

func amountsOf(list corev1.ResourceList) Amounts {
	return Amounts{CPU: FromQuantity[Millicores](list[corev1.ResourceCPU]), Memory: FromQuantity[Bytes](list[corev1.ResourceMemory])}
}

func amountsOr(list corev1.ResourceList, fallback Amounts) Amounts {
	if list == nil {
		return fallback
	}
	return amountsOf(list)
}
