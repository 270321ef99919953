package watchdog

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// The pause after a task has failed doubles from the first to the longest.
const (
	firstRetry   = time.Second
	longestRetry = time.Minute
)

// dueNode returns a task's node as it was last seen, or nil once the task is no longer due.
type dueNode func() *node

// queue does each task of one kind once, and tries again for as long as it is due.
type queue struct {
	do    func(context.Context, dueNode) error
	log   *slog.Logger
	tasks workqueue.TypedRateLimitingInterface[task]

	mu  sync.Mutex
	due map[task]*node
}

func newQueue(do func(context.Context, dueNode) error, log *slog.Logger) *queue {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[task](firstRetry, longestRetry)
	return &queue{do: do, log: log, tasks: workqueue.NewTypedRateLimitingQueue(retries)}
}

// set takes all that are due, and queues those that were not due before.
func (q *queue) set(due map[task]*node) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for next := range due {
		if q.due[next] == nil {
			q.tasks.Add(next)
		}
	}
	q.due = due
}

func (q *queue) nodeOf(next task) *node {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.due[next]
}

// work does one task after another until ctx ends. Several may run at once.
func (q *queue) work(ctx context.Context) {
	context.AfterFunc(ctx, q.tasks.ShutDown)
	for {
		next, isShutDown := q.tasks.Get()
		if isShutDown || ctx.Err() != nil {
			return
		}
		if err := q.do(ctx, func() *node { return q.nodeOf(next) }); err == nil || ctx.Err() != nil {
			q.tasks.Forget(next)
		} else {
			if q.tasks.NumRequeues(next) == 0 {
				q.log.Warn("cannot take back what an agent wrote; will keep trying", "node", next.node, "error", err)
			}
			q.tasks.AddRateLimited(next)
		}
		q.tasks.Done(next)
	}
}
