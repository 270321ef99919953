package cluster

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Replicas is the pods of one workload.
type Replicas struct {
	// Workload is as kubectl prints it, such as deployment/web.
	Workload string
	Pods     []*corev1.Pod
	// Wanted is how many there should be, or 0 if the workload does not say.
	Wanted int
}

// ReplicasOf returns the pods of a pod's workload. A pod with no controller is a workload of its own.
func (c *Cluster) ReplicasOf(ctx context.Context, pod *corev1.Pod, owners Owners) (Replicas, error) {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil {
		return Replicas{Workload: "pod/" + pod.Name, Pods: []*corev1.Pod{pod}}, nil
	}
	replicas := Replicas{Workload: controller.Kind + " " + controller.Name}
	among := scope{namespace: pod.Namespace}
	if workload := owners.WithTemplate(); workload != nil {
		selector, err := podSelectorOf(workload.object)
		if err != nil {
			return Replicas{}, fmt.Errorf("%s: %w", workload.Name, err)
		}
		among.labels = selector
		among.workload = workload.object
		replicas = Replicas{Workload: workload.Name, Wanted: replicasOf(workload.object)}
	}
	_, err := c.eachPod(ctx, among, func(other *corev1.Pod) error {
		if its := metav1.GetControllerOfNoCopy(other); among.workload != nil || (its != nil && its.UID == controller.UID) {
			replicas.Pods = append(replicas.Pods, other)
		}
		return nil
	})
	return replicas, err
}

// Budgets returns the PodDisruptionBudgets of a namespace.
func (c *Cluster) Budgets(ctx context.Context, namespace string) ([]*policyv1.PodDisruptionBudget, error) {
	var budgets []*policyv1.PodDisruptionBudget
	_, err := each(ctx, c.client.PolicyV1().PodDisruptionBudgets(namespace).List, metav1.ListOptions{}, func(budget *policyv1.PodDisruptionBudget) error {
		budgets = append(budgets, budget)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing PodDisruptionBudgets: %w", err)
	}
	return budgets, nil
}

// MayUseOldTemplate reports whether the workload is a StatefulSet that makes some pods from an earlier template.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/controller/statefulset/stateful_set_utils.go (newVersionedStatefulSetPod)
func (w *Workload) MayUseOldTemplate() bool {
	var set appsv1.StatefulSet
	if w.Kind != appsv1.SchemeGroupVersion.WithKind("StatefulSet").GroupKind() {
		return false
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(w.object.Object, &set) != nil {
		return true
	}
	strategy := set.Spec.UpdateStrategy
	updatesAll := strategy.RollingUpdate != nil && (strategy.RollingUpdate.Partition == nil || *strategy.RollingUpdate.Partition == 0)
	isRolledOut := set.Status.CurrentRevision == set.Status.UpdateRevision && !controllerLags(w.object)
	return strategy.Type != appsv1.OnDeleteStatefulSetStrategyType && !updatesAll && !isRolledOut
}
