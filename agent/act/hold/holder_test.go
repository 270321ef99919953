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
	Annotator
	corev1.Node
	state *state.File
}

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
	pod := &track.Pod{Observed: &observation.Pod{}, Seen: verify.Seen{API: true, Kernel: true}}
	pod.Totals.Replacement.CPU = extra
	return &track.Result{Node: &n.Node, Sees: pod.Seen, Pods: []*track.Pod{pod}}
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
