package hold

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
)

// mark is the hold that autoscalers should see, and the value of actuary/hold. The zero mark is none.
type mark struct {
	Reason actuals.Reason `json:"reason"`
	Since  time.Time      `json:"since"`
	// Until is when the longest hold ends.
	Until time.Time `json:"until"`
}

// karpenterPatch returns the change that the agent's own pod needs, or nil. Karpenter counts the annotation's
// duration from the pod's start, so the hold lapses unless it is renewed: a dead agent holds nothing.
// https://github.com/kubernetes-sigs/karpenter/blob/v1.14.1/pkg/utils/pod/scheduling.go (IsDoNotDisruptActive)
func karpenterPatch(self *corev1.Pod, want mark, lease time.Duration, now time.Time) kube.Annotations {
	value, present := self.Annotations[actuals.KarpenterHoldKey]
	held, err := time.ParseDuration(value)
	// Only a duration can be ours.
	isTheirs := present && err != nil
	wantsNone := want == mark{}
	switch {
	case isTheirs, wantsNone && !present:
		return nil
	case wantsNone:
		return kube.Annotations{actuals.KarpenterHoldKey: nil}
	}
	start := self.Status.StartTime.Time
	left := start.Add(held).Sub(now)
	wanted := min(lease, want.Until.Sub(now))
	lastsLongEnough := left >= min(lease/2, wanted-time.Second)
	// More than a lease is left only after the clock has jumped back.
	lastsTooLong := left > lease+time.Second
	if present && lastsLongEnough && !lastsTooLong {
		return nil
	}
	duration := max(now.Add(wanted).Sub(start).Round(time.Second), time.Second)
	return kube.Annotations{actuals.KarpenterHoldKey: new(duration.String())}
}

// autoscalerPatch returns the change that the Node needs, or nil. Cluster Autoscaler's key is ours only while
// our own stands beside it, and so the two are always written in one patch.
func autoscalerPatch(node *corev1.Node, want mark) kube.Annotations {
	value, disabled := node.Annotations[actuals.AutoscalerHoldKey]
	text, ours := node.Annotations[actuals.HoldKey]
	var current mark
	// A damaged mark has no reason, and so is written again.
	_ = json.Unmarshal([]byte(text), &current)
	wantsNone := want == mark{}
	isTheirs := disabled && !ours
	// The watchdog ends a dead agent's hold at Until, which each newly shrunk pod puts off.
	isInPlace := disabled && current.Reason == want.Reason && current.Until.Sub(want.Until).Abs() < want.Until.Sub(want.Since)/4
	switch {
	case ours && disabled && value != "true":
		// Someone has overruled the hold, and the value is theirs now.
		return kube.Annotations{actuals.HoldKey: nil}
	case ours && wantsNone:
		return kube.Annotations{actuals.HoldKey: nil, actuals.AutoscalerHoldKey: nil}
	case wantsNone, isTheirs, isInPlace:
		return nil
	}
	encoded, _ := json.Marshal(want)
	return kube.Annotations{actuals.HoldKey: new(string(encoded)), actuals.AutoscalerHoldKey: new("true")}
}
