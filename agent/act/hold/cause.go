package hold

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// Shrunk is the one reason for a hold: the node's pods would come back larger than they are.
const Shrunk = actuals.Shrunk

// cause is the pods that a node is held for.
type cause struct {
	// extra is how much more than now their replacements would ask for.
	extra actuals.Amounts
	// pods is ordered by their part of extra, largest first.
	pods []*track.JudgedPod
	// endsAt is when it has lasted for the longest hold.
	endsAt time.Time
}

// shrunkIn returns the pods that can cause a hold.
func (c Config) shrunkIn(r *track.Result) []*track.JudgedPod {
	if len(c.Against) == 0 {
		return nil
	}
	var shrunk []*track.JudgedPod
	for _, pod := range r.Pods {
		if extraOf(pod) != (actuals.Amounts{}) && !isDeferred(pod) && c.Selector.Matches(labels.Set(pod.Labels)) {
			shrunk = append(shrunk, pod)
		}
	}
	return shrunk
}

func (c Config) isAboveThreshold(extra actuals.Amounts) bool {
	return extra.CPU > c.Threshold.CPU || extra.Memory > c.Threshold.Memory
}

// causeOf returns nil if the pods are not worth a hold. It reorders them.
func (c Config) causeOf(pods []*track.JudgedPod) *cause {
	found := cause{pods: pods}
	for _, pod := range pods {
		found.extra = found.extra.Add(extraOf(pod))
	}
	if !c.isAboveThreshold(found.extra) {
		return nil
	}
	slices.SortStableFunc(found.pods, func(a, b *track.JudgedPod) int {
		return cmp.Or(cmp.Compare(extraOf(b).CPU, extraOf(a).CPU), cmp.Compare(extraOf(b).Memory, extraOf(a).Memory))
	})
	return &found
}

// isDeferred reports whether a pod waits for room. A hold would keep it from the one cure that an autoscaler has for that.
func isDeferred(pod *track.JudgedPod) bool {
	return slices.ContainsFunc(pod.Findings, func(f *report.Finding) bool { return f.Reason == actuals.ResizeDeferred })
}

func extraOf(pod *track.JudgedPod) actuals.Amounts {
	totals := pod.Totals
	extra := actuals.Amounts{CPU: totals.Replacement.CPU - totals.Corrected.CPU, Memory: totals.Replacement.Memory - totals.Corrected.Memory}
	return extra.Max(actuals.Amounts{})
}

// isHiddenIn reports whether a report could not show that the cause has gone.
func (c *cause) isHiddenIn(r *track.Result) bool {
	return !r.Sees.Kernel || slices.ContainsFunc(c.pods, func(before *track.JudgedPod) bool {
		pod := r.Pod(before.UID)
		return pod != nil && !pod.Seen.Kernel
	})
}

func (c *cause) String() string {
	return fmt.Sprintf("if they were created again, its pods would need an extra %s of CPU and %s of memory", c.extra.CPU, c.extra.Memory)
}
