package events

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// A fault on every pod of every node must not become a flood. What does not fit is dropped.
const (
	queueLength = 256
	mostPerPod  = 20
)

// queue has the Events that are yet to be sent. Pods take turns, so that one with many findings delays no other's, and
// those that have a Warning go first. Each pod's own Events stay in order. It is safe for concurrent use.
type queue struct {
	// ready has a token while there may be an Event.
	ready chan struct{}

	mu sync.Mutex
	// pods has each pod's Events, and the pod whose turn is next is first. None is empty.
	pods   [][]queuedEvent
	length int
}

func (q *queue) push(event queuedEvent) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.pods, func(events []queuedEvent) bool { return events[0].InvolvedObject.UID == event.InvolvedObject.UID })
	switch {
	case i < 0:
		q.pods = append(q.pods, []queuedEvent{event})
	case len(q.pods[i]) < mostPerPod:
		q.pods[i] = append(q.pods[i], event)
	default:
		return
	}
	q.length++
	if q.length > queueLength {
		q.dropOne()
	}
	q.signal()
}

// dropOne drops the newest Event of the pod that has the most. Among equals, a pod with a Warning keeps its own.
func (q *queue) dropOne() {
	loser := 0
	for i, events := range q.pods {
		most := len(q.pods[loser])
		if len(events) > most || (len(events) == most && hasWarning(q.pods[loser])) {
			loser = i
		}
	}
	q.length--
	q.pods[loser] = q.pods[loser][:len(q.pods[loser])-1]
	if len(q.pods[loser]) == 0 {
		q.pods = slices.Delete(q.pods, loser, loser+1)
	}
}

// pop reports false if there is no Event.
func (q *queue) pop() (queuedEvent, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.length == 0 {
		return queuedEvent{}, false
	}
	i := max(slices.IndexFunc(q.pods, hasWarning), 0)
	events := q.pods[i]
	q.pods = slices.Delete(q.pods, i, i+1)
	if len(events) > 1 {
		q.pods = append(q.pods, events[1:])
	}
	q.length--
	if q.length > 0 {
		q.signal()
	}
	return events[0], true
}

func (q *queue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func hasWarning(events []queuedEvent) bool {
	return slices.ContainsFunc(events, func(event queuedEvent) bool { return event.Type == corev1.EventTypeWarning })
}
