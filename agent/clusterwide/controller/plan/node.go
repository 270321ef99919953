package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/act/hold/grant"
	"github.com/kube-actuary/actuary/agent/actuals"
)

const (
	// https://github.com/kubernetes-sigs/karpenter/blob/v1.14.1/pkg/apis/v1/taints.go
	karpenterTaint = "karpenter.sh/disrupted"
	// https://github.com/kubernetes-sigs/karpenter/blob/v1.14.1/pkg/apis/v1/labels.go
	karpenterPoolLabel = "karpenter.sh/nodepool"
	// autoscalerTaint is on a node that Cluster Autoscaler is draining.
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// Node is what the controller keeps of a Node. It never changes.
type Node struct {
	Name    string
	UID     types.UID
	Version string

	created     time.Time
	labels      map[string]string
	taints      []corev1.Taint
	allocatable resources
	ready       bool
	cordoned    bool
	// leaving says that the node is being drained by an autoscaler, or deleted.
	leaving bool
	// keptBy is an annotation by which someone else keeps the autoscaler from the node, or is empty.
	keptBy string

	// figures is nil if the annotation is missing or cannot be read. Its pods are in entries, worst first.
	figures  *actuals.Actuals
	entries  []entry
	grant    grant.Grant
	hasGrant bool
}

// entry is what is kept of a pod that the annotation lists.
type entry struct {
	uid                    types.UID
	corrected, replacement actuals.Amounts
	since                  time.Time
	// alarming says that it has a finding above info, and uncounted one that can make it hold more than the scheduler counts.
	alarming, uncounted bool
}

func holdsUncounted(reason actuals.Reason) bool {
	return reason == actuals.Orphan || reason == actuals.Lingering || reason == actuals.PodCgroupMismatch
}

// NodeOf returns what is kept of a Node.
func NodeOf(node *corev1.Node) *Node {
	n := &Node{
		Name: node.Name, UID: node.UID, Version: node.ResourceVersion, created: node.CreationTimestamp.Time,
		labels: node.Labels, taints: node.Spec.Taints, allocatable: resourcesOf(node.Status.Allocatable), cordoned: node.Spec.Unschedulable,
	}
	n.ready = slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	draining := slices.ContainsFunc(n.taints, func(taint corev1.Taint) bool {
		return taint.Key == karpenterTaint || taint.Key == autoscalerTaint
	})
	n.leaving = draining || node.DeletionTimestamp != nil
	n.grant, n.hasGrant = grant.On(node)
	switch {
	case n.isKarpenters() && node.Annotations[actuals.KarpenterHoldKey] == "true":
		n.keptBy = actuals.KarpenterHoldKey
	case !n.isKarpenters() && node.Annotations[actuals.AutoscalerHoldKey] == "true" && node.Annotations[actuals.HoldKey] == "":
		n.keptBy = actuals.AutoscalerHoldKey
	}
	n.readFigures(node)
	return n
}

func (n *Node) readFigures(node *corev1.Node) {
	// Expiry is judged in each decision, so it is not judged here.
	figures, err := actuals.Read(node, time.Time{})
	if err != nil {
		return
	}
	n.entries = make([]entry, len(figures.Pods))
	for i, pod := range figures.Pods {
		n.entries[i] = entry{
			uid: pod.UID, corrected: pod.Corrected, replacement: pod.Replacement, since: pod.Since,
			alarming: pod.Severity.Exceeds(actuals.Info), uncounted: slices.ContainsFunc(pod.Reasons, holdsUncounted),
		}
	}
	figures.Pods = nil
	n.figures = figures
}

// entryOf returns the zero entry for a pod that the annotation does not list.
func (n *Node) entryOf(uid types.UID) entry {
	if i := slices.IndexFunc(n.entries, func(e entry) bool { return e.uid == uid }); i >= 0 {
		return n.entries[i]
	}
	return entry{}
}

// isHeld reports whether the agent last said that it holds the node, or would but for a release or a dry run.
func (n *Node) isHeld() bool { return n.figures != nil && n.figures.Hold != nil }

func (n *Node) hasCurrentFigures(now time.Time) bool {
	return n.figures != nil && n.figures.Current(now)
}

func (n *Node) isKarpenters() bool { return n.labels[karpenterPoolLabel] != "" }

// takesPods reports whether the scheduler puts pods on the node, taints aside.
func (n *Node) takesPods() bool { return n.ready && !n.cordoned && !n.leaving }
