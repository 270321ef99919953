package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
)

// server stands in for the API server, so that hours can pass in synctest's time.
type server struct {
	mu       sync.Mutex
	node     corev1.Node
	version  int
	writes   []time.Time
	attempts int
	down     bool
}

func (s *server) AnnotateNode(_ context.Context, annotations kube.Annotations, _ string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempts++; s.down {
		return "", errors.New("down")
	}
	for key, value := range annotations {
		if delete(s.node.Annotations, key); value != nil {
			metav1.SetMetaDataAnnotation(&s.node.ObjectMeta, key, *value)
		}
	}
	s.version++
	s.node.ResourceVersion, s.writes = strconv.Itoa(s.version), append(s.writes, time.Now())
	return s.node.ResourceVersion, nil
}

func (s *server) seen() *corev1.Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.node.DeepCopy()
}

// agent offers a report each second, as a loop would.
type agent struct {
	*Publisher
	server *server
}

func start(t *testing.T, s *server) agent {
	t.Helper()
	a := agent{New(s, slog.New(slog.DiscardHandler)), s}
	go a.Run(t.Context())
	return a
}

func reportOf(cpu actuals.Millicores, driftingPods int) *report.Report {
	r := &report.Report{ObservedAt: time.Now().UTC().Truncate(time.Second), Totals: actuals.Totals{Corrected: actuals.Amounts{CPU: cpu}}}
	for i := range driftingPods {
		name := fmt.Sprintf("pod-%04d", i)
		r.Findings = append(r.Findings, report.Finding{
			Reason: actuals.KernelMismatch, Severity: actuals.Critical, Pod: name, UID: types.UID(name), Container: "app", Since: r.ObservedAt,
		})
		r.Pods = append(r.Pods, report.Pod{Name: name, UID: types.UID(name), Containers: []report.Container{{Name: "app"}}})
	}
	r.State, r.Severity = report.Verdict(r.Findings...)
	return r
}

// run offers what each second of a period gives, and returns how many writes that made.
func (a agent) run(period time.Duration, at func(second int) *report.Report) int {
	before := len(a.server.writes)
	for second := range int(period.Seconds()) {
		a.Offer(verify.Digest{Report: at(second)}, a.server.seen())
		time.Sleep(time.Second)
		synctest.Wait()
	}
	return len(a.server.writes) - before
}

func steady(cpu actuals.Millicores, driftingPods int) func(int) *report.Report {
	return func(int) *report.Report { return reportOf(cpu, driftingPods) }
}

func (s *server) published(t *testing.T) *actuals.Actuals {
	t.Helper()
	summary, err := actuals.Read(s.seen(), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

func bubble(t *testing.T, test func(t *testing.T, a agent)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		a := start(t, &server{})
		if writes := a.run(time.Minute, steady(100, 0)); writes != 1 || a.server.published(t).State != actuals.OK {
			t.Fatalf("the first minute made %d writes, want 1", writes)
		}
		test(t, a)
	})
}

func TestAQuietNodeWritesOnlyAJitteredHeartbeat(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		a.run(3*time.Hour, steady(100, 0))
		gaps := map[time.Duration]bool{}
		for i, at := range a.server.writes[1:] {
			gap := at.Sub(a.server.writes[i])
			if gaps[gap] = true; gap < 8*time.Minute || gap > 12*time.Minute {
				t.Errorf("a gap of %s", gap)
			}
		}
		if summary := a.server.published(t); len(gaps) < 5 || summary.ValidUntil.Sub(summary.ObservedAt) != 25*time.Minute {
			t.Errorf("gaps %v; valid from %s to %s", gaps, summary.ObservedAt, summary.ValidUntil)
		}
	})
}

func TestChurnIsGathered(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		if writes := a.run(20*time.Minute, func(second int) *report.Report { return reportOf(actuals.Millicores(200+second), 0) }); writes < 9 || writes > 13 {
			t.Errorf("20 minutes of churn made %d writes, want one in 90 to 120 s", writes)
		}
		if a.run(2*time.Minute+time.Second, steady(7, 0)); a.server.published(t).Totals.Corrected.CPU != 7 {
			t.Error("a change waited for more than 2 minutes")
		}
	})
}

