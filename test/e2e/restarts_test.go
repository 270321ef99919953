//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// TestRestarts restarts each party while the OCI runtime holds a resize half done.
func TestRestarts(t *testing.T) {
	s := begin(t)
	s.start(fixture.Pod("resizing", usual))
	for i, restart := range []string{
		"systemctl restart kubelet",
		"systemctl restart containerd",
		"pkill -KILL --full '^(/usr/local/bin/)?actuary-agent --'",
	} {
		release := s.breakUpdates("resizing", stallUpdates)
		size := fixture.Size(fmt.Sprintf("%dm/%dm 32Mi/%dMi", 100+50*i, 600+100*i, 160+32*i))
		s.resize("resizing", size)
		s.await("the update to stall", func(ctx context.Context) error {
			_, err := cluster.Run(ctx, nil, "ls "+faultDir+"/stalled-*")
			return err
		})
		s.sh(restart)
		release()
		s.awaitSettled("resizing")
		s.must(cluster.awaitAgent(s.ctx))

		live := s.assertHealthy()
		got := s.kernel().effective(s.containerID("resizing")).Memory
		want := actuals.Bytes(160+32*i) << 20
		if got != actuals.Of(want) {
			t.Fatalf("after %q the kernel has %s, want %s", restart, got, want)
		}
		if i == 2 {
			s.hurryAnnotation("the last size", func(a *actuals.Actuals) bool { return a.Limits == live.Limits && a.State == actuals.OK })
		}
	}
	// kubelet itself reports an error when the runtime dies in mid-call, until its next try.
	s.assertNoAlarm(actuals.ResizeFailed)
}
