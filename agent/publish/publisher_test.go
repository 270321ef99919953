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
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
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
	s.node.ResourceVersion = strconv.Itoa(s.version)
	s.writes = append(s.writes, time.Now())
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
	hold   *actuals.Hold
}

func start(t *testing.T, s *server) agent {
	t.Helper()
	a := agent{Publisher: New(s, slog.New(slog.DiscardHandler)), server: s}
	go a.Run(t.Context())
	return a
}

func reportOf(cpu actuals.Millicores, driftingPods int) *track.Result {
	r := &track.Result{At: time.Now(), State: actuals.OK, Severity: actuals.None}
	r.Totals.Corrected.CPU = cpu
	for i := range driftingPods {
		name := fmt.Sprintf("pod-%04d", i)
		pod := &track.JudgedPod{Observed: &observation.PodLayers{}, Pod: report.Pod{Name: name, UID: types.UID(name), Containers: []report.Container{{Name: "app"}}}}
		pod.Findings = []*report.Finding{{Reason: actuals.KernelMismatch, Severity: actuals.Critical, Pod: pod.Name, UID: pod.UID, Container: "app", Since: r.At}}
		r.Pods = append(r.Pods, pod)
		r.State = actuals.Drift
		r.Severity = actuals.Critical
	}
	return r
}

// offer hands over a report with the Node as it is now.
func (a agent) offer(r *track.Result) {
	withNode := *r
	withNode.Node = a.server.seen()
	a.Offer(&withNode, a.hold)
}

// run offers what each second of a period gives, and returns how many writes that made.
func (a agent) run(period time.Duration, at func(second int) *track.Result) int {
	before := len(a.server.writes)
	for second := range int(period.Seconds()) {
		a.offer(at(second))
		time.Sleep(time.Second)
		synctest.Wait()
	}
	return len(a.server.writes) - before
}

func steady(cpu actuals.Millicores, driftingPods int) func(int) *track.Result {
	return func(int) *track.Result { return reportOf(cpu, driftingPods) }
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
		if writes := a.run(20*time.Minute, func(second int) *track.Result { return reportOf(actuals.Millicores(200+second), 0) }); writes < 9 || writes > 13 {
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
		for i, drifting := range []int{1, 0, 2} {
			if writes := a.run(time.Second, steady(100, drifting)); writes != 1 || len(a.server.published(t).Pods) != drifting {
				t.Fatalf("alarm %d made %d writes", i, writes)
			}
		}
		if writes := a.run(100*time.Second, func(second int) *track.Result { return reportOf(100, second/2%2) }); writes < 5 || writes > 10 {
			t.Errorf("100 s of alarms made %d writes, want at most 10", writes)
		}
		if a.run(11*time.Second, steady(100, 0)); a.server.published(t).State != actuals.OK {
			t.Error("the last change was not written")
		}
	})
}

func TestANodeInDriftWritesAtOnceOnlyWhatIsWorse(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		warnings := func(pods int) *track.Result {
			r := reportOf(100, pods)
			r.Severity = actuals.Warning
			return r
		}
		a.run(time.Second, func(int) *track.Result { return warnings(110) })
		if writes := a.run(15*time.Minute, func(second int) *track.Result { return warnings(111 + second/10) }); writes < 7 || writes > 10 {
			t.Errorf("15 minutes with a new drifting pod every 10 s made %d writes, want one in 90 to 120 s", writes)
		}
		for _, worsen := range []func(*track.Result){
			func(r *track.Result) { r.Findings()[0].Reason = actuals.Orphan },
			func(r *track.Result) { r.Severity = actuals.Critical },
			func(r *track.Result) { r.Unreadable = []actuals.Layer{actuals.LayerKernel} },
		} {
			a.run(3*time.Minute, func(int) *track.Result { return warnings(110) })
			r := warnings(110)
			worsen(r)
			if writes := a.run(time.Second, func(int) *track.Result { return r }); writes != 1 {
				t.Errorf("%s with %s and %v made %d writes", r.Severity, r.Findings()[0].Reason, r.Unreadable, writes)
			}
		}
	})
}

// `helm test` reads this just after an upgrade, which may have given the agent a wrong socket.
func TestALayerThatGoesOutOfSightOrComesBackIsWrittenAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		a.run(time.Minute, steady(100, 0))
		for _, unreadable := range [][]actuals.Layer{{actuals.LayerRuntime}, nil} {
			r := reportOf(100, 0)
			r.Unreadable = unreadable
			if writes := a.run(time.Second, func(int) *track.Result { return r }); writes != 1 {
				t.Errorf("%v made %d writes", unreadable, writes)
			}
		}
	})
}

// shrunk returns a report of pods that were created with 6 CPUs.
func shrunk(pods int, cpu actuals.Millicores) *track.Result {
	r := reportOf(100, 0)
	for i := range pods {
		object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprintf("%08d-c4a6-4489-9194-e15f47b00a2d", i)), Generation: 2}}
		pod := &track.JudgedPod{Observed: &observation.PodLayers{Object: object}, Pod: report.Pod{Namespace: "shop", Name: "web-7c9f8d6b5d-x2x4k", UID: object.UID}}
		pod.Totals = actuals.Totals{Corrected: actuals.Amounts{CPU: cpu}, Replacement: actuals.Amounts{CPU: 6000}}
		pod.Allocated.Requests.CPU = actuals.Of(cpu)
		pod.Actual = pod.Allocated
		pod.Findings = []*report.Finding{{Reason: actuals.Shrunk, Severity: actuals.Info, Pod: pod.Name, UID: pod.UID, Since: r.At}}
		r.Pods = append(r.Pods, pod)
	}
	return r
}

func TestAShrinkAndAHoldGoAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		for i, step := range []struct {
			pods   int
			cpu    actuals.Millicores
			hold   *actuals.Hold
			writes int
		}{
			{1, 400, nil, 1},
			{1, 200, nil, 1},
			{2, 200, nil, 1},
			{2, 200, &actuals.Hold{}, 1},
			{2, 200, &actuals.Hold{Released: true}, 1},
			{2, 200, nil, 1},
			{1, 200, nil, 0},
		} {
			a.hold = step.hold
			at := func(int) *track.Result { return shrunk(step.pods, step.cpu) }
			first := a.run(time.Second, at)
			later := a.run(10*time.Second, at)
			if first != step.writes || later != 0 {
				t.Errorf("step %d made %d writes at once and %d later, want %d and none", i, first, later, step.writes)
			}
		}
	})
}

func TestGenerationsAreOnlyOfPodsThatTheAgentVouchesFor(t *testing.T) {
	r := shrunk(3, 200)
	r.Pods[1].ReplacementUnknown = true
	// This one is still being resized.
	r.Pods[2].Findings = nil
	summary := Summarize(r, nil, maxBytes)
	for i, want := range []bool{true, false, false} {
		if got := summary.Covers(r.Pods[i].UID, 2); got != want {
			t.Errorf("pod %d is covered: %t, want %t", i, got, want)
		}
	}
}

func TestTheMessageHasAPodsUIDAndNeverItsName(t *testing.T) {
	r := reportOf(100, 1)
	r.Pods[0].Namespace = "shop"
	r.Pods[0].Name = "web"
	web := observation.PodRef{Namespace: "shop", Name: "web", UID: r.Pods[0].UID}
	const quoted = `shop/web: pods "db" is forbidden in the namespace "bank"`
	r.NodeFindings = append(r.NodeFindings,
		&report.Finding{Reason: actuals.Unverifiable, Severity: actuals.Warning, Layer: actuals.LayerKernel, Namespace: web.Namespace, Pod: web.Name, UID: web.UID, Message: quoted},
		&report.Finding{Reason: actuals.Unverifiable, Severity: actuals.Info, Message: "something lesser"})
	uid := string(web.UID)
	if message := Summarize(r, nil, maxBytes).Message; message != "pod "+uid+": "+uid+": pods is forbidden in the namespace" {
		t.Errorf("the message is %q", message)
	}
}

func TestShrunkPodsGiveUpTheirDetailsToFit(t *testing.T) {
	if summary := Summarize(shrunk(28, 200), nil, maxBytes); summary.Omitted != 0 || summary.Pods[0].Allocated != (actuals.Resources{}) {
		t.Errorf("%d are omitted, and the first is %+v", summary.Omitted, summary.Pods[0])
	}
	if size := len(encode(Summarize(shrunk(1000, 200), nil, maxBytes))); size > maxBytes {
		t.Errorf("a thousand take %d bytes", size)
	}
}

func TestAStaleReportRenewsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, a agent) {
		last := reportOf(100, 0)
		if writes := a.run(time.Hour, func(int) *track.Result { return last }); writes != 0 || a.server.published(t).State != actuals.Unknown {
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
		writes := a.run(10*time.Minute, func(int) *track.Result {
			other.offer(reportOf(100, 1))
			return reportOf(100, 0)
		})
		if writes > 8 {
			t.Errorf("%d writes in 10 minutes", writes)
		}
	})
}

func TestAThousandDriftingPodsFit(t *testing.T) {
	r := reportOf(123, 1000)
	r.NodeFindings = append(r.NodeFindings, &report.Finding{Reason: actuals.Unverifiable, Severity: actuals.Info, Message: strings.Repeat("<", 5000)})
	for i := range 500 {
		r.Pods[0].Containers = append(r.Pods[0].Containers, report.Container{Name: "app", ID: strconv.Itoa(i)})
	}
	summary := Summarize(r, nil, maxBytes)
	if size := len(encode(summary)); size > 8192 || size < 7900 {
		t.Errorf("it takes %d bytes", size)
	}
	if len(summary.Pods)+summary.Omitted != 1000 || summary.Counts[actuals.KernelMismatch] != 1000 || summary.Totals != r.Totals || summary.Pods[0].UID != r.Pods[0].UID {
		t.Errorf("%d listed, %d omitted, counts %v, totals %v", len(summary.Pods), summary.Omitted, summary.Counts, summary.Totals)
	}
}

func TestWritesThatKeepFailingAreAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := start(t, &server{down: true})
		if a.run(time.Minute, steady(100, 0)); a.Failure() == nil {
			t.Error("after a minute of refusals there is no failure")
		}
		a.server.mu.Lock()
		a.server.down = false
		a.server.mu.Unlock()
		if a.run(3*time.Minute, steady(100, 0)); a.Failure() != nil {
			t.Errorf("the failure outlasts a write: %v", a.Failure())
		}
	})
}
