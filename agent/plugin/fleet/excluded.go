package fleet

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kube-actuary/actuary/agent/plugin/cluster"
)

// exclusionRule returns a test of whether no agent is meant to run on a node. It goes by the DaemonSet's node selector
// and affinity, or for a user who cannot read the DaemonSet by the chart's defaults.
func exclusionRule(ctx context.Context, source *cluster.Cluster) func(*corev1.Node) bool {
	spec, err := source.AgentPodSpec(ctx)
	if err != nil {
		return isExcludedByDefault
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec})
	return func(node *corev1.Node) bool {
		matches, err := affinity.Match(node)
		return err == nil && !matches
	}
}

// isExcludedByDefault follows nodeSelector and affinity in deploy/chart/values.yaml.
func isExcludedByDefault(node *corev1.Node) bool {
	system, labelled := node.Labels[corev1.LabelOSStable]
	isNotLinux := labelled && system != string(corev1.Linux)
	isVirtual := node.Labels["eks.amazonaws.com/compute-type"] == "fargate" || node.Labels["type"] == "virtual-kubelet"
	return isNotLinux || isVirtual
}
