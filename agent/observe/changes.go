package observe

import "sync"

// Changes collects the pods that have changed since the last reading. It is safe for concurrent use.
type Changes struct {
	wake func()

	mu      sync.Mutex
	pending changeSet
}

// changeSet has the pods that have changed. Either set has "" if any pod may have.
type changeSet struct {
	// pods has them all, and cgroups those for which the kernel has reported a change.
	pods, cgroups uidSet
}

func newChangeSet() changeSet { return changeSet{pods: uidSet{}, cgroups: uidSet{}} }

func (s changeSet) addCgroup(uid string) {
	s.pods[uid] = true
	s.cgroups[uid] = true
}

// NewChanges returns a Changes that calls wake for each that cannot wait. wake must not block.
func NewChanges(wake func()) *Changes { return &Changes{wake: wake, pending: newChangeSet()} }

// PodChanged notes a pod, by the UID that kubelet knows, or with "" all.
func (c *Changes) PodChanged(uid string) {
	c.notePod(uid)
	c.wake()
}

// PodRelabelled notes a pod and does not wake. Labels only pick pods for holds and known writers, which can wait for the next pass.
func (c *Changes) PodRelabelled(uid string) { c.notePod(uid) }

func (c *Changes) notePod(uid string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending.pods[uid] = true
}

// CgroupChanged notes a pod whose cgroups must be read again.
func (c *Changes) CgroupChanged(uid string) {
	c.mu.Lock()
	c.pending.addCgroup(uid)
	c.mu.Unlock()
	c.wake()
}

// NodeChanged only wakes, as every reading has the Node.
func (c *Changes) NodeChanged() { c.wake() }

func (c *Changes) take() changeSet {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.pending
	c.pending = newChangeSet()
	return taken
}

// IgnoreChanges is a listener for an Observer with no Follower, which reads all pods each time.
type IgnoreChanges struct{}

// PodChanged does nothing.
func (IgnoreChanges) PodChanged(string) {}

// PodRelabelled does nothing.
func (IgnoreChanges) PodRelabelled(string) {}

// NodeChanged does nothing.
func (IgnoreChanges) NodeChanged() {}
