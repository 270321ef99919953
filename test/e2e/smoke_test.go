//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

func TestSmoke(t *testing.T) {
	s := begin(t)
	idle := s.assertHealthy().Totals.Corrected

	s.start(fixture.Pod("smoke", usual))
	s.resize("smoke", "120m/417m 48Mi/192Mi")
	s.awaitSettled("smoke")
	resized := idle.Add(actuals.Amounts{CPU: 120, Memory: 48 << 20})
	published := s.awaitAnnotation("the new size", func(a *actuals.Actuals) bool { return a.Totals.Corrected == resized && a.State == actuals.OK })
	if live := s.assertHealthy(); published.Limits != live.Limits || published.Rounding != live.Rounding {
		t.Errorf("published %s, but verify has the limits %s and the rounding %s", asJSON(published), asJSON(live.Limits), asJSON(live.Rounding))
	}
	s.assertNoAlarm()

	s.breakUpdates("smoke", ignoreUpdates)
	s.resize("smoke", "200m/900m 64Mi/256Mi")
	s.awaitSettled("smoke")
	if limit := s.pod("smoke").Status.ContainerStatuses[0].Resources.Limits.Memory(); limit.String() != "256Mi" {
		t.Fatalf("status shows %s; it should claim that the resize is done", limit)
	}
	published = s.awaitAnnotation("three mismatches", func(a *actuals.Actuals) bool { return a.Counts[actuals.KernelMismatch] == 3 })
	entry, _ := published.Pod(s.pod("smoke").UID)
	if published.State != actuals.Drift || published.Severity != actuals.Critical || !slices.Equal(entry.Reasons, []actuals.Reason{actuals.KernelMismatch}) {
		t.Fatalf("published %s, want a critical KernelMismatch", asJSON(published))
	}
	if c := entry.Containers[0]; c.Allocated.Limits.Memory.String() != "256Mi" || c.Actual.Limits.Memory.String() != "192Mi" {
		t.Errorf("published %s, want 256Mi allocated and 192Mi enforced", asJSON(c))
	}
	s.assertPublishedMatchesKernel(published, "smoke")
	live := s.verify()
	if live.State != actuals.Drift {
		t.Errorf("verify says %s, want Drift", live.State)
	}
	s.assertMatchesKernel(live)

	s.delete("smoke")
	s.awaitState(actuals.OK)
}
