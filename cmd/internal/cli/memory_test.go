package cli

import (
	"io"
	"math"
	"runtime/debug"
	"strings"
	"testing"
)

func TestEachCommandKeepsToItsPartOfTheMemoryLimit(t *testing.T) {
	const gib = 1 << 30
	// An interval of zero ends the agent before it connects to anything.
	agent := []string{"agent", "--interval=0", "--kubeconfig", t.TempDir() + "/none"}
	for name, c := range map[string]struct {
		args              []string
		limit, goMemLimit string
		want              int64
		wantError         string
	}{
		"the agent":          {args: agent, limit: "4294967296", want: 2 * gib, wantError: "interval"},
		"a command":          {args: []string{"version"}, limit: "4294967296", want: gib},
		"no limit is known":  {args: []string{"version"}, want: math.MaxInt64},
		"GOMEMLIMIT is set":  {args: []string{"version"}, limit: "4294967296", goMemLimit: "off", want: math.MaxInt64},
		"it is not a number": {args: []string{"version"}, limit: "128Mi", want: math.MaxInt64, wantError: `$ACTUARY_MEMORY_LIMIT must be a number of bytes above zero, not "128Mi"`},
	} {
		t.Run(name, func(t *testing.T) {
			defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
			t.Setenv("GOGC", "100")
			t.Setenv("GOMEMLIMIT", c.goMemLimit)
			t.Setenv(memoryLimitVariable, c.limit)
			var stderr strings.Builder
			status := Run(t.Context(), Streams{Out: io.Discard, ErrOut: &stderr}, append([]string{"actuary"}, c.args...))
			if got := debug.SetMemoryLimit(-1); got != c.want {
				t.Errorf("the limit is %d, not %d", got, c.want)
			}
			if (status == exitOK) != (c.wantError == "") || !strings.Contains(stderr.String(), c.wantError) {
				t.Errorf("it ended with %d and %q", status, stderr.String())
			}
		})
	}
}
