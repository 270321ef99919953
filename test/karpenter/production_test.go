//go:build e2e

package karpenter

import (
	_ "embed"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

//go:embed production.yaml
var productionYAML string

// productionPods counts the pods of production.yaml.
const productionPods = 10

// production is a fleet whose pods have a zone spread, an anti-affinity, a budget that allows no eviction, and a gate.
type production struct {
	*kubelets
	// madeAtStart counts the nodes that had been made, and presentAtStart those that were there, when the first pod was shrunk.
	madeAtStart, presentAtStart int
	guarded                     corev1.Pod
}

func startProduction(t *testing.T, agentArgs ...string) production {
	t.Helper()
	load := workload{Replicas: 12, CPU: 2000, InstanceType: eightCPUs, More: productionYAML, MorePods: productionPods}
	p := production{kubelets: newCluster(t, load, agentArgs...)}
	// Karpenter may first tidy up after its own provisioning.
	p.await(t, "all pods to run", p.isSettled)
	p.runFor(t, 30*time.Second)
	p.await(t, "all pods to run", p.isSettled)
	p.madeAtStart = len(p.nodes)
	p.presentAtStart = len(p.present)
	p.guarded = p.podOf("guarded")
	p.load.ShrinkTo = "250m/8 64Mi/128Mi"
	p.await(t, "the shrinks", func() bool { return len(p.shrunkAt) >= p.presentAtStart-1 })
	t.Logf("at the start: %s", p.summary())
	return p
}

func (k *kubelets) isSettled() bool {
	isLeaving := func(node corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isDisruption) }
	return k.running() == k.load.Replicas+k.load.MorePods && !slices.ContainsFunc(k.present, isLeaving)
}

func (k *kubelets) podOf(part string) corev1.Pod {
	for _, pod := range k.pods {
		if pod.Labels["part"] == part {
			return pod
		}
	}
	return corev1.Pod{}
}

// drift makes Karpenter take one node for out of date, as after a change to its NodePool. It returns the node's name.
func (p production) drift(t *testing.T) string {
	t.Helper()
	spared := []string{p.guarded.Spec.NodeName, p.podOf("gated").Spec.NodeName}
	node := p.present[slices.IndexFunc(p.present, func(node corev1.Node) bool {
		return !slices.Contains(spared, node.Name) && !p.shrunkAt[node.Name].IsZero()
	})]
	patch := []byte(`{"metadata": {"annotations": {"karpenter.sh/nodepool-hash": "1"}}}`)
	request := p.plane.Client.RESTClient().Patch(types.MergePatchType).AbsPath("/apis/karpenter.sh/v1/nodeclaims", node.OwnerReferences[0].Name)
	must(t, request.Body(patch).Do(t.Context()).Error())
	return node.Name
}

func (p production) added() int { return len(p.nodes) - p.madeAtStart }

func TestWithoutAHoldAProductionFleetLoops(t *testing.T) {
	p := startProduction(t)
	p.drift(t)
	p.await(t, "more nodes than the drifted one's replacement", func() bool { return p.added() > 1 })
	p.runFor(t, time.Minute)
	t.Logf("%d nodes were added; %s", p.added(), p.summary())
}

func TestAProductionFleetShrinksAndAddsNoNode(t *testing.T) {
	p := startProduction(t, "--hold=karpenter")
	drifted := p.drift(t)
	driftedAt := time.Now()
	p.await(t, "the drifted node to go with no controller", func() bool {
		return p.isSettled() && !slices.ContainsFunc(p.present, func(node corev1.Node) bool { return node.Name == drifted })
	})
	t.Logf("the drifted node was gone after %s: %s", time.Since(driftedAt).Round(time.Second), p.summary())
	addedForDrift := p.added()
	for i := range p.present {
		if figures, err := actuals.Read(&p.present[i], time.Now()); err == nil && figures.ReplacementUnknown > 0 {
			t.Errorf("node %s has a pod of unknown size", p.present[i].Name)
		}
	}

	p.startController(t)
	p.await(t, "half of the nodes to go", func() bool { return len(p.present) <= (p.presentAtStart+1)/2 })
	p.runFor(t, 90*time.Second)
	p.await(t, "all pods to run", p.isSettled)
	t.Logf("%d nodes were added; %s", p.added(), p.summary())
	if addedForDrift > 1 || p.added() > addedForDrift {
		t.Errorf("%d nodes were added for the drifted one, and %d in all", addedForDrift, p.added())
	}
	if now := p.podOf("guarded"); now.UID != p.guarded.UID || now.DeletionTimestamp != nil {
		t.Error("the pod whose budget allows no eviction was evicted")
	}
}
