package verify

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// stopGrace is how long processes may outlast their pod's end.
const stopGrace = time.Minute

// checkLingering looks for processes that run on after their pod has finished, or is past its deletion deadline.
func (p *Check) checkLingering() {
	// Deleting a mirror pod does not stop the static pod.
	isDeleted := p.pod.DeletionTimestamp != nil && !kubelet.IsMirror(p.pod)
	switch {
	case !p.layers.HasProcesses():
		// Nothing runs.
	case kubelet.IsFinished(p.pod):
		finished := finishedAt(p.pod)
		p.raiseLingering(AfterFinish, finished, p.age(finished))
	case isDeleted:
		// The deadline lies ahead at first, so what has an age is the deletion that set it.
		deadline := p.pod.DeletionTimestamp.Time
		deleted := deletedAt(p.pod)
		p.raiseLingering(AfterDeadline, deadline, p.age(deleted)-deadline.Sub(deleted))
	}
}

func (p *Check) raiseLingering(detail Detail, end time.Time, sinceEnd time.Duration) {
	if p.hasOutlasted(sinceEnd, stopGrace) {
		finding := candidate(actuals.Lingering, actuals.Warning, detail)
		finding.Since = end.Add(stopGrace)
		p.raise(finding)
	}
}

func deletedAt(pod *corev1.Pod) time.Time {
	grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
	return pod.DeletionTimestamp.Add(-grace)
}

// finishedAt is the last container's exit or, where kubelet recorded none, the pod's last change.
func finishedAt(pod *corev1.Pod) time.Time {
	var last time.Time
	for _, c := range kubelet.Containers(pod) {
		if terminated := c.Status.State.Terminated; terminated != nil && terminated.FinishedAt.After(last) {
			last = terminated.FinishedAt.Time
		}
	}
	if last.IsZero() {
		return kubelet.LastChange(pod)
	}
	return last
}
