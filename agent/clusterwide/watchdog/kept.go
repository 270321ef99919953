package watchdog

import (
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// node is what is kept of a Node. It never changes.
type node struct {
	name, version string
	// isHeld says that Cluster Autoscaler's key is set, and is Actuary's. holdUntil is zero if it is not known.
	isHeld    bool
	holdUntil time.Time
}

func nodeOf(object *metav1.PartialObjectMetadata) *node {
	text, isOurs := object.Annotations[actuals.HoldKey]
	var hold actuals.Hold
	// A damaged hold has no end of its own, and still ends some time after its agent.
	_ = json.Unmarshal([]byte(text), &hold)
	return &node{
		name: object.Name, version: object.ResourceVersion,
		isHeld: isOurs && object.Annotations[actuals.AutoscalerHoldKey] == "true", holdUntil: hold.Until,
	}
}

// agent is what is kept of an agent's pod.
type agent struct {
	node     string
	liveness actuals.Liveness
	// readinessChanged is the lastTransitionTime of its condition Ready, in seconds since 1970.
	readinessChanged int64
}

func agentOf(pod *corev1.Pod) agent {
	kept := agent{node: pod.Spec.NodeName, liveness: actuals.NotChecked}
	for _, condition := range pod.Status.Conditions {
		if condition.Type != corev1.PodReady {
			continue
		}
		kept.readinessChanged = condition.LastTransitionTime.Unix()
		if condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			kept.liveness = livenessOfReady(pod)
		}
	}
	return kept
}

// livenessOfReady goes by the agent's own arguments. During an upgrade, a value of the chart is not yet true of every agent.
func livenessOfReady(pod *corev1.Pod) actuals.Liveness {
	var lastMode string
	for _, container := range pod.Spec.Containers {
		for _, argument := range container.Args {
			if mode, isMode := strings.CutPrefix(argument, "--pod-conditions="); isMode {
				lastMode = mode
			}
		}
	}
	if lastMode == "resized" || lastMode == "all" {
		return actuals.Checked
	}
	return actuals.CheckedWithoutConditions
}
