package observe

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/observation"
)

func TestAWatchedCgroupIsReadAgainOnlyIfItMayHaveChanged(t *testing.T) {
	n := newNode(t, "a")
	n.observer.Follower.Inotify = true
	defer n.observer.Follower.Close()
	n.observe()
	// A cgroup whose watch is new is read once more.
	n.observe()
	last := layersOf(n.observe(), "a")
	expectRead := func(when string, want bool, reread Request) {
		t.Helper()
		latest := layersOf(n.observer.Observe(t.Context(), reread), "a")
		if wasRead := latest.Cgroup != last.Cgroup; wasRead != want {
			t.Errorf("%s: read=%t", when, wasRead)
		}
		last = latest
	}

	n.editPod("a", func(pod *corev1.Pod) { pod.Labels = map[string]string{"tier": "web"} })
	expectRead("after a change of labels", false, Request{})
	n.editPod("a", func(pod *corev1.Pod) { pod.Generation++ })
	expectRead("after a change of the spec", true, Request{})
	expectRead("to confirm a finding", true, Request{Reread: []*observation.PodLayers{last}})

	n.write("kubepods/poda/memory.max", "2")
	n.await("the write to be seen", func() bool {
		limit, _ := layersOf(n.observe(), "a").Cgroup.MemoryMax.Get()
		return limit == 2
	})
}
