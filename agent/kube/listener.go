package kube

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
)

// Listener learns of changes. Its methods must not block, or call the Watch.
type Listener interface {
	// PodChanged gets the UID that kubelet knows the pod by, or "" if any pod may have changed.
	PodChanged(uid string)
	// PodRelabelled is PodChanged for a pod that has changed only in its labels, or in fields that are not kept.
	PodRelabelled(uid string)
	NodeChanged()
}

// tellOfPod passes on a change in the store of pods.
func tellOfPod(listener Listener, before, now *corev1.Pod) {
	switch {
	case before == nil && now == nil:
		listener.PodChanged("")
	case before == nil:
		listener.PodChanged(kubelet.UID(now))
	case now == nil:
		listener.PodChanged(kubelet.UID(before))
	case isOnlyRelabelled(before, now):
		listener.PodRelabelled(kubelet.UID(now))
	default:
		// They may be two pods of one name.
		listener.PodChanged(kubelet.UID(before))
		listener.PodChanged(kubelet.UID(now))
	}
}

func isOnlyRelabelled(before, now *corev1.Pod) bool {
	relabelled := *before
	relabelled.Labels = now.Labels
	relabelled.ResourceVersion = now.ResourceVersion
	return reflect.DeepEqual(&relabelled, now)
}
