//go:build e2e

package vpa

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/test/internal/fixture"
)

const (
	boost      = `startupBoost: {cpu: {type: Factor, factor: 3, durationSeconds: 1}}`
	memoryOnly = `resourcePolicy: {containerPolicies: [{containerName: app, controlledResources: [memory]}]}`
)

// boosted starts a pod with three times the recommendation of 1 CPU, lets the agent see that, and lets VPA end the boost.
func (w *workload) boosted(agentArgs ...string) {
	w.recommend("1/ 256Mi/")
	pod := w.start(3000)
	w.startAgent(agentArgs...)
	w.becomeReady(pod)
	w.runAt(1000)
}

// TestReplacements compares what the agent publishes with the pod that the ReplicaSet really creates.
func TestReplacements(t *testing.T) {
	plane := startCluster(t)
	for name, c := range map[string]struct {
		spec string
		// right says that the figure is the replacement's size, and unknown that the agent does not vouch for it.
		right, unknown bool
		play           func(*workload)
	}{
		"resized-by-vpa": {right: true, play: func(w *workload) {
			w.recommend("1/ 256Mi/")
			pod := w.start(1000)
			w.startAgent()
			w.becomeReady(pod)
			w.recommend("300m/ 128Mi/")
			w.runAt(300)
		}},
		"unboosted": {spec: boost, right: true, play: func(w *workload) { w.boosted() }},
		"unboosted-before-the-agent": {spec: boost, unknown: true, play: func(w *workload) {
			w.recommend("1/ 256Mi/")
			w.becomeReady(w.start(3000))
			w.runAt(1000)
			w.startAgent()
		}},
		"boost-of-a-new-recommendation": {spec: boost, right: true, play: func(w *workload) {
			w.boosted()
			w.recommend("2/ 256Mi/")
			w.runAt(2000)
		}},
		"memory-only": {spec: memoryOnly, right: true, play: func(w *workload) {
			// The recommender leaves out a resource that the VPA does not control.
			w.recommend("/ 128Mi/")
			pod := w.start(2000)
			w.startAgent()
			w.shrinkByHand(pod)
		}},
		"no-recommendation": {right: true, unknown: true, play: func(w *workload) {
			pod := w.start(2000)
			w.startAgent()
			w.shrinkByHand(pod)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkload(t, plane, name, c.spec)
			c.play(w)
			figures := w.published()
			published := figures.Totals.Replacement
			actual := w.replace()
			t.Logf("published %v with %d unknown; the replacement has %v", published, figures.ReplacementUnknown, actual)
			isRight := published == actual
			isUnknown := figures.ReplacementUnknown == 1
			if isRight != c.right || isUnknown != c.unknown {
				t.Errorf("want right to be %t, and unknown %t", c.right, c.unknown)
			}
		})
	}
}

// TestTheControllerAsksVPA has a pod that was created with 3 CPUs, and that VPA would now give 6.
func TestTheControllerAsksVPA(t *testing.T) {
	plane := startCluster(t)
	held := newWorkload(t, plane, "held", boost)
	other := newWorkload(t, plane, "other", "")
	other.start(2000)
	other.startAgent()
	other.makeReadyWith("7/ 16Gi/")
	held.boosted("--hold=cluster-autoscaler")
	held.recommend("2/ 256Mi/")
	held.runAt(2000)
	held.published()

	controller := daemon(t, *program, "controller", "--kubeconfig", plane.Kubeconfig, "--namespace=default", "--interval=1s", "--ask-templates")
	awaitLog := func(text string) {
		held.await(text, func(context.Context) error {
			if !strings.Contains(controller.Log(), text) {
				return errors.New(controller.Log())
			}
			return nil
		})
	}
	awaitLog("would come back with 6 of CPU")
	other.makeReadyWith("8/ 16Gi/")
	awaitLog("ReleaseGranted")
	if actual := held.replace(); actual.CPU != 6000 {
		t.Errorf("the replacement has %v", actual)
	}
}

func (w *workload) makeReadyWith(allocatable fixture.Size) {
	w.Helper()
	nodes := w.plane.Client.CoreV1().Nodes()
	w.await("the node to be Ready", func(ctx context.Context) error {
		node, err := nodes.Patch(ctx, w.node.Name, types.MergePatchType, []byte(`{"spec": {"taints": null}}`), metav1.PatchOptions{})
		if err != nil {
			return err
		}
		node.Status.Allocatable = allocatable.Requirements().Requests
		node.Status.Allocatable[corev1.ResourcePods] = *node.Status.Allocatable.Cpu()
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
}
