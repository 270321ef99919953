package observe

import (
	"cmp"
	"slices"

	"github.com/kube-actuary/actuary/agent/observation"
)

// podList has the layers of each pod. A pod that has not changed keeps its pointer, so that it is not judged again.
type podList struct {
	// ordered is replaced and never changed, as readings share it.
	ordered      []*observation.PodLayers
	byKubeletUID map[string][]*observation.PodLayers
}

// replaceAll takes a full reading. A pod with no cgroup comes back from it unchanged, and so keeps its pointer.
// That matters, as a node can have thousands of finished pods.
func (l *podList) replaceAll(now []*observation.PodLayers) {
	known := make(map[observation.PodLayers]*observation.PodLayers, len(l.ordered))
	for _, pod := range l.ordered {
		known[*pod] = pod
	}
	l.ordered = now
	l.byKubeletUID = make(map[string][]*observation.PodLayers, len(now))
	for i, pod := range now {
		now[i] = cmp.Or(known[*pod], pod)
		l.byKubeletUID[pod.KubeletUID] = append(l.byKubeletUID[pod.KubeletUID], now[i])
	}
}

// replace takes a reading of the pods with some UIDs.
func (l *podList) replace(uids uidSet, now []*observation.PodLayers) {
	l.ordered = slices.Clone(l.ordered)
	for uid := range uids {
		for _, old := range l.byKubeletUID[uid] {
			at := slices.Index(l.ordered, old)
			l.ordered = slices.Delete(l.ordered, at, at+1)
		}
		delete(l.byKubeletUID, uid)
	}
	for _, pod := range now {
		at, _ := slices.BinarySearchFunc(l.ordered, pod, observation.ComparePods)
		l.ordered = slices.Insert(l.ordered, at, pod)
		l.byKubeletUID[pod.KubeletUID] = append(l.byKubeletUID[pod.KubeletUID], pod)
	}
}
