package verify

import (
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// stopGrace is how long processes may outlast their pod's end.
const stopGrace = time.Minute

// checkLingering looks for processes that run on after their pod has finished, or is past its deletion deadline.
func (p *podCheck) checkLingering() {
	// Deleting a mirror pod does not stop the static pod.
	isDeleted := p.pod.DeletionTimestamp != nil && !kubelet.IsMirror(p.pod)
	switch {
	case !p.layers.HasProcesses():
		// Nothing runs.
	case kubelet.IsFinished(p.pod):
		finished := p.finishedAt()
		p.raiseLingering(finished, p.age(finished), "it finished")
	case isDeleted:
		// The deadline lies ahead at first, so what has an age is the deletion that set it.
		deadline := p.pod.DeletionTimestamp.Time
		grace := time.Duration(ptr.Deref(p.pod.DeletionGracePeriodSeconds, 0)) * time.Second
		p.raiseLingering(deadline, p.age(deadline.Add(-grace))-grace, "its deletion deadline passed")
	}
}

func (p *podCheck) raiseLingering(end time.Time, sinceEnd time.Duration, what string) {
	if p.hasOutlasted(sinceEnd, stopGrace) {
		p.raise(&Finding{
			Reason: actuals.Lingering, Severity: actuals.Warning, Since: end.Add(stopGrace),
			Summary: fmt.Sprintf("the pod still has processes, though %s at %s", what, Timestamp(end).Format(time.RFC3339)),
		})
	}
}

// finishedAt is the last container's exit or, where kubelet recorded none, the pod's last change.
func (p *podCheck) finishedAt() time.Time {
	var last time.Time
	for _, c := range p.containers {
		if terminated := c.Status.State.Terminated; terminated != nil && terminated.FinishedAt.After(last) {
			last = terminated.FinishedAt.Time
		}
	}
	if last.IsZero() {
		return kubelet.LastChange(p.pod)
	}
	return last
}
