package resize

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// This file has the checks that keep a workload up. A restart by resizePolicy is no eviction, so nothing else paces it.

// isAvailable reports whether a pod is Ready, and not about to be restarted by a resize that it has been given.
func isAvailable(pod *corev1.Pod) bool {
	return cluster.IsReady(pod) && !verdict.IsEnding(pod) && len(predict.RestartsOf(pod, pod)) == 0
}

// takesPodDown reports whether the write restarts or evicts a Ready pod, now or whenever kubelet admits it.
func (p *proposal) takesPodDown() bool {
	restarts := p.kind == resizing && p.Refusal == "" && len(predict.RestartsOf(p.Before, p.After)) > 0
	return cluster.IsReady(p.Before) && (restarts || p.kind == evicting)
}

// checkReplicas objects unless all the workload's other pods are there and Ready. A plan counts on those that it mends first.
func checkReplicas(p *proposal) []Objection {
	if !p.takesPodDown() {
		return nil
	}
	present := 0
	for _, other := range p.replicas.Pods {
		if verdict.IsEnding(other) {
			continue
		}
		present++
		if other.UID != p.Before.UID && !isAvailable(other) && p.earlier[other.UID] == nil {
			return object(WorkloadNotReady, "it would go down while %s, another pod of %s, is not Ready", other.Name, p.replicas.Workload)
		}
	}
	if present < p.replicas.Wanted {
		return object(WorkloadNotReady, "it would go down while %s has only %d of its %d pods", p.replicas.Workload, present, p.replicas.Wanted)
	}
	return nil
}

// checkBudgets objects unless each of the pod's PodDisruptionBudgets allows a disruption.
func checkBudgets(p *proposal) []Objection {
	if !p.takesPodDown() {
		return nil
	}
	if !p.hasBudgets {
		return object(BudgetUnseen, "it would go down, and you may not list the PodDisruptionBudgets of its namespace")
	}
	own := slices.DeleteFunc(slices.Clone(p.budgets), func(budget *policyv1.PodDisruptionBudget) bool { return !covers(budget, p.Before) })
	if len(own) > 1 && p.kind == evicting {
		return object(SeveralBudgets, "it has the PodDisruptionBudgets %s and %s, and the API server evicts no pod that has two", own[0].Name, own[1].Name)
	}
	for _, budget := range own {
		if !p.isAllowedBy(budget) {
			return object(BudgetForbids, "it would go down, and the PodDisruptionBudget %s allows no disruption", budget.Name)
		}
	}
	return nil
}

func covers(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}

func (p *proposal) isAllowedBy(budget *policyv1.PodDisruptionBudget) bool {
	status := budget.Status
	var mended int32
	for _, other := range p.replicas.Pods {
		if !cluster.IsReady(other) && !kubelet.IsFinished(other) && p.earlier[other.UID] != nil && covers(budget, other) {
			mended++
		}
	}
	willAllow := mended > 0 && status.CurrentHealthy+mended > status.DesiredHealthy
	return status.ObservedGeneration >= budget.Generation && (status.DisruptionsAllowed > 0 || willAllow)
}
