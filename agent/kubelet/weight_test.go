package kubelet

import (
	"testing"

	ocicgroups "github.com/opencontainers/cgroups"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

func TestQuadraticAgreesWithOpencontainersOverAllShares(t *testing.T) {
	for shares := uint64(1); shares <= 262145; shares++ {
		got := Quadratic.Weight(cri.Shares(shares))
		want := ocicgroups.ConvertCPUSharesToCgroupV2Value(shares)
		if uint64(got) != want {
			t.Fatalf("%d shares give weight %d, want %d", shares, got, want)
		}
	}
}

func TestWeightsSeenOnRealNodes(t *testing.T) {
	for _, c := range []struct {
		request           actuals.Millicores
		linear, quadratic cgroup.Weight
	}{{0, 1, 1}, {1, 1, 1}, {50, 2, 11}, {100, 4, 17}, {500, 20, 59}, {1000, 39, 100}, {1504, 59, 139}, {256_000, 10_000, 10_000}, {1 << 62, 10_000, 10_000}} {
		linear := Linear.Weight(Shares(c.request))
		quadratic := Quadratic.Weight(Shares(c.request))
		if linear != c.linear || quadratic != c.quadratic {
			t.Errorf("%dm gives %d and %d, want %d and %d", c.request, linear, quadratic, c.linear, c.quadratic)
		}
	}
}

func TestRequestsIsExactlyThoseThatGiveAWeight(t *testing.T) {
	for _, rule := range []WeightRule{Linear, Quadratic} {
		weightOf := func(request actuals.Millicores) cgroup.Weight { return rule.Weight(Shares(request)) }
		for weight := minWeight; weight <= maxWeight; weight++ {
			lowest, highest := rule.Requests(weight)
			if weightOf(lowest) != weight || weightOf(highest) != weight ||
				(lowest > 0 && weightOf(lowest-1) == weight) || (highest < maxRequest && weightOf(highest+1) == weight) {
				t.Fatalf("%s weight %d is given as %dm to %dm", rule, weight, lowest, highest)
			}
		}
	}
}

func TestRequestUndoesShares(t *testing.T) {
	for request := actuals.Millicores(2); request <= maxRequest; request++ {
		if got := Request(Shares(request)); got != request {
			t.Fatalf("%dm comes back as %dm", request, got)
		}
	}
}

func TestShrinkingTo130mKeepsAWeightOf6(t *testing.T) {
	if !KeepsPodWeight(6, 130) || KeepsPodWeight(6, 129) || Linear.Weight(Shares(130)) != 5 {
		t.Error("weight 6 reads back as 130m and nothing else, and 130m gives weight 5")
	}
}
