package observe

import "sync"

// Changes collects the pods that have changed since the last reading. It is safe for concurrent use.
type Changes struct {
	wake func()

	mu sync.Mutex
	// pods is by the UID that kubelet knows. It has "" if any pod may have changed.
	pods map[string]bool
}

// NewChanges returns a Changes that calls wake for each. wake must not block.
func NewChanges(wake func()) *Changes { return &Changes{wake: wake, pods: map[string]bool{}} }

// PodChanged notes a pod, or with "" all.
func (c *Changes) PodChanged(uid string) {
	c.mu.Lock()
	c.pods[uid] = true
	c.mu.Unlock()
	c.wake()
}

// NodeChanged only wakes, as every reading has the Node.
func (c *Changes) NodeChanged() { c.wake() }

func (c *Changes) take() map[string]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	pods := c.pods
	c.pods = map[string]bool{}
	return pods
}
