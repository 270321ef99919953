package workload

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/cluster"
)

// Explanation is a Result with all that the user's rights reveal.
type Explanation struct {
	Result
	// CheckErr says why some agents could not be asked. Their pods have the verdict of the API server.
	CheckErr error
}

// Explain returns the selected pods with their containers' sizes. It also asks the agents on the nodes of the worst
// pods for a report, or with everyNode all of them.
func Explain(ctx context.Context, source Cluster, selection cluster.Selection, everyNode bool) (Explanation, error) {
	var pods []Pod
	err := each(ctx, source, selection, func(object *corev1.Pod, pod Pod) {
		pod.Containers = containersOf(object)
		pods = append(pods, pod)
	})
	if err != nil {
		return Explanation{}, err
	}
	if len(pods) == 0 {
		return Explanation{}, errNoPods(selection)
	}
	sortWorstFirst(pods)
	most := mostChecks
	if everyNode {
		most = len(pods)
	}
	reports, checkErr := checkNodes(ctx, source, nodesOf(pods, most))
	for i := range pods {
		if node := reports[pods[i].Node]; node != nil {
			pods[i] = pods[i].withReport(node)
		}
	}
	return Explanation{Result: ResultOf(pods), CheckErr: checkErr}, nil
}

func errNoPods(selection cluster.Selection) error {
	return fmt.Errorf("found no pod for %s", selection)
}

// Examples returns the worst pod for each reason, as the pods of one workload mostly go wrong in the same way.
// If no pod differs it returns the first.
func (r Result) Examples() []Pod {
	var examples []Pod
	for _, pod := range r.Pods {
		isNew := !slices.ContainsFunc(examples, func(example Pod) bool { return example.Reason == pod.Reason })
		if len(examples) == 0 || (pod.Differs() && isNew) {
			examples = append(examples, pod)
		}
	}
	return examples
}

func containersOf(pod *corev1.Pod) []Container {
	statuses := map[string]corev1.ContainerStatus{}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		statuses[status.Name] = status
	}
	var containers []Container
	for _, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		status := statuses[spec.Name]
		container := Container{Name: spec.Name, Spec: resourcesOf(spec.Resources)}
		container.Allocated.Requests = valuesOf(status.AllocatedResources)
		if status.Resources != nil {
			container.Status = resourcesOf(*status.Resources)
		}
		containers = append(containers, container)
	}
	return containers
}

func resourcesOf(requirements corev1.ResourceRequirements) actuals.Resources {
	return actuals.Resources{Requests: valuesOf(requirements.Requests), Limits: valuesOf(requirements.Limits)}
}

func valuesOf(list corev1.ResourceList) actuals.Values {
	var values actuals.Values
	if cpu, ok := list[corev1.ResourceCPU]; ok {
		values.CPU = actuals.Of(actuals.FromQuantity[actuals.Millicores](cpu))
	}
	if memory, ok := list[corev1.ResourceMemory]; ok {
		values.Memory = actuals.Of(actuals.FromQuantity[actuals.Bytes](memory))
	}
	return values
}
