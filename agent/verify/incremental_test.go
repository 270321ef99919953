package verify_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/track"
)

// This test of the tracker is here for the model's pods.

// change does something to a node, and returns the pod that it touched.
func change(t *rapid.T, m machine, pods *[]*pod, step int) *pod {
	i := rapid.IntRange(0, len(*pods)-1).Draw(t, "pod")
	p := (*pods)[i]
	switch kind := rapid.IntRange(0, 4).Draw(t, "change"); {
	case kind == 0 && len(*pods) > 1:
		*pods = slices.Delete(*pods, i, i+1)
	case kind == 1:
		spoil(t, m, drawTarget(t, m, []*pod{p}))
	case kind == 2 && changeSpec(t, m, p):
		steps := m.resizeSteps(p)
		for _, step := range steps[:rapid.IntRange(0, len(steps)).Draw(t, "steps")] {
			step()
		}
	default:
		// After an upgrade of the runtime, new pods can outvote the old on the weight rule.
		m.quadratic = oneIn(t, 2, "quadratic")
		p = drawPod(t, m, fmt.Sprint("new", step))
		*pods = append(*pods, p)
	}
	return p
}

func TestCheckingOnlyWhatChangedGivesTheWholeNodesFigures(t *testing.T) {
	leftOut := 0
	rapid.Check(t, func(t *rapid.T) {
		m, pods := drawNode(t)
		options := track.Options{Mode: track.Recording}
		inPart := track.NewTracker(options)
		whole := track.NewTracker(options)
		var last []*observation.PodLayers
		for step := range 4 {
			changed := change(t, m, &pods, step).uid()
			r := m.observe(pods...)
			r.Pods = r.layers()
			want := whole.Update(&r.Reading).Report()

			// A pod that has not changed keeps its layers, as an Observer has it.
			r.Pods = r.layers()
			for _, kept := range last {
				if i := slices.IndexFunc(r.Pods, func(now *observation.PodLayers) bool { return now.KubeletUID == kept.KubeletUID }); i >= 0 && kept.KubeletUID != changed {
					r.Pods[i] = kept
				}
			}
			last = r.Pods
			got := inPart.Update(&r.Reading).Report()
			leftOut += len(pods) - len(inPart.TakeChanges().Judged)
			if !reflect.DeepEqual(want, got) {
				t.Fatalf("(-whole +in part):\n%s", gocmp.Diff(want, got))
			}
		}
	})
	if leftOut == 0 {
		t.Error("no pod was ever left out")
	}
}
