package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// UntilKey is the annotation of a placeholder that says when it ends, in RFC 3339.
const UntilKey = "actuary/until"

const (
	// A node gets another placeholder when the amount grows, as replacing the first would leave the room open for a moment.
	maxPlaceholders = 4
	// Less than this is not worth a pod.
	leastCPU    actuals.Millicores = 50
	leastMemory actuals.Bytes      = 32 << 20
	// passingFor is how long a finding that is only info may pass by itself, such as a force-deleted pod that is being stopped.
	passingFor = time.Minute
	// retryAfter is how long after its creation a placeholder that has ended, or that kubelet refused, keeps back the next.
	retryAfter = 5 * time.Minute
)

// Placeholder is a pod that stands for what the scheduler does not count.
type Placeholder struct {
	// Slot tells a node's placeholders apart. It is part of the name, so that a creation that is sent twice makes one pod.
	Slot  int
	Name  string
	UID   types.UID
	Size  actuals.Amounts
	Until time.Time

	node        string
	created     time.Time
	finished    bool
	terminating bool
}

// PlaceholderOf returns what is kept of a placeholder's Pod.
func PlaceholderOf(pod *corev1.Pod) *Placeholder {
	p := &Placeholder{
		Name: pod.Name, UID: pod.UID, Size: requestsOf(pod).Amounts, node: pod.Spec.NodeName, created: pod.CreationTimestamp.Time,
		finished:    pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
		terminating: pod.DeletionTimestamp != nil,
	}
	// A damaged slot or time stays zero. The time is then renewed.
	_, _ = fmt.Sscan(pod.Labels[actuals.PlaceholderLabel], &p.Slot)
	p.Until, _ = time.Parse(time.RFC3339, pod.Annotations[UntilKey])
	return p
}

func (p *Placeholder) isLive() bool { return !p.finished && !p.terminating }

// reserve brings each node's placeholders into line with what is uncounted there.
func (p *Planner) reserve(v *view, plan *Plan) {
	for _, s := range v.sites {
		plan.Reserved = plan.Reserved.Add(s.reserved())
		slices.SortFunc(s.placeholders, func(a, b *Placeholder) int { return cmp.Compare(a.Slot, b.Slot) })
		for _, placeholder := range s.placeholders {
			if placeholder.finished && !placeholder.terminating && v.now.Sub(placeholder.created) >= retryAfter {
				plan.add(Action{Kind: DeletePlaceholder, Node: s.Node, Placeholder: *placeholder})
			}
		}
		// What was not seen has not ended. The placeholders are not renewed either, so in time they end by themselves.
		if !s.hasCurrentFigures(v.now) {
			continue
		}
		wanted := s.uncounted(v.now)
		plan.Uncounted = plan.Uncounted.Add(wanted)
		why := "less is uncounted now"
		if obstacle := p.obstacleToReserving(s, v.now); obstacle != "" {
			wanted = actuals.Amounts{}
			why = obstacle
		}
		if steady := p.keepUpTo(s, wanted, why, v.now, plan); steady {
			p.topUp(s, wanted, v.now, plan)
		}
	}
}

// uncounted returns what orphans, lingering pods and pod cgroups with too high a weight hold beyond the scheduler's count.
func (s *site) uncounted(now time.Time) actuals.Amounts {
	var sum actuals.Amounts
	for _, entry := range s.entries {
		passing := !entry.alarming && now.Sub(entry.since) < passingFor
		if passing || !entry.uncounted {
			continue
		}
		var counted actuals.Amounts
		if i := slices.IndexFunc(s.pods, func(pod *PodFacts) bool { return pod.uid == entry.uid }); i >= 0 {
			counted = s.pods[i].requests.Amounts
		}
		sum = sum.Add(excess(entry.corrected, counted))
	}
	total := excess(s.figures.Totals.Corrected, s.figures.Totals.Scheduler)
	// The list is worst first. If it ends above info, the pods that it omits may hold more.
	if s.figures.Omitted > 0 && len(s.entries) > 0 && s.entries[len(s.entries)-1].alarming {
		return total
	}
	// A listed pod may have been deleted since, which makes its part too large.
	return smaller(sum, total)
}

// obstacleToReserving says why a node should have no placeholder whatever is uncounted, or returns "".
func (p *Planner) obstacleToReserving(s *site, now time.Time) string {
	// Karpenter does not count a pod that a Node owns as a reason to keep that node. Cluster Autoscaler would.
	// https://github.com/kubernetes-sigs/karpenter/blob/v1.14.1/pkg/utils/pod/scheduling.go (IsReschedulable)
	isKarpenters := s.isKarpenters()
	switch {
	case p.config.PlaceholderImage == "":
		return "reserving is turned off"
	case s.leaving || s.cordoned:
		return "the node takes no more pods"
	case !isKarpenters && s.grant.InForce(now):
		return "the node is released, and the placeholder must not keep it"
	case !isKarpenters && len(s.moving) == 0:
		return "the node is empty, and the placeholder must not keep it"
	default:
		return ""
	}
}

// keepUpTo renews the placeholders that are within what is wanted, and deletes the others.
// It reports whether all are live and stay so.
func (p *Planner) keepUpTo(s *site, wanted actuals.Amounts, why string, now time.Time, plan *Plan) (steady bool) {
	steady = true
	var kept actuals.Amounts
	for _, placeholder := range s.placeholders {
		tooMuch := excess(kept.Add(placeholder.Size), wanted) != actuals.Amounts{}
		switch {
		case !placeholder.isLive():
			steady = false
		case tooMuch:
			steady = false
			message := fmt.Sprintf("no longer reserving %s: %s", describe(placeholder.Size), why)
			plan.add(Action{Kind: DeletePlaceholder, Node: s.Node, Placeholder: *placeholder, Message: message})
		default:
			kept = kept.Add(placeholder.Size)
			if placeholder.Until.Sub(now) < p.config.PlaceholderLasts/2 {
				renewed := *placeholder
				renewed.Until = now.Add(p.config.PlaceholderLasts)
				plan.add(Action{Kind: RenewPlaceholder, Node: s.Node, Placeholder: renewed})
			}
		}
	}
	return steady
}

// topUp adds a placeholder for what is wanted and not yet reserved. It takes only free room, as kubelet would refuse more.
func (p *Planner) topUp(s *site, wanted actuals.Amounts, now time.Time, plan *Plan) {
	size := smaller(excess(wanted, s.reserved()), s.free.Max(actuals.Amounts{}))
	worthAPod := size.CPU >= leastCPU || size.Memory >= leastMemory
	if !worthAPod || !s.ready || s.free.pods < 1 || len(s.placeholders) >= maxPlaceholders {
		return
	}
	slot := 0
	for slices.ContainsFunc(s.placeholders, func(other *Placeholder) bool { return other.Slot == slot }) {
		slot++
	}
	plan.add(Action{
		Kind: CreatePlaceholder, Node: s.Node,
		Placeholder: Placeholder{Slot: slot, Size: size, Until: now.Add(p.config.PlaceholderLasts)},
		Message:     fmt.Sprintf("reserving %s: the kernel holds %s that the scheduler does not count", describe(size), describe(wanted)),
	})
}
