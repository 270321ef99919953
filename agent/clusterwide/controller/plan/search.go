package plan

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
)

// One decision stops judging nodes once it has done this much work, and the next one goes on with the others.
// The unit is a look at one node's room, which takes about 10 ns.
const (
	workPerDecision  = 5_000_000
	workPerMatch     = 50
	workPerUnpacking = 200
)

// search finds room for the pods of held nodes, during one decision. Room that it gives to one node's pods, it gives to no other's.
type search struct {
	*view
	templates Templates
	work      int

	// The rest is set by prepare. rooms[i] is the room on targets[i].
	prepared bool
	targets  []*site
	rooms    []resources
	rules    *rules
	// arriving has the pods that were given room on each target.
	arriving map[*site][]mover
	// owed has the second helping of each grant in force, until all of those have had their first.
	owed []mover
}

// seat is room on a target for one pod.
type seat struct {
	mover
	target int
}

func (s *search) isSpent() bool { return s.work >= workPerDecision }

func staleFigures() Kept {
	return Kept{Stale, "the node's figures have expired, or its agent cannot check it"}
}

// claimRoom takes room for the pods of a held node, or returns why the node must stay held.
// It judges size and placement, and leaves volumes and affinities to other pods to the autoscaler.
// isAlone says that no other release is under way.
func (s *search) claimRoom(source *site, isAlone bool) Kept {
	if !source.hasCurrentFigures(s.now) {
		return staleFigures()
	}
	movers := source.movers()
	if s.templates == nil {
		if doubt := source.doubtAbout(movers); doubt != (Kept{}) {
			return doubt
		}
	}
	s.prepare()
	s.seatAny(s.owed)
	s.owed = nil
	// The agent's figures go first, so that the API server is asked only about a node that is about to be released.
	seats, kept := s.seatsWithMargin(source, movers, isAlone)
	if kept == (Kept{}) && s.templates != nil {
		if doubt := s.askTemplates(source, movers); doubt != (Kept{}) {
			return doubt
		}
		seats, kept = s.seatsWithMargin(source, movers, isAlone)
	}
	if kept == (Kept{}) {
		s.take(seats)
		s.close(source)
	}
	return kept
}

// keepRoom takes room for the pods of a node that has a grant, or returns why the grant must be withdrawn.
// It asks for less than claimRoom, so that a small resize here or elsewhere withdraws nothing.
func (s *search) keepRoom(source *site) Kept {
	if !source.hasCurrentFigures(s.now) {
		return staleFigures()
	}
	movers := source.movers()
	if s.templates != nil {
		_ = s.askTemplates(source, movers)
	}
	s.prepare()
	slices.SortFunc(movers, largestFirst)
	seats, unfit := s.seatAll(source, movers, s.firstRoom)
	if unfit != nil {
		return noRoomFor(unfit)
	}
	s.take(seats)
	s.owed = append(s.owed, movers...)
	return Kept{}
}

func noRoomFor(pod *mover) Kept {
	return Kept{NoRoom, fmt.Sprintf("pod %s would come back with %s, and no other node that it may run on has room", pod.name, describe(pod.size.Amounts))}
}

// seatsWithMargin finds room twice over for a node's own pods, and once for those that were given room on it. The autoscaler
// judges constraints at the pods' shrunk size, so without the margin a replacement often fits nowhere that it may run.
//
// That margin can be a third of a small pool. So for a release that is alone, only a pod with a constraint needs it.
func (s *search) seatsWithMargin(source *site, own []mover, isAlone bool) ([]seat, Kept) {
	once := slices.Concat(own, s.arriving[source])
	slices.SortFunc(once, largestFirst)
	if _, unfit := s.seatAll(source, once, s.firstRoom); unfit != nil {
		return nil, noRoomFor(unfit)
	}
	tooTight := Kept{NoRoom, "its pods would fit on the other nodes, but with too little to spare"}
	twice := slices.Concat(once, own)
	slices.SortFunc(twice, largestFirst)
	wide, unfitTwice := s.seatAll(source, twice, s.firstRoom)
	if unfitTwice != nil && !isAlone {
		return nil, tooTight
	}
	// The scheduler does not pack. At worst it spreads the small pods over the largest gaps, and comes to the large pods last.
	constrained := slices.DeleteFunc(slices.Clone(own), func(pod mover) bool { return !pod.isConstrained })
	worstOrder := slices.Concat(once, constrained)
	slices.SortFunc(worstOrder, func(a, b mover) int { return largestFirst(b, a) })
	switch narrow, unfit := s.seatAll(source, worstOrder, s.mostRoom); {
	case unfit != nil:
		return nil, tooTight
	case unfitTwice != nil:
		return narrow, Kept{}
	default:
		return wide, Kept{}
	}
}

