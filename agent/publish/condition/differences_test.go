package condition

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func TestAValueThatMakesAResizeHarmfulIsBadNews(t *testing.T) {
	cpu := actuals.Difference{Container: "app", Field: "cpu.limit", Expected: "500m", Actual: "100m"}
	memory := func(actual, writer string) actuals.Difference {
		return actuals.Difference{Container: "app", Field: "memory.limit", Expected: "64Mi", Actual: actual, KnownWriter: writer}
	}
	listing := func(values ...actuals.Difference) verdict {
		return verdict{status: corev1.ConditionFalse, generation: 1, message: actuals.WithDifferences("text", append(values, cpu), longestDifferences)}
	}
	for name, c := range map[string]struct {
		stored, wanted verdict
		isBad          bool
	}{
		"a raised limit":             {listing(), listing(memory("256Mi", "")), true},
		"a known writer's value":     {listing(), listing(memory("32Mi", "tuner")), true},
		"which then rises":           {listing(memory("32Mi", "tuner")), listing(memory("256Mi", "tuner")), true},
		"and rises further":          {listing(memory("256Mi", "tuner")), listing(memory("unlimited", "tuner")), true},
		"one that falls can wait":    {listing(memory("256Mi", "tuner")), listing(memory("128Mi", "tuner")), false},
		"and so can one that ends":   {listing(memory("256Mi", "tuner")), listing(), false},
		"an upgrade adds only words": {verdict{status: corev1.ConditionFalse, generation: 1, message: "text"}, listing(memory("256Mi", "")), false},
	} {
		if got := (&entry{stored: c.stored, written: c.stored, wanted: c.wanted}).isBadNews(); got != c.isBad {
			t.Errorf("%s: bad news is %t", name, got)
		}
	}
}
