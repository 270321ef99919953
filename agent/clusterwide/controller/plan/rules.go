package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// rules says which nodes a pod may run on, room aside. It remembers its answers, as most pods share their rules with others.
type rules struct {
	targets []*site
	byName  map[string]*site
	// work is the search's count of its work.
	work       *int
	placements map[packed]*placement
	repellers  []repeller
	// object is reused for the scheduler's helper, which takes a whole Node.
	object corev1.Node
}

// placement is a node selector, a required node affinity and tolerations, with the answer for each target that was asked about.
type placement struct {
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	answers     []answer
	// spreads has only the topology keys of the pod's required spreads.
	spreads []corev1.TopologySpreadConstraint
}

type answer uint8

const (
	notAsked answer = iota
	allowed
	forbidden
)

// repeller is a term of required anti-affinity that running pods have. It keeps the pods that it selects out of their
// domains: with the topology key kubernetes.io/hostname, off their nodes.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/scheduler/framework/plugins/interpodaffinity/filtering.go
type repeller struct {
	// namespaces is nil for a term with a namespace selector, which is taken to select them all.
	namespaces  []string
	selector    labels.Selector
	topologyKey string
	// domains counts the pods that have the term, in each domain.
	domains map[string]int
	// of is what the term is part of.
	of packed
}

func newRules(v *view, targets []*site, work *int) *rules {
	r := &rules{targets: targets, byName: v.byName, work: work, placements: map[packed]*placement{}}
	sitesOf := map[packed][]*site{}
	for _, s := range v.sites {
		for _, pod := range s.pods {
			if pod.antiAffinity != (packed{}) {
				sitesOf[pod.antiAffinity] = append(sitesOf[pod.antiAffinity], s)
			}
		}
	}
	for antiAffinity, sites := range sitesOf {
		pod := antiAffinity.unpack()
		for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			r.repellers = append(r.repellers, newRepeller(term, antiAffinity, pod.Namespace, sites))
		}
	}
	return r
}

func newRepeller(term corev1.PodAffinityTerm, of packed, namespace string, sites []*site) repeller {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil {
		selector = labels.Everything()
	}
	r := repeller{selector: selector, topologyKey: term.TopologyKey, domains: map[string]int{}, of: of}
	if term.NamespaceSelector == nil {
		r.namespaces = term.Namespaces
		if len(r.namespaces) == 0 {
			r.namespaces = []string{namespace}
		}
	}
	for _, s := range sites {
		if domain, ok := s.labels[term.TopologyKey]; ok {
			r.domains[domain]++
		}
	}
	return r
}

// of returns a test of whether the pod may run on a target.
func (r *rules) of(pod *PodFacts) func(target int) bool {
	place := r.placementOf(pod)
	repellers := r.repellersOf(pod)
	home := r.byName[pod.node]
	return func(target int) bool {
		if place.answers[target] == notAsked {
			place.answers[target] = r.match(place, r.targets[target])
		}
		if place.answers[target] == forbidden || place.leavesItsDomain(home, r.targets[target]) {
			return false
		}
		*r.work += len(repellers) * workPerMatch
		return !slices.ContainsFunc(repellers, func(other *repeller) bool {
			domain, inOne := r.targets[target].labels[other.topologyKey]
			repelling := other.domains[domain]
			// A pod that leaves its node no longer keeps its own replacement out of that node's domain.
			if other.of == pod.antiAffinity && home != nil && home.labels[other.topologyKey] == domain {
				repelling--
			}
			return inOne && repelling > 0
		})
	}
}

// leavesItsDomain reports whether a pod with a required spread would change zone, or whatever else it is spread over. Its
// eviction leaves its own zone one short, so that may be the only one that the scheduler allows. Room elsewhere is then of
// no use, and the autoscaler adds a node.
func (p *placement) leavesItsDomain(home, target *site) bool {
	return home != nil && slices.ContainsFunc(p.spreads, func(spread corev1.TopologySpreadConstraint) bool {
		return home.labels[spread.TopologyKey] != target.labels[spread.TopologyKey]
	})
}

func (r *rules) placementOf(pod *PodFacts) *placement {
	if known := r.placements[pod.placement]; known != nil {
		return known
	}
	*r.work += len(r.targets)
	unpacked := pod.placement.unpack()
	place := &placement{
		affinity: nodeaffinity.GetRequiredNodeAffinity(unpacked), tolerations: unpacked.Spec.Tolerations, answers: make([]answer, len(r.targets)),
		spreads: unpacked.Spec.TopologySpreadConstraints,
	}
	r.placements[pod.placement] = place
	return place
}

func (r *rules) repellersOf(pod *PodFacts) []*repeller {
	var found []*repeller
	var podLabels labels.Set
	for i := range r.repellers {
		other := &r.repellers[i]
		*r.work++
		if other.namespaces != nil && !slices.Contains(other.namespaces, pod.name.Namespace) {
			continue
		}
		if podLabels == nil {
			podLabels = pod.labels.unpack().Labels
		}
		*r.work += workPerMatch
		if other.selector.Matches(podLabels) {
			found = append(found, other)
		}
	}
	return found
}

func (r *rules) match(place *placement, target *site) answer {
	*r.work += workPerMatch
	r.object.Name = target.Name
	r.object.Labels = target.labels
	if matches, err := place.affinity.Match(&r.object); err != nil || !matches {
		return forbidden
	}
	bars := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	// The operators Lt and Gt are behind a feature gate. Without them, such a toleration tolerates nothing.
	const comparisonOperators = false
	if _, barred := schedulinghelper.FindMatchingUntoleratedTaint(klog.Background(), target.taints, place.tolerations, bars, comparisonOperators); barred {
		return forbidden
	}
	return allowed
}
