package watchdog

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// The pause after a chore has failed doubles from the first to the longest.
const (
	firstRetry   = time.Second
	longestRetry = time.Minute
)

// dueNode returns a chore's node as it was last seen, or nil once the chore is no longer due.
type dueNode func() *node

// chores does each chore of one kind once, and tries again for as long as it is due.
type chores struct {
	do    func(context.Context, dueNode) error
	log   *slog.Logger
	queue workqueue.TypedRateLimitingInterface[chore]

	mu  sync.Mutex
	due map[chore]*node
}

func newChores(do func(context.Context, dueNode) error, log *slog.Logger) *chores {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[chore](firstRetry, longestRetry)
	return &chores{do: do, log: log, queue: workqueue.NewTypedRateLimitingQueue(retries)}
}

// set takes all that are due, and queues those that were not due before.
func (c *chores) set(due map[chore]*node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for next := range due {
		if c.due[next] == nil {
			c.queue.Add(next)
		}
	}
	c.due = due
}

func (c *chores) nodeOf(next chore) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.due[next]
}

// work does one chore after another until ctx ends. Several may run at once.
func (c *chores) work(ctx context.Context) {
	context.AfterFunc(ctx, c.queue.ShutDown)
	for {
		next, isShutDown := c.queue.Get()
		if isShutDown || ctx.Err() != nil {
			return
		}
		if err := c.do(ctx, func() *node { return c.nodeOf(next) }); err == nil || ctx.Err() != nil {
			c.queue.Forget(next)
		} else {
			if c.queue.NumRequeues(next) == 0 {
				c.log.Warn("cannot take back what an agent wrote; will keep trying", "node", next.node, "error", err)
			}
			c.queue.AddRateLimited(next)
		}
		c.queue.Done(next)
	}
}
