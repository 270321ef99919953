package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/act/hold/grant"
	"github.com/kube-actuary/actuary/agent/actuals"
)

// view is the cluster arranged by node, for one decision.
type view struct {
	now time.Time
	// sites is ordered by name.
	sites  []*site
	byName map[string]*site
	// waiting has the pods that have no node yet.
	waiting []*PodFacts
	// budgets is by namespace.
	budgets map[string][]*Budget
}

// site is a node with what is on it.
type site struct {
	*Node
	pods []*PodFacts
	// moving has those of pods that need room elsewhere if the node is removed.
	moving       []*PodFacts
	placeholders []*Placeholder
	// free is what the scheduler takes to be free.
	free resources
	// wasAdded says that a release caused the node to be added.
	wasAdded bool
}

func newView(cluster Cluster, now time.Time) *view {
	v := &view{now: now, budgets: map[string][]*Budget{}}
	for _, budget := range cluster.Budgets {
		v.budgets[budget.namespace] = append(v.budgets[budget.namespace], budget)
	}
	v.byName = make(map[string]*site, len(cluster.Nodes))
	for _, node := range cluster.Nodes {
		s := &site{Node: node, free: node.allocatable, wasAdded: node.grant.Ended == grant.Added && now.Before(node.grant.Until)}
		v.byName[node.Name] = s
		v.sites = append(v.sites, s)
	}
	slices.SortFunc(v.sites, func(a, b *site) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range cluster.Pods {
		if s := v.byName[pod.node]; s != nil {
			s.add(pod)
		} else if pod.node == "" && pod.moves {
			v.waiting = append(v.waiting, pod)
		}
	}
	// Kubernetes deletes the placeholders of a node that has gone, as the Node owns them.
	for _, placeholder := range cluster.Placeholders {
		if s := v.byName[placeholder.node]; s != nil {
			s.placeholders = append(s.placeholders, placeholder)
		}
	}
	return v
}

func (s *site) add(pod *PodFacts) {
	s.pods = append(s.pods, pod)
	s.free = s.free.minus(pod.requests)
	if pod.moves {
		s.moving = append(s.moving, pod)
	}
}

// reserved returns what the node's placeholders take.
func (s *site) reserved() actuals.Amounts {
	var sum actuals.Amounts
	for _, placeholder := range s.placeholders {
		if placeholder.isLive() {
			sum = sum.Add(placeholder.Size)
		}
	}
	return sum
}

// room returns what is free by the corrected figures. The node must have figures.
func (s *site) room() resources {
	totals := s.figures.Totals
	uncounted := excess(totals.Corrected, totals.Scheduler)
	return s.free.minus(resources{Amounts: excess(uncounted, s.reserved())})
}