// prepare lists the nodes that pods can move to, those with the most room first. It gives room to the pods that are
// about to need it: those that wait for the scheduler, and those of nodes that are being drained.
func (s *search) prepare() {
	if s.prepared {
		return
	}
	s.prepared = true
	var coming []mover
	for _, pod := range s.waiting {
		coming = append(coming, mover{PodFacts: pod, size: pod.requests})
	}
	for _, site := range s.sites {
		if site.leaving {
			coming = append(coming, site.movers()...)
		}
		// An autoscaler removes an empty node by itself, so its room cannot be relied on.
		if site.takesPods() && site.hasCurrentFigures(s.now) && len(site.moving) > 0 && !site.grant.InForce(s.now) {
			s.targets = append(s.targets, site)
		}
	}
	slices.SortStableFunc(s.targets, func(a, b *site) int { return cmp.Compare(b.free.CPU, a.free.CPU) })
	for _, target := range s.targets {
		s.rooms = append(s.rooms, target.room())
	}
	s.rules = newRules(s.view, s.targets, &s.work)
	s.arriving = map[*site][]mover{}
	s.seatAny(coming)
	// Held nodes get their share of the work however long the queue is.
	s.work = 0
}

// seatAny takes room for each pod that fits somewhere.
func (s *search) seatAny(movers []mover) {
	slices.SortFunc(movers, largestFirst)
	// A queue of thousands is mostly pods of one kind, and where one does not fit, the next does not either.
	var unfit *mover
	for i := range movers {
		pod := &movers[i]
		if unfit != nil && pod.isLike(unfit) {
			continue
		}
		if target := s.firstRoom(pod, nil); target >= 0 {
			s.take([]seat{{mover: *pod, target: target}})
		} else {
			unfit = pod
		}
	}
}

// seatAll finds room for one pod after another, or returns the first that has none. It takes no room.
func (s *search) seatAll(source *site, movers []mover, choose func(pod *mover, source *site) int) (seats []seat, unfit *mover) {
	before := map[int]resources{}
	defer func() {
		for target, room := range before {
			s.rooms[target] = room
		}
	}()
	for i := range movers {
		pod := &movers[i]
		target := choose(pod, source)
		if target < 0 {
			return nil, pod
		}
		if _, saved := before[target]; !saved {
			before[target] = s.rooms[target]
		}
		s.rooms[target] = s.rooms[target].minus(pod.size)
		seats = append(seats, seat{mover: *pod, target: target})
	}
	return seats, nil
}

func (s *search) take(seats []seat) {
	for _, taken := range seats {
		site := s.targets[taken.target]
		s.rooms[taken.target] = s.rooms[taken.target].minus(taken.size)
		s.arriving[site] = append(s.arriving[site], taken.mover)
	}
}

// close leaves no room on a node that is released.
func (s *search) close(released *site) {
	if target := slices.Index(s.targets, released); target >= 0 {
		s.rooms[target] = resources{}
	}
}

// firstRoom returns the index of the first target, other than source, that takes the pod, or -1.
func (s *search) firstRoom(pod *mover, source *site) int {
	for target := range s.roomsFor(pod, source) {
		return target
	}
	return -1
}

// mostRoom is like firstRoom, but chooses the emptiest target, as kube-scheduler does by default.
func (s *search) mostRoom(pod *mover, source *site) int {
	best := -1
	var bestShare float64
	for target := range s.roomsFor(pod, source) {
		left := subtract(s.rooms[target].Amounts, pod.size.Amounts)
		whole := s.targets[target].allocatable
		share := float64(left.CPU)/float64(whole.CPU) + float64(left.Memory)/float64(whole.Memory)
		if best < 0 || share > bestShare {
			best = target
			bestShare = share
		}
	}
	return best
}

// roomsFor yields the index of each target, other than source, that takes the pod.
func (s *search) roomsFor(pod *mover, source *site) iter.Seq[int] {
	return func(yield func(int) bool) {
		var allows func(target int) bool
		for target := range s.rooms {
			s.work++
			if !s.rooms[target].holds(&pod.size) || s.targets[target] == source {
				continue
			}
			if allows == nil {
				allows = s.rules.of(pod.PodFacts)
			}
			if allows(target) && !yield(target) {
				return
			}
		}
	}
}
