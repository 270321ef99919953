package hold

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/act/hold/grant"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/track/state"
	"github.com/kube-actuary/actuary/agent/verify"
)

// testNode stands in for the API server, so that hours can pass in synctest's time.
type testNode struct {
	API
	corev1.Node
	state     *state.File
	isDrifted bool
}

func (n *testNode) IsDrifted(context.Context, string) (bool, error) { return n.isDrifted, nil }

func newTestNode() *testNode { return &testNode{state: state.InMemory(state.State{})} }

func (n *testNode) AnnotateNode(_ context.Context, annotations kube.Annotations, _ string) (string, error) {
	for key, value := range annotations {
		delete(n.Annotations, key)
		if value != nil {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, key, *value)
		}
	}
	return "", nil
}

func (n *testNode) startAgent() *Holder {
	config := Config{Against: []actuals.Autoscaler{actuals.ClusterAutoscaler}, Selector: labels.Everything(), Longest: time.Hour}
	return New(config, n, n.state, nil, slog.New(slog.DiscardHandler))
}

// report has one pod, whose replacement would need extra CPU.
func (n *testNode) report(extra actuals.Millicores) *track.Result {
	pod := &track.JudgedPod{Observed: &observation.PodLayers{}, Seen: verify.Seen{API: true, Kernel: true}}
	pod.Totals.Replacement.CPU = extra
	return &track.Result{Node: &n.Node, Sees: pod.Seen, Pods: []*track.JudgedPod{pod}}
}

func (n *testNode) expect(t *testing.T, holder *Holder, r *track.Result, held bool) Status {
	t.Helper()
	time.Sleep(time.Minute)
	status := holder.Update(t.Context(), r, nil)
	if got := n.Annotations[actuals.AutoscalerHoldKey] == "true"; got != held || status.Err != nil {
		t.Fatalf("held is %t, want %t; the status is %+v", got, held, status)
	}
	return status
}

func TestAHoldOutlastsUnreadableCgroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTestNode()
		holder := n.startAgent()
		n.expect(t, holder, n.report(1000), true)
		blind := n.report(0)
		blind.Pods[0].Seen.Kernel = false
		n.expect(t, holder, blind, true)
		blind.Sees.Kernel = false
		blind.Pods = nil
		n.expect(t, holder, blind, true)
		holder = n.startAgent()
		n.expect(t, holder, blind, true)
		n.expect(t, holder, n.report(0), false)
		n.expect(t, holder, blind, false)
	})
}

func TestARestartDoesNotStretchAHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTestNode()
		first := n.expect(t, n.startAgent(), n.report(1000), true).Published
		time.Sleep(58 * time.Minute)
		holder := n.startAgent()
		if second := n.expect(t, holder, n.report(1000), true).Published; !second.Until.Equal(first.Until) {
			t.Errorf("it was to end at %s, and now at %s", first.Until, second.Until)
		}
		n.expect(t, holder, n.report(1000), false)
		n.expect(t, n.startAgent(), n.report(1000), false)
	})
}

func TestAGrantLiftsAHoldUntilItRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTestNode()
		holder := n.startAgent()
		n.expect(t, holder, n.report(1000), true)
		n.Annotations[actuals.ReleaseKey] = grant.Grant{Until: time.Now().Add(90 * time.Second)}.String()
		if status := n.expect(t, holder, n.report(1000), false); !status.Published.Released || status.Reason != "" {
			t.Errorf("during the grant the status is %+v", status)
		}
		// The controller has died, and does not end the grant.
		n.expect(t, holder, n.report(1000), true)
		for _, void := range []string{"damaged", grant.Grant{Until: time.Now().Add(time.Hour), Ended: grant.Withdrawn}.String()} {
			n.Annotations[actuals.ReleaseKey] = void
			n.expect(t, holder, n.report(1000), true)
		}
	})
}

// withShrunk adds a pod whose replacement would need another CPU.
func withShrunk(r *track.Result, uid types.UID) *track.Result {
	pod := *r.Pods[0]
	pod.UID = uid
	pod.Totals.Replacement.CPU = 1000
	r.Pods = append(r.Pods, &pod)
	return r
}

func TestANewCauseHoldsTheNodeAgainAfterTheLongestHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTestNode()
		holder := n.startAgent()
		n.expect(t, holder, n.report(1000), true)
		time.Sleep(time.Hour)
		n.expect(t, holder, n.report(1000), false)

		holder = n.startAgent()
		hold := n.expect(t, holder, withShrunk(n.report(1000), "second"), true).Published
		if hold.Extra.CPU != 1000 || time.Until(hold.Until) != time.Hour {
			t.Errorf("want an hour for the new pod alone, got %+v", hold)
		}
		// A pod that is shrunk shortly before the end gets its own hour.
		time.Sleep(55 * time.Minute)
		three := withShrunk(withShrunk(n.report(1000), "second"), "third")
		n.expect(t, holder, three, true)
		time.Sleep(58 * time.Minute)
		n.expect(t, holder, three, true)
		n.expect(t, holder, three, false)
		n.expect(t, holder, withShrunk(n.report(0), "second"), false)
		if len(n.state.Causes) != 1 {
			t.Errorf("the state has %v", n.state.Causes)
		}
	})
}

func TestAStateWithOnlyTheStartOfTheHoldStandsForAllItsPods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTestNode()
		n.state.HoldSince = time.Now().Add(-58 * time.Minute)
		holder := n.startAgent()
		n.expect(t, holder, n.report(1000), true)
		n.expect(t, holder, n.report(1000), false)
	})
}

func TestADriftedNodeIsNotHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTestNode()
		n.OwnerReferences = []metav1.OwnerReference{{Kind: "NodeClaim"}}
		config := Config{Against: Autoscalers(), DryRun: true, Selector: labels.Everything(), Longest: time.Hour}
		holder := New(config, n, n.state, nil, slog.New(slog.DiscardHandler))
		for _, n.isDrifted = range []bool{false, true, false} {
			if hold := n.expect(t, holder, n.report(1000), false).Published; (hold == nil) != n.isDrifted {
				t.Errorf("with drift %t, the hold is %+v", n.isDrifted, hold)
			}
		}
	})
}
