package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// SafeToEvictKey is Cluster Autoscaler's annotation on a pod.
const SafeToEvictKey = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// Budget is what the controller keeps of a PodDisruptionBudget. It never changes.
type Budget struct {
	namespace, name string
	selector        labels.Selector
	// isSpent says that the budget allows no disruption now.
	isSpent bool
}

// BudgetOf returns what is kept of a PodDisruptionBudget.
func BudgetOf(budget *policyv1.PodDisruptionBudget) *Budget {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		selector = labels.Nothing()
	}
	return &Budget{namespace: budget.Namespace, name: budget.Name, selector: selector, isSpent: budget.Status.DisruptionsAllowed == 0}
}

// isDrainedByKarpenter reports whether Karpenter evicts a DaemonSet's pod, and so heeds its budget.
// https://github.com/kubernetes-sigs/karpenter/blob/v1.15.2/pkg/utils/pod/scheduling.go (IsEvictable)
func isDrainedByKarpenter(pod *corev1.Pod) bool {
	disrupted := &corev1.Taint{Key: karpenterTaint, Effect: corev1.TaintEffectNoSchedule}
	const comparisonOperators = false
	return pod.DeletionTimestamp == nil && !schedulinghelper.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, disrupted, comparisonOperators)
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
	for _, pod := range s.pods {
		if isEvicted := pod.moves || (pod.isDrainedDaemon && s.isKarpenters()); !isEvicted {
			continue
		}
		if kept := search.obstacleInBudgets(pod); kept != (Kept{}) {
			return kept
		}
	}
	return Kept{}
}

// obstacleInBudgets says why a pod's budgets allow no eviction. The API server evicts no pod that has two, whatever they allow.
// https://github.com/kubernetes-sigs/karpenter/blob/v1.15.2/pkg/utils/pdb/pdb.go (isEvictable)
func (s *search) obstacleInBudgets(pod *PodFacts) Kept {
	budgets := s.budgets[pod.name.Namespace]
	if len(budgets) == 0 {
		return Kept{}
	}
	s.work += workPerUnpacking + len(budgets)*workPerMatch
	podLabels := labels.Set(pod.labels.unpack().Labels)
	var own []*Budget
	for _, budget := range budgets {
		if budget.selector.Matches(podLabels) {
			own = append(own, budget)
		}
	}
	switch {
	case len(own) > 1:
		return Kept{Blocked, fmt.Sprintf("pod %s has %d PodDisruptionBudgets, and a pod with more than one cannot be evicted", pod.name, len(own))}
	case len(own) == 1 && own[0].isSpent:
		return Kept{Blocked, fmt.Sprintf("the PodDisruptionBudget %s allows no eviction of pod %s", own[0].name, pod.name)}
	default:
		return Kept{}
	}
}

// utilization is the larger of the shares of CPU and memory that pods ask for. Placeholders go when the node is released.
func (s *site) utilization() float64 {
	used := subtract(s.allocatable.Amounts, s.free.Add(s.reserved()))
	return max(float64(used.CPU)/float64(s.allocatable.CPU), float64(used.Memory)/float64(s.allocatable.Memory))
}
