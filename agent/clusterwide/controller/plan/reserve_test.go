package plan

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// withOrphan returns a node with 7 CPUs and 15Gi free, and an orphan of 1 CPU and 10Gi.
func withOrphan(t *testing.T) (*world, *testNode) {
	w := newWorld(t)
	n := w.node("a")
	w.pod(n, 1000)
	n.orphan(actuals.Amounts{CPU: 1000, Memory: 10 * gi})
	return w, n
}

func (w *world) expectReserved(cpu actuals.Millicores, memory actuals.Bytes) {
	w.Helper()
	w.expect(time.Second)
	if want := (actuals.Amounts{CPU: cpu, Memory: memory}); w.last.Reserved != want {
		w.Fatalf("reserved %+v, want %+v", w.last.Reserved, want)
	}
}

func TestAPlaceholderFollowsWhatIsUncounted(t *testing.T) {
	w, n := withOrphan(t)
	w.expect(0, "PlaceholderCreated a")
	w.expectReserved(1000, 10*gi)
	w.expect(10*time.Minute, "PlaceholderRenewed a")

	// The first stays while the amount grows, and the second takes no more than is free.
	n.orphan(actuals.Amounts{CPU: 1000, Memory: 20 * gi})
	w.expect(time.Second, "PlaceholderCreated a")
	w.expectReserved(1000, 15*gi)

	n.orphan(actuals.Amounts{CPU: 1000, Memory: 12 * gi})
	w.expect(time.Second, "PlaceholderDeleted a")
	w.expect(time.Second, "PlaceholderCreated a")
	w.expectReserved(1000, 12*gi)

	n.figures.Pods = nil
	w.expect(time.Second, "PlaceholderDeleted a", "PlaceholderDeleted a")
	w.expectReserved(0, 0)
}

func TestOnlyWhatTheSchedulerMissesIsReserved(t *testing.T) {
	w, n := withOrphan(t)
	n.figures.Pods = []actuals.Pod{{
		UID: w.pods[0].UID, Severity: actuals.Warning, Reasons: []actuals.Reason{actuals.PodCgroupMismatch}, Corrected: actuals.Amounts{CPU: 1600, Memory: gi},
	}}
	w.expect(0, "PlaceholderCreated a")
	w.expectReserved(600, 0)
}

func TestWhereNoPlaceholderIsMade(t *testing.T) {
	for name, edit := range map[string]func(*world, *testNode){
		"an empty node":    func(w *world, _ *testNode) { w.pods = nil },
		"a cordoned node":  func(_ *world, n *testNode) { n.Spec.Unschedulable = true },
		"a node not ready": func(_ *world, n *testNode) { n.Status.Conditions = nil },
		"a node in drain":  func(_ *world, n *testNode) { n.Spec.Taints = []corev1.Taint{{Key: autoscalerTaint}} },
		"stale figures":    func(_ *world, n *testNode) { n.figures.State = actuals.Unknown },
		"a passing orphan": func(_ *world, n *testNode) { n.figures.Pods[0].Severity = actuals.Info },
		"a trifle":         func(_ *world, n *testNode) { n.orphan(actuals.Amounts{CPU: 2, Memory: 1 << 20}) },
		"a full node":      func(w *world, _ *testNode) { w.pods[0].Spec.Containers[0].Resources.Requests = amounts(9000, 16*gi) },
		"no pod slot":      func(_ *world, n *testNode) { n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("1") },
		"turned off":       func(w *world, _ *testNode) { w.planner.config.PlaceholderImage = "" },
	} {
		t.Run(name, func(t *testing.T) {
			w, n := withOrphan(t)
			edit(w, n)
			w.expect(0)
		})
	}
}

func TestAPlaceholderKeepsNoNodeAlive(t *testing.T) {
	w, n := withOrphan(t)
	w.expect(0, "PlaceholderCreated a")
	w.pods = w.pods[1:]
	w.expect(time.Second, "PlaceholderDeleted a")
	// Karpenter removes a node that has only a placeholder.
	n.Labels[karpenterPoolLabel] = "default"
	w.expect(time.Second, "PlaceholderCreated a")
}

func TestAPlaceholderIsNeitherRenewedNorDeletedOnStaleFigures(t *testing.T) {
	w, n := withOrphan(t)
	w.expect(0, "PlaceholderCreated a")
	n.figures.Pods = nil
	n.figures.Unreadable = []actuals.Layer{actuals.LayerKernel}
	w.expect(15 * time.Minute)
}

func TestAPlaceholderThatKubeletRefusedIsNotTriedAgainAtOnce(t *testing.T) {
	w, _ := withOrphan(t)
	w.expect(0, "PlaceholderCreated a")
	w.pods[1].Status.Phase = corev1.PodFailed
	w.expect(4 * time.Minute)
	w.expect(time.Minute, "PlaceholderDeleted a")
	w.expect(time.Second, "PlaceholderCreated a")
}
