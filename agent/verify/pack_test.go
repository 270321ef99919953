package verify_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// TestPackingFiguresAreTheSchedulers is here for the model's pods.
func TestPackingFiguresAreTheSchedulers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := usualMachine()
		p := drawPod(t, m, "p")
		changeSpec(t, m, p)
		steps := m.resizeSteps(p)
		for _, step := range steps[:rapid.IntRange(0, len(steps)).Draw(t, "steps")] {
			step()
		}
		object := p.object()
		if oneIn(t, 4, "infeasible") {
			addCondition(object, corev1.PodResizePending, corev1.PodReasonInfeasible, 0)
		}
		if oneIn(t, 2, "pod-level status") {
			object.Status.AllocatedResources = list(p.requests())
			object.Status.Resources = drawSize(t, size{1, 1, 1, 1}, false).requirements()
		}
		want := kubelet.SchedulerRequests(object)
		got, _ := actuals.For(&corev1.Node{}, object, now)
		if got.Fresh || got.Corrected.Max(want) != got.Corrected || (p.level == (size{}) && got.Corrected != want) {
			t.Fatalf("got %+v, but the scheduler counts %v", got, want)
		}
	})
}
