package hold

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kube"
)

// wish is the hold that there should be. The zero wish is none.
type wish struct {
	Reason Reason    `json:"reason"`
	Since  time.Time `json:"since"`
	// Until is when the longest hold ends.
	Until time.Time `json:"until"`
}

// karpenterPatch returns the change that the agent's own pod needs, or nil. Karpenter counts the annotation's
// duration from the pod's start, so the hold lapses unless it is renewed: a dead agent holds nothing.
func karpenterPatch(self *corev1.Pod, want wish, lease time.Duration, now time.Time) kube.Annotations {
	value, present := self.Annotations[actuals.KarpenterHoldKey]
	held, err := time.ParseDuration(value)
	switch {
	// Only a duration can be ours.
	case present && err != nil, !present && want == wish{}, self.Status.StartTime == nil:
		return nil
	case want == wish{}:
		return kube.Annotations{actuals.KarpenterHoldKey: nil}
	}
	start := self.Status.StartTime.Time
	left, wanted := start.Add(held).Sub(now), min(lease, want.Until.Sub(now))
	// More than a lease is left only after the clock has jumped back.
	if present && left >= min(lease/2, wanted-time.Second) && left <= lease+time.Second {
		return nil
	}
	return kube.Annotations{actuals.KarpenterHoldKey: new(max(now.Add(wanted).Sub(start).Round(time.Second), time.Second).String())}
}

// autoscalerPatch returns the change that the Node needs, or nil. Cluster Autoscaler's key is ours only while
// our own stands beside it, and so the two are always written in one patch.
func autoscalerPatch(node *corev1.Node, want wish) kube.Annotations {
	value, disabled := node.Annotations[actuals.AutoscalerHoldKey]
	text, ours := node.Annotations[actuals.HoldKey]
	var current wish
	_ = json.Unmarshal([]byte(text), &current)
	switch {
	case ours && disabled && value != "true":
		// Someone has overruled the hold, and the value is theirs now.
		return kube.Annotations{actuals.HoldKey: nil}
	case ours && want == wish{}:
		return kube.Annotations{actuals.HoldKey: nil, actuals.AutoscalerHoldKey: nil}
	case want == wish{}, disabled && (!ours || current.Reason == want.Reason):
		return nil
	}
	encoded, _ := json.Marshal(want)
	return kube.Annotations{actuals.HoldKey: new(string(encoded)), actuals.AutoscalerHoldKey: new("true")}
}
