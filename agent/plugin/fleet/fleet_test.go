package fleet_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
)

func TestANodeWithASilentAgentIsUnknownAndKeepsOnlyItsBadNews(t *testing.T) {
	now := time.Now()
	for state, isTold := range map[actuals.State]bool{actuals.OK: false, actuals.Drift: true} {
		published, err := json.Marshal(actuals.Actuals{Version: actuals.Version, ObservedAt: now, ValidUntil: now.Add(time.Minute), State: state, Severity: actuals.Critical})
		if err != nil {
			t.Fatal(err)
		}
		object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{actuals.ActualsKey: string(published)}}}
		if got := fleet.NodeOf(object, actuals.Checked, now); got.State != state {
			t.Errorf("with a Ready agent, %s gives %+v", state, got)
		}
		if got := fleet.NodeOf(object, actuals.NotChecked, now); got.State != actuals.Unknown || strings.Contains(got.Problem, string(state)) != isTold {
			t.Errorf("with a silent agent, %s gives %+v", state, got)
		}
	}
}

func TestAnAnnotationAloneIsNotBelieved(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		hasWatchdog bool
		liveness    actuals.Liveness
		ready       corev1.ConditionStatus
		want        actuals.State
	}{
		"the watchdog lists it":            {true, actuals.Checked, corev1.ConditionTrue, actuals.OK},
		"the status is missing":            {true, "", corev1.ConditionTrue, actuals.Unknown},
		"there is no watchdog":             {false, "", corev1.ConditionTrue, actuals.OK},
		"unreachable, with no watchdog":    {false, "", corev1.ConditionUnknown, actuals.Unknown},
		"not Ready, before the status has": {true, actuals.Checked, corev1.ConditionFalse, actuals.Unknown},
	} {
		published, err := json.Marshal(actuals.Actuals{Version: actuals.Version, ValidUntil: now.Add(time.Minute), State: actuals.OK, Watchdog: c.hasWatchdog})
		if err != nil {
			t.Fatal(err)
		}
		object := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{actuals.ActualsKey: string(published)}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: c.ready}}},
		}
		if got := fleet.NodeOf(object, c.liveness, now); got.State != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
