package actuals_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func TestFiguresAreFreshOnlyForWhatTheAgentSaw(t *testing.T) {
	for name, c := range map[string]struct {
		fields     string
		generation int64
		fresh      bool
	}{
		"never resized":                      {`"generations": {}`, 1, true},
		"resized since the figures":          {`"generations": {}`, 2, false},
		"resized before the figures":         {`"generations": {"8e5e3228": 2}`, 2, true},
		"resized again since the figures":    {`"generations": {"8e5e3228": 2}`, 3, false},
		"an agent without generations":       {`"omitted": 0`, 2, true},
		"perhaps omitted":                    {`"omitted": 1`, 1, false},
		"Drift, with the cgroups unreadable": {`"unreadable": ["kernel"]`, 1, false},
		"Drift, with the pods unreadable":    {`"unreadable": ["api"]`, 1, false},
		"Drift, with the runtime unreadable": {`"unreadable": ["runtime"]`, 1, true},
	} {
		node := nodeWith(`{"version": 1, "state": "Drift", "validUntil": "2027-01-01T00:00:00Z", ` + c.fields + `}`)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: "8e5e3228-c4a6-4489-9194-e15f47b00a2d", Generation: c.generation},
			Spec:       corev1.PodSpec{NodeName: node.Name},
		}
		if figures, err := actuals.For(node, pod, observedAt); err != nil || figures.Fresh != c.fresh {
			t.Errorf("%s: got %+v and %v, want Fresh to be %t", name, figures, err, c.fresh)
		}
	}
}
