package daemon

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestTheAgentKeepsBelowItsMemoryLimit(t *testing.T) {
	for name, c := range map[string]struct {
		limit, goMemLimit string
		want              int64
		isRefused         bool
	}{
		"the chart's limit":  {limit: "4294967296", want: 3 << 30},
		"no limit is known":  {want: math.MaxInt64},
		"GOMEMLIMIT is set":  {limit: "4294967296", goMemLimit: "off", want: math.MaxInt64},
		"it is not a number": {limit: "128Mi", want: math.MaxInt64, isRefused: true},
	} {
		t.Run(name, func(t *testing.T) {
			defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
			t.Setenv("GOGC", "100")
			t.Setenv("GOMEMLIMIT", c.goMemLimit)
			t.Setenv(memoryLimitVariable, c.limit)
			err := limitMemory()
			if got := debug.SetMemoryLimit(-1); got != c.want || (err != nil) != c.isRefused {
				t.Errorf("the limit is %d, not %d; error %v", got, c.want, err)
			}
		})
	}
}
