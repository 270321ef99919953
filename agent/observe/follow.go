package observe

import (
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
)

// manyChanged is the share of the pods, one in so many, from which reading all is cheaper than reading each.
const manyChanged = 3

// Follower lets an Observer read only the pods that have changed. Set its fields before it is used.
type Follower struct {
	// Changes must learn of each change in the API.
	Changes *Changes
	// PodsOf returns what the API now has for a pod, so that a change costs the same however many other pods there are.
	PodsOf func(kubeletUID string) []*corev1.Pod
	// Resync is the longest time between two full readings, and Poll the same while the cgroups are not watched
	// or the API cannot be read.
	Resync, Poll time.Duration
	// Inotify has the cgroups watched.
	Inotify bool
	Log     *slog.Logger

	watcher   *hierarchy.Watcher
	overflows int
	// fullAt is when the last full reading began, and failedAt when watching failed, unless it has worked since.
	fullAt, failedAt time.Time
}

// Watches returns how many cgroups are watched.
func (f *Follower) Watches() int {
	if f == nil || f.watcher == nil {
		return 0
	}
	watches, _ := f.watcher.Counts()
	return watches
}

// Close ends the watching of cgroups.
func (f *Follower) Close() {
	if f.watcher != nil {
		f.watcher.Close()
		f.watcher = nil
		f.overflows = 0
	}
}

// changed returns the pods that have changed, and whether all must be read. A nil Follower always says that they must.
func (f *Follower) changed(podCount int, seesAPI bool) (changed changeSet, mustReadAll bool) {
	if f == nil {
		return changeSet{}, true
	}
	changed = f.Changes.take()
	longest := f.Poll
	if f.watcher != nil && seesAPI {
		longest = f.Resync
	}
	if f.watcher != nil {
		if _, overflows := f.watcher.Counts(); overflows > f.overflows {
			f.overflows = overflows
			f.Log.Warn("the inotify queue overflowed, so all cgroups are read again; if this recurs, raise the sysctl fs.inotify.max_queued_events")
		}
	}
	areMany := len(changed.pods) > max(podCount/manyChanged, manyChanged)
	return changed, changed.pods[""] || areMany || time.Since(f.fullAt) >= longest
}

// limitWrites returns the writes to memory limits since the last call.
func (f *Follower) limitWrites() []cgroup.LimitWrite {
	if f == nil || f.watcher == nil {
		return nil
	}
	return f.watcher.TakeLimitWrites()
}

// pingAfter is how long the runtime may go unasked. On a quiet node nothing else shows that it is still there.
func (f *Follower) pingAfter() time.Duration {
	if f == nil {
		return 0
	}
	return f.Poll
}

// cover follows a full reading, whose tree is nil if it failed.
func (f *Follower) cover(cgroups *hierarchy.Hierarchy, tree *cgroup.Tree, startedAt time.Time) {
	if f == nil {
		return
	}
	f.fullAt = startedAt
	failedLately := f.watcher == nil && time.Since(f.failedAt) < f.Resync
	if !f.Inotify || tree == nil || failedLately {
		return
	}
	var err error
	if f.watcher == nil {
		f.watcher, err = cgroups.Watch(f.Changes.CgroupChanged)
	}
	if err == nil {
		err = f.watcher.Cover(tree)
	}
	f.check(err)
	if err == nil && !f.failedAt.IsZero() {
		f.failedAt = time.Time{}
		f.Log.Info("the cgroups are watched again")
	}
}

func (f *Follower) coverPod(uid string, pod *cgroup.PodGroups) {
	if f.watcher != nil {
		f.check(f.watcher.CoverPod(uid, pod))
	}
}

// check gives up all watches after a failure. Some would not spare the polling, and kubelet and systemd need theirs.
func (f *Follower) check(err error) {
	if err == nil {
		return
	}
	if f.failedAt.IsZero() {
		f.Log.Warn("cannot watch the cgroups, so they are polled", "every", f.Poll.String(), "error", err)
	}
	f.failedAt = time.Now()
	f.Close()
}
