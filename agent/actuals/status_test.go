package actuals_test

import (
	"errors"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// statusV1 is a released format, so it may not change.
func statusV1() map[string]string {
	return map[string]string{"version": "1", "validUntil": "2026-01-01T12:05:00Z", "checked": "35971be6e9bb", "checkedWithoutConditions": "1779f59f4df2"}
}

func TestOnlyANodeThatACurrentStatusListsIsChecked(t *testing.T) {
	written := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	nodes := map[string]actuals.Liveness{"node-1": actuals.Checked, "node-2": actuals.CheckedWithoutConditions, "dead": actuals.NotChecked}
	if data := actuals.NewStatus(nodes, written).Data(); !maps.Equal(data, statusV1()) {
		t.Errorf("the data is %v", data)
	}
	status, err := actuals.ReadStatus(&corev1.ConfigMap{Data: statusV1()})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		node string
		age  time.Duration
		want actuals.Liveness
	}{
		{"node-1", 0, actuals.Checked},
		{"node-1", 5*time.Minute - time.Second, actuals.Checked},
		{"node-1", 5 * time.Minute, actuals.StatusExpired},
		{"node-1", -10 * time.Second, actuals.Checked},
		{"node-1", -time.Hour, actuals.StatusExpired},
		{"node-2", 0, actuals.CheckedWithoutConditions},
		{"dead", 0, actuals.NotChecked},
		{"new", 0, actuals.NotChecked},
	} {
		if got := status.Of(c.node, written.Add(c.age)); got != c.want {
			t.Errorf("%s after %s: got %s, want %s", c.node, c.age, got, c.want)
		}
	}
}

func TestAStatusThatCannotBeReadIsAnError(t *testing.T) {
	later := statusV1()
	later["version"] = "2"
	if _, err := actuals.ReadStatus(&corev1.ConfigMap{Data: later}); !errors.Is(err, actuals.ErrVersion) {
		t.Errorf("a later version gives %v", err)
	}
	damaged := statusV1()
	damaged["validUntil"] = "soon"
	if _, err := actuals.ReadStatus(&corev1.ConfigMap{Data: damaged}); err == nil {
		t.Error("a damaged time gives no error")
	}
}
