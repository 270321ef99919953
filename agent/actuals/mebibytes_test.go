package actuals_test

import (
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func TestInMi(t *testing.T) {
	for _, c := range []struct {
		amount   actuals.Bytes
		decimals int
		want     string
	}{
		{0, 1, "0Mi"}, {100 << 20, 0, "100Mi"}, {100 << 20, 3, "100Mi"}, {100_000_000, 0, "95Mi"}, {100_000_000, 1, "95.4Mi"}, {4096, 3, "0.004Mi"},
	} {
		if got := c.amount.InMi(c.decimals); got != c.want {
			t.Errorf("%d bytes to %d decimals is %s, want %s", c.amount, c.decimals, got, c.want)
		}
	}
}
