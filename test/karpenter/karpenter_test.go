//go:build e2e

package karpenter

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// eightCPUs has 16Gi, and room for three pods of 2 CPUs.
const eightCPUs = "c-8x-amd64-linux"

func TestWithoutAHoldTheNodeIsReplacedAgainAndAgain(t *testing.T) {
	k := watch(t)
	if len(k.disrupted) < 2 {
		t.Error("the loop does not show, so the run with a hold proves nothing")
	}
}

func TestAHoldStopsThatUntilTheAgentDies(t *testing.T) {
	k := watch(t, "--hold=karpenter", "--hold-lease=40s")
	if t.Logf("from the shrink to the hold: %v", k.holdDelays); len(k.disrupted) > 0 || len(k.holdDelays) != 1 {
		t.Fatal("the node was not held")
	}
	k.killAgents()
	killedAt := time.Now()
	if lapsed, err := k.runUntil(t.Context(), patience, func() bool { return len(k.disrupted) > 0 }); !lapsed {
		t.Fatalf("the hold outlives the agent; %v", err)
	}
	t.Logf("the node was disrupted %s after the agent was killed", time.Since(killedAt).Round(time.Second))
}

// watch runs a cluster with one pod that is shrunk each time it starts.
func watch(t *testing.T, agentArgs ...string) *kubelets {
	t.Helper()
	k := newCluster(t, workload{Replicas: 1, CPU: 6000, ShrinkTo: "200m/8 64Mi/128Mi"}, agentArgs...)
	k.await(t, "the shrink", func() bool { return len(k.shrunkAt) > 0 })
	k.runFor(t, window)
	t.Logf("in %s, Karpenter disrupted the shrunk pod's node %d times and made %d nodes", window, len(k.disrupted), len(k.nodes))
	return k
}

// fleet runs twelve pods of 2 CPUs on four nodes, until they have been shrunk to 250m.
func fleet(t *testing.T, agentArgs ...string) *kubelets {
	t.Helper()
	k := newCluster(t, workload{Replicas: 12, CPU: 2000, ShrinkTo: "250m/8 64Mi/128Mi", InstanceType: eightCPUs}, agentArgs...)
	k.await(t, "a shrink on four nodes", func() bool { return len(k.shrunkAt) == 4 })
	return k
}

func TestWithoutAHoldTheFleetLoops(t *testing.T) {
	k := fleet(t)
	k.runFor(t, window)
	t.Logf("after %s: %s", window, k.summary())
	if k.evictions() <= 8 || len(k.nodes) == 4 {
		t.Error("the loop does not show, so the run with the controller proves nothing")
	}
}

func TestReleaseByFitStopsTheLoopAndKeepsTheSaving(t *testing.T) {
	k := fleet(t, "--hold=karpenter")
	k.runFor(t, 90*time.Second)
	t.Logf("with holds alone: %s", k.summary())
	if k.evictions() != 0 || len(k.present) != 4 {
		t.Fatal("without the controller, the holds must keep all four nodes")
	}
	k.startController(t)
	started := time.Now()
	k.await(t, "two nodes", func() bool { return len(k.present) <= 2 })
	t.Logf("two nodes are left after %s", time.Since(started).Round(time.Second))
	k.runFor(t, 2*time.Minute)
	t.Logf("two minutes later: %s", k.summary())
	if len(k.present) > 2 || len(k.nodes) != 4 || k.evictions() > 8 || k.running() != 12 {
		t.Error("want at most 2 nodes, 4 made, at most 8 evictions and 12 pods running")
	}
}

func TestAPodThatFitsOnlyBesideAnOrphanGoesToAnotherNode(t *testing.T) {
	const large fixture.Size = "100m/1 10Gi/10Gi"
	k := newCluster(t, workload{Replicas: 1, CPU: 100, InstanceType: eightCPUs})
	k.await(t, "the first node", func() bool { return k.running() == 1 })
	node := k.nodes[k.present[0].Name]
	orphan, err := node.Run(t.Context(), fixture.Pod("orphan", large))
	must(t, err)
	must(t, node.ForceDelete(t.Context(), orphan))
	k.await(t, "the orphan to be published", func() bool {
		figures, err := actuals.Read(&k.present[0], time.Now())
		return err == nil && figures.Counts[actuals.Orphan] == 1
	})
	if k.schedule(t, "control", large) != node {
		t.Fatal("without the controller the pod avoids the orphan too, so this proves nothing")
	}

	k.startController(t)
	k.await(t, "a placeholder", func() bool {
		return slices.ContainsFunc(k.pods, func(pod corev1.Pod) bool { return pod.Labels[actuals.PlaceholderLabel] != "" })
	})
	if k.schedule(t, "large", large) == node {
		t.Fatal("the pod was bound beside the orphan")
	}

	must(t, k.plane.Client.AppsV1().Deployments(metav1.NamespaceDefault).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	k.await(t, "Karpenter to remove the node, as only the placeholder is left", func() bool {
		return !slices.ContainsFunc(k.present, func(other corev1.Node) bool { return other.Name == node.Name })
	})
}

// schedule returns the node that the scheduler binds a new pod to. It then deletes the pod.
func (k *kubelets) schedule(t *testing.T, name string, size fixture.Size) (node *fakenode.Node) {
	t.Helper()
	pods := k.plane.Client.CoreV1().Pods(metav1.NamespaceDefault)
	_, err := pods.Create(t.Context(), fixture.Pod(name, size), metav1.CreateOptions{})
	must(t, err)
	find := func() int { return slices.IndexFunc(k.pods, func(pod corev1.Pod) bool { return pod.Name == name }) }
	k.await(t, name+" to be bound", func() bool {
		if i := find(); i >= 0 {
			node = k.nodes[k.pods[i].Spec.NodeName]
		}
		return node != nil
	})
	t.Logf("%s was bound to %s", name, node.Name)
	must(t, pods.Delete(t.Context(), name, metav1.DeleteOptions{}))
	k.await(t, name+" to go", func() bool { return find() < 0 })
	return node
}
