package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// SafeToEvictKey is Cluster Autoscaler's annotation on a pod.
const SafeToEvictKey = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// Budget is what the controller keeps of a PodDisruptionBudget. It never changes.
type Budget struct {
	namespace, name string
	// blocks selects the pods that may not be evicted now. It is nil if the budget allows a disruption.
	blocks labels.Selector
}

// BudgetOf returns what is kept of a PodDisruptionBudget.
func BudgetOf(budget *policyv1.PodDisruptionBudget) *Budget {
	kept := &Budget{namespace: budget.Namespace, name: budget.Name}
	if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && budget.Status.DisruptionsAllowed == 0 {
		kept.blocks = selector
	}
	return kept
}

// undisruptedUntil returns when a pod's karpenter.sh/do-not-disrupt ends, in seconds since 1970. The agent's is the hold itself.
// https://github.com/kubernetes-sigs/karpenter/blob/v1.15.2/pkg/utils/pod/scheduling.go (IsDoNotDisruptActive)
func undisruptedUntil(pod *corev1.Pod) int64 {
	const forEver = 1 << 62
	value := pod.Annotations[actuals.KarpenterHoldKey]
	lasts, err := time.ParseDuration(value)
	isAgent := pod.Labels["app.kubernetes.io/name"] == "actuary"
	switch {
	case pod.DeletionTimestamp != nil:
		return 0
	case value == "true":
		return forEver
	case err != nil || isAgent:
		return 0
	case pod.Status.StartTime == nil:
		return forEver
	default:
		return pod.Status.StartTime.Add(lasts).Unix()
	}
}

// obstacleOn says why the autoscaler would not use a grant, or returns the zero Kept. What depends on the autoscaler's
// flags is left out, and the grant then expires.
func (p *Planner) obstacleOn(s *site, search *search) Kept {
	isAutoscalers := !s.isKarpenters() && slices.Contains(s.figures.Hold.Against, actuals.ClusterAutoscaler)
	if s.keptBy != "" {
		return Kept{Blocked, "someone else has set " + s.keptBy + " on the node"}
	}
	for _, pod := range s.pods {
		if search.now.Unix() < pod.undisruptedUntil {
			return Kept{Blocked, fmt.Sprintf("pod %s has the annotation %s", pod.name, actuals.KarpenterHoldKey)}
		}
		if pod.isUnsafeToEvict && isAutoscalers {
			return Kept{Blocked, fmt.Sprintf(`pod %s has the annotation %s: "false"`, pod.name, SafeToEvictKey)}
		}
	}
	if used := s.utilization(); isAutoscalers && used >= p.config.UtilizationThreshold {
		return Kept{AboveThreshold, fmt.Sprintf("its pods ask for %.0f%% of it, and Cluster Autoscaler removes only nodes below %.0f%%", 100*used, 100*p.config.UtilizationThreshold)}
	}
	for _, pod := range s.moving {
		if budget := search.budgetThatBlocks(pod); budget != nil {
			return Kept{Blocked, fmt.Sprintf("the PodDisruptionBudget %s allows no eviction of pod %s", budget.name, pod.name)}
		}
	}
	return Kept{}
}

func (s *search) budgetThatBlocks(pod *Pod) *Budget {
	budgets := s.blockingBudgets[pod.name.Namespace]
	if len(budgets) == 0 {
		return nil
	}
	s.work += workPerUnpacking + len(budgets)*workPerMatch
	podLabels := labels.Set(pod.labels.unpack().Labels)
	for _, budget := range budgets {
		if budget.blocks.Matches(podLabels) {
			return budget
		}
	}
	return nil
}

// utilization is the larger of the shares of CPU and memory that pods ask for. Placeholders go when the node is released.
func (s *site) utilization() float64 {
	used := subtract(s.allocatable.Amounts, s.free.Add(s.reserved()))
	return max(float64(used.CPU)/float64(s.allocatable.CPU), float64(used.Memory)/float64(s.allocatable.Memory))
}
