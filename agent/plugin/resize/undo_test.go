package resize

import (
	"slices"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func TestUndo(t *testing.T) {
	change := Change{Container: "app"}
	change.From.Requests.CPU = actuals.Of[actuals.Millicores](100)
	change.From.Limits.Memory = actuals.Of[actuals.Bytes](128 << 20)
	change.To = change.From
	change.To.Limits.Memory = actuals.Of[actuals.Bytes](256 << 20)
	change.To.Limits.CPU = actuals.Of[actuals.Millicores](500)
	step := func(name string) *Step { return &Step{Namespace: "shop", Name: name, Changes: []Change{change}} }
	got := UndoOf(step("a"), step("b"))
	if !slices.Equal(got.Commands, []string{"kubectl actuary resize pod/a pod/b -n shop -c app --limits=memory=128Mi --ignore-not-found"}) || !got.AddedValues {
		t.Errorf("got %+v", got)
	}
}

func TestAPodLevelResizeIsUndoneThroughTheGuard(t *testing.T) {
	var change Change
	change.From.Limits.Memory = actuals.Of[actuals.Bytes](128 << 20)
	change.To.Limits.Memory = actuals.Of[actuals.Bytes](256 << 20)
	got := UndoOf(&Step{Namespace: "shop", Name: "a", Changes: []Change{change}})
	if !slices.Equal(got.Commands, []string{"kubectl actuary resize pod/a -n shop --pod-level --limits=memory=128Mi --ignore-not-found"}) {
		t.Errorf("got %+v", got)
	}
}
