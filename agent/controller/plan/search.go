package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Templates tells what a workload's next pod would be like.
type Templates interface {
	// NextPod returns the pod that the owner would create now, as admission leaves it.
	NextPod(owner Owner) (*corev1.Pod, error)
}

// One decision stops judging nodes once it has done this much work, and the next one goes on with the others.
// The unit is a look at one node's room, which takes about 10 ns.
const (
	workPerDecision = 5_000_000
	workPerMatch    = 50
)

// search finds room for the pods of held nodes, during one decision.
type search struct {
	*view
	templates Templates
	work      int

	// The rest is set by prepare. rooms[i] is the room on targets[i].
	prepared bool
	targets  []*site
	rooms    []resources
	rules    *rules
	// arriving has the waiting pods that were given room on each target.
	arriving map[*site][]mover
}

// mover is a pod to find room for, at the size of its replacement.
type mover struct {
	*Pod
	size resources
}

func (m *mover) isLike(other *mover) bool {
	return m.owner == other.owner && m.placement == other.placement && m.size.Amounts == other.size.Amounts
}

func (s *search) isSpent() bool { return s.work >= workPerDecision }

// judge returns why a node must stay held, or the zero Kept if its pods fit on the others.
func (s *search) judge(source *site) Kept {
	movers, kept := s.moversOf(source)
	if kept != (Kept{}) {
		return kept
	}
	s.prepare()
	movers = append(movers, s.arriving[source]...)
	// The agent's figures go first, so that the API server is asked only about a node that is about to be released.
	if kept := s.fit(source, movers); kept != (Kept{}) || s.templates == nil {
		return kept
	}
	for i := range movers {
		if err := s.askTemplate(&movers[i]); err != nil {
			return Kept{Incomplete, fmt.Sprintf("the size of the replacement of pod %s is not known: %v", movers[i].name, err)}
		}
	}
	return s.fit(source, movers)
}

// moversOf returns a node's pods at the size that its agent gives, or why they cannot be judged.
func (s *search) moversOf(source *site) ([]mover, Kept) {
	figures := source.figures
	switch {
	case !source.hasCurrentFigures(s.now):
		return nil, Kept{Stale, "the node's figures have expired, or its agent cannot check it"}
	case figures.ReplacementUnknown > 0 && s.templates == nil:
		return nil, Kept{Incomplete, fmt.Sprintf("the agent does not know the replacement size of some pods (%d)", figures.ReplacementUnknown)}
	case figures.Omitted > 0 && s.templates == nil:
		return nil, Kept{Incomplete, fmt.Sprintf("the node's annotation has no room for some pods (%d)", figures.Omitted)}
	}
	movers := make([]mover, len(source.moving))
	for i, pod := range source.moving {
		entry := source.entryOf(pod.uid)
		movers[i] = mover{Pod: pod, size: pod.requests}
		movers[i].size.Amounts = pod.requests.Max(entry.corrected).Max(entry.replacement)
	}
	slices.SortFunc(movers, largestFirst)
	for _, pod := range movers {
		if pod.unjudged != "" {
			return nil, Kept{Unjudged, fmt.Sprintf("pod %s has %s, which the controller cannot judge", pod.name, pod.unjudged)}
		}
		// A template gives the size of a changed pod whatever the agent knows.
		if s.templates == nil && !figures.Covers(pod.uid, pod.generation) {
			return nil, Kept{Stale, fmt.Sprintf("pod %s has changed since the node's figures were taken", pod.name)}
		}
	}
	return movers, Kept{}
}

func largestFirst(a, b mover) int {
	if order := cmp.Or(cmp.Compare(b.size.CPU, a.size.CPU), cmp.Compare(b.size.Memory, a.size.Memory)); order != 0 {
		return order
	}
	return cmp.Compare(a.uid, b.uid)
}

// askTemplate sets the size of a pod that may not come back as it is, from its owner's template.
func (s *search) askTemplate(pod *mover) error {
	owner := pod.owner.Value()
	mayDiffer := pod.generation != 1 || pod.vpa
	if !mayDiffer || owner.Kind == "" {
		return nil
	}
	next, err := s.templates.NextPod(owner)
	if err != nil {
		return err
	}
	pod.size = requestsOf(next)
	// An autoscaler looks for room for the pod as it is now. If it finds none, it adds a node.
	pod.size.Amounts = pod.size.Max(pod.requests.Amounts)
	return nil
}

// prepare lists the nodes that pods can move to, those with the most room first, and gives waiting pods their room.
func (s *search) prepare() {
	if s.prepared {
		return
	}
	s.prepared = true
	for _, target := range s.sites {
		// An autoscaler removes an empty node by itself, so its room cannot be relied on.
		if target.takesPods() && target.hasCurrentFigures(s.now) && len(target.moving) > 0 {
			s.targets = append(s.targets, target)
		}
	}
	slices.SortStableFunc(s.targets, func(a, b *site) int { return cmp.Compare(b.free.CPU, a.free.CPU) })
	for _, target := range s.targets {
		s.rooms = append(s.rooms, target.room())
	}
	s.rules = newRules(s.view, s.targets, &s.work)
	waiting := make([]mover, len(s.waiting))
	for i, pod := range s.waiting {
		waiting[i] = mover{Pod: pod, size: pod.requests}
	}
	slices.SortFunc(waiting, largestFirst)
	s.placeWaiting(waiting)
}

// placeWaiting takes room for the pods that wait for the scheduler. One that fits nowhere takes none.
func (s *search) placeWaiting(waiting []mover) {
	// A queue of thousands is mostly pods of one kind, and where one does not fit, the next does not either.
	var unfit *mover
	s.arriving = map[*site][]mover{}
	for i := range waiting {
		pod := &waiting[i]
		if unfit != nil && pod.isLike(unfit) {
			continue
		}
		if target := s.findRoom(pod, nil); target >= 0 {
			s.rooms[target] = s.rooms[target].minus(pod.size)
			s.arriving[s.targets[target]] = append(s.arriving[s.targets[target]], *pod)
		} else {
			unfit = pod
		}
	}
	// Held nodes get their share of the work however long the queue is.
	s.work = 0
}

// fit places the pods one after another, and then gives their room back.
func (s *search) fit(source *site, movers []mover) Kept {
	before := map[int]resources{}
	defer func() {
		for target, room := range before {
			s.rooms[target] = room
		}
	}()
	for i := range movers {
		pod := &movers[i]
		target := s.findRoom(pod, source)
		if target < 0 {
			return Kept{NoRoom, fmt.Sprintf("pod %s would come back with %s, and no other node that it may run on has room", pod.name, describe(pod.size.Amounts))}
		}
		if _, saved := before[target]; !saved {
			before[target] = s.rooms[target]
		}
		s.rooms[target] = s.rooms[target].minus(pod.size)
	}
	return Kept{}
}

// findRoom returns the index of the first target, other than source, that takes the pod, or -1.
func (s *search) findRoom(pod *mover, source *site) int {
	var allows func(target int) bool
	for target := range s.rooms {
		s.work++
		if !s.rooms[target].holds(&pod.size) || s.targets[target] == source {
			continue
		}
		if allows == nil {
			allows = s.rules.of(pod.Pod)
		}
		if allows(target) {
			return target
		}
	}
	return -1
}
