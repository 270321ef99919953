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
