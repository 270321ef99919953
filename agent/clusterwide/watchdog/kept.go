package watchdog

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// podConditionsKey is the annotation of an agent's pod that says which pods get the condition. The chart takes the agent's
// flag from it. During an upgrade, a value of the chart is not yet true of every agent.
const podConditionsKey = "actuary/pod-conditions"

// node is what is kept of a Node. It never changes.
type node struct {
	name, version string
	// isDown says that kubelet is unreachable or not Ready, and so may no longer report whether the agent is Ready.
	// The pods of a node that was not Ready before it died stay Ready: https://github.com/kubernetes/kubernetes/issues/112733
	isDown bool
	// downSince is when it went down, or from not Ready to unreachable.
	downSince time.Time
	// validUntil is when the agent's annotation expires. It is zero if there is none from an agent that could see.
	validUntil time.Time
	// isHeld says that Cluster Autoscaler's key is set, and is Actuary's. holdUntil is zero if it is not known.
	isHeld    bool
	holdUntil time.Time
}

func nodeOf(object *corev1.Node) *node {
	text, isOurs := object.Annotations[actuals.HoldKey]
	var hold actuals.Hold
	// A damaged hold has no end of its own, and still ends some time after its agent.
	_ = json.Unmarshal([]byte(text), &hold)
	downSince, isDown := actuals.DownSince(object)
	kept := &node{
		name: object.Name, version: object.ResourceVersion, isDown: isDown, downSince: downSince,
		isHeld: isOurs && object.Annotations[actuals.AutoscalerHoldKey] == "true", holdUntil: hold.Until,
	}
	// The zero time leaves the expiry to each review.
	if published, err := actuals.Read(object, time.Time{}); err == nil && published.Current(time.Time{}) {
		kept.validUntil = published.ValidUntil
	}
	return kept
}

// agent is what is kept of an agent's pod.
type agent struct {
	node     string
	liveness actuals.Liveness
	// readinessChanged is the lastTransitionTime of its condition Ready, in seconds since 1970.
	readinessChanged int64
}

func (o Options) agentOf(pod *corev1.Pod) agent {
	kept := agent{node: pod.Spec.NodeName, liveness: actuals.NotChecked}
	for _, condition := range pod.Status.Conditions {
		if condition.Type != corev1.PodReady {
			continue
		}
		kept.readinessChanged = condition.LastTransitionTime.Unix()
		if condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			kept.liveness = livenessIn(cmp.Or(pod.Annotations[podConditionsKey], o.PodConditions))
		}
	}
	return kept
}

// livenessIn returns the liveness of a Ready agent with a value of --pod-conditions.
func livenessIn(mode string) actuals.Liveness {
	if mode == "resized" || mode == "all" {
		return actuals.Checked
	}
	return actuals.CheckedWithoutConditions
}
