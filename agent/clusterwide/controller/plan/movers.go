package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Templates tells what a workload's next pod would be like.
type Templates interface {
	// NextPod returns the pod that the owner would create now, as admission leaves it.
	NextPod(owner Owner) (*corev1.Pod, error)
}

// Errors of NextPod that leave something to go by.
var (
	// ErrNoTemplate means that the owner is of a kind whose template cannot be read.
	ErrNoTemplate = errors.New("the controller knows no template of its kind of owner")
	// ErrNotAdmitted comes with the template as it is, when a quota has no room for the dry run.
	ErrNotAdmitted = errors.New("a quota refuses a dry run of its template")
)

// mover is a pod to find room for, at the size of its replacement.
type mover struct {
	*PodFacts
	size resources
}

func (m *mover) isLike(other *mover) bool {
	return m.owner == other.owner && m.node == other.node && m.placement == other.placement && m.size.Amounts == other.size.Amounts
}

func largestFirst(a, b mover) int {
	if order := cmp.Or(cmp.Compare(b.size.CPU, a.size.CPU), cmp.Compare(b.size.Memory, a.size.Memory)); order != 0 {
		return order
	}
	return cmp.Compare(a.uid, b.uid)
}

// movers returns the pods that need room if the node is removed, at the size that its agent last gave.
func (s *site) movers() []mover {
	movers := make([]mover, len(s.moving))
	for i, pod := range s.moving {
		entry := s.entryOf(pod.uid)
		movers[i] = mover{PodFacts: pod, size: pod.requests}
		movers[i].size.Amounts = pod.requests.Max(entry.corrected).Max(entry.replacement)
	}
	return movers
}

// doubtAbout says why the agent's figures do not give the size of every mover, or returns the zero Kept.
func (s *site) doubtAbout(movers []mover) Kept {
	switch {
	case s.figures.ReplacementUnknown > 0:
		return Kept{Incomplete, fmt.Sprintf("the agent does not know the replacement size of some pods (%d)", s.figures.ReplacementUnknown)}
	case s.figures.Omitted > 0:
		return Kept{Incomplete, fmt.Sprintf("the node's annotation has no room for some pods (%d)", s.figures.Omitted)}
	}
	if i := slices.IndexFunc(movers, func(pod mover) bool { return !s.figures.Covers(pod.uid, pod.generation) }); i >= 0 {
		return Kept{Stale, fmt.Sprintf("pod %s has changed since the node's figures were taken", movers[i].name)}
	}
	return Kept{}
}

// askTemplates corrects the sizes from the owners' templates. It returns why one is still not known, or the zero Kept.
func (s *search) askTemplates(source *site, movers []mover) (doubt Kept) {
	for i := range movers {
		if err := s.askTemplate(source, &movers[i]); err != nil && doubt == (Kept{}) {
			doubt = Kept{Incomplete, fmt.Sprintf("the size of the replacement of pod %s is not known: %v", movers[i].name, err)}
		}
	}
	return doubt
}

func (s *search) askTemplate(source *site, pod *mover) error {
	owner := pod.owner.Value()
	// Under OnDelete or a partition, a StatefulSet's template can have grown while its pods stay as they were.
	mayDiffer := pod.generation != 1 || pod.vpa || owner.Kind == "StatefulSet"
	if !mayDiffer || owner.Kind == "" {
		return nil
	}
	next, err := s.templates.NextPod(owner)
	agentKnows := source.figures.Omitted == 0 && source.figures.Covers(pod.uid, pod.generation)
	switch {
	case err == nil:
		pod.size = requestsOf(next)
		// An autoscaler looks for room for the pod as it is now. If it finds none, it adds a node.
		pod.size.Amounts = pod.size.Max(pod.requests.Amounts)
		return nil
	case errors.Is(err, ErrNotAdmitted) && (agentKnows || !pod.vpa):
		pod.size.Amounts = pod.size.Max(requestsOf(next).Amounts)
		return nil
	case errors.Is(err, ErrNoTemplate) && agentKnows:
		return nil
	default:
		return err
	}
}