func TestAChangeThatIsUndoneIsNotWritten(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		if writes := a.run(time.Minute, steady(200, 0)) + a.run(5*time.Minute, steady(100, 0)); writes != 0 {
			t.Errorf("%d writes", writes)
		}
	})
}

func TestAlarmsGoAtOnceWithinABurstOfThree(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		for i, drifting := range []int{1, 2, 0} {
			if writes := a.run(time.Second, steady(100, drifting)); writes != 1 || len(a.server.published(t).Pods) != drifting {
				t.Fatalf("alarm %d made %d writes", i, writes)
			}
		}
		if writes := a.run(100*time.Second, func(second int) *report.Report { return reportOf(100, 1+second) }); writes != 10 {
			t.Errorf("100 s of alarms made %d writes, want 10", writes)
		}
		if a.run(11*time.Second, steady(100, 0)); a.server.published(t).State != actuals.OK {
			t.Error("the last change was not written")
		}
	})
}

func TestAStaleReportRenewsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		last := reportOf(100, 0)
		if writes := a.run(time.Hour, func(int) *report.Report { return last }); writes != 0 || a.server.published(t).State != actuals.Unknown {
			t.Errorf("%d writes, and the state reads as %s", writes, a.server.published(t).State)
		}
	})
}

func TestRemovedKeysAreRestored(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		for _, key := range []string{actuals.ActualsKey, actuals.StateKey, actuals.ValidUntilKey} {
			_, _ = a.server.AnnotateNode(t.Context(), kube.Annotations{key: nil}, "")
			if a.run(time.Second, steady(100, 0)); a.server.seen().Annotations[key] == "" {
				t.Errorf("%s was not restored", key)
			}
		}
	})
}

func TestFailuresBackOffAndRecover(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		a.server.down = true
		if a.run(20*time.Minute, steady(100, 1)); a.server.attempts > 30 {
			t.Errorf("%d attempts in 20 minutes", a.server.attempts)
		}
		a.server.down = false
		if a.run(2*time.Minute, steady(100, 1)); a.server.published(t).State != actuals.Drift {
			t.Error("it did not recover")
		}
	})
}

func TestANewAgentTakesOverWithoutAWrite(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		a.run(time.Second, steady(100, 1))
		if writes := start(t, a.server).run(5*time.Minute, steady(100, 1)); writes != 0 {
			t.Errorf("%d writes", writes)
		}
		if start(t, a.server).run(time.Second, steady(100, 0)); a.server.published(t).State != actuals.OK {
			t.Error("a Drift that ended between two agents was not cleared at once")
		}
	})
}

func TestTwoAgentsThatDisagreeDoNotFight(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		other := start(t, a.server)
		writes := a.run(10*time.Minute, func(int) *report.Report {
			other.Offer(verify.Digest{Report: reportOf(100, 1)}, a.server.seen())
			return reportOf(100, 0)
		})
		if writes > 8 {
			t.Errorf("%d writes in 10 minutes", writes)
		}
	})
}

func TestAThousandDriftingPodsFit(t *testing.T) {
	r := reportOf(123, 1000)
	r.Findings = append(r.Findings, report.Finding{Reason: actuals.Unverifiable, Severity: actuals.Info, Message: strings.Repeat("<", 5000)})
	for i := range 500 {
		r.Pods[0].Containers = append(r.Pods[0].Containers, report.Container{Name: "app", ID: strconv.Itoa(i)})
	}
	summary := Summarize(verify.Digest{Report: r}, maxBytes)
	if size := len(encode(summary)); size > 8192 || size < 7900 {
		t.Errorf("it takes %d bytes", size)
	}
	if len(summary.Pods)+summary.Omitted != 1000 || summary.Counts[actuals.KernelMismatch] != 1000 || summary.Totals != r.Totals || summary.Pods[0].Name != "pod-0000" {
		t.Errorf("%d listed, %d omitted, counts %v, totals %v", len(summary.Pods), summary.Omitted, summary.Counts, summary.Totals)
	}
}
