package settle_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/settle"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// node has one pod, whose cgroup holds kernelMi and should hold specMi.
type node struct {
	*settle.Tracker
	specMi, kernelMi int64
	created          time.Time
	blind            bool
}

func newNode() *node {
	return &node{Tracker: settle.NewTracker(settle.DefaultTimes()), specMi: 128, kernelMi: 128, created: start.Add(-time.Hour)}
}

// pass makes a pass that starts at an offset from start, and takes no time.
func (n *node) pass(offset time.Duration) *report.Report {
	limits := corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(n.specMi<<20, resource.BinarySI)}
	observation := &verify.Observation{
		At: start.Add(offset), PageSize: 4096, Errors: map[actuals.Layer]error{},
		Pods: []*corev1.Pod{{
			ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "web", CreationTimestamp: metav1.NewTime(n.created)},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Limits: limits}}}},
		}},
		Cgroups: &cgroup.Tree{Pods: map[string]*cgroup.Pod{"web": {Group: cgroup.Group{
			CPUWeight: cgroup.Number[cgroup.Weight](1), CPUMax: cgroup.Bandwidth{Quota: cgroup.Max[cgroup.Microseconds](), Period: 100_000},
			MemoryMax: cgroup.Number(cgroup.Bytes(n.kernelMi << 20)),
		}}}},
	}
	if n.blind {
		observation.Errors[actuals.LayerAPI] = errors.New("down")
	}
	return n.Verify(observation, verify.Options{}, observation.At).Report
}

func (n *node) assertStates(t *testing.T, want map[time.Duration]actuals.State) {
	t.Helper()
	offsets := make([]time.Duration, 0, len(want))
	for offset := range want {
		offsets = append(offsets, offset)
	}
	slices.Sort(offsets)
	for _, offset := range offsets {
		if got := n.pass(offset).State; got != want[offset] {
			t.Errorf("at %s the state is %s, want %s", offset, got, want[offset])
		}
	}
}

func TestASteadyPodIsConfirmedAfterHalfASecond(t *testing.T) {
	n := newNode()
	n.kernelMi = 32
	n.assertStates(t, map[time.Duration]actuals.State{0: actuals.OK, 499 * time.Millisecond: actuals.OK})
	if next, waiting := n.Next(); !waiting || next != start.Add(500*time.Millisecond) || len(n.Due(next)) != 1 || n.IsDecided() {
		t.Errorf("next at %s, decided %t", next, n.IsDecided())
	}
	if result := n.pass(3 * time.Second); result.State != actuals.Drift || result.Findings[0].Since != start || !n.IsDecided() {
		t.Errorf("got %+v", result.Findings)
	}
}

func TestAPodInFluxGets15Seconds(t *testing.T) {
	n := newNode()
	n.kernelMi, n.created = 32, start
	n.assertStates(t, map[time.Duration]actuals.State{0: actuals.OK, 14 * time.Second: actuals.OK, 15 * time.Second: actuals.Drift})
}

func TestARaceIsNeverReported(t *testing.T) {
	n := newNode()
	for second := range time.Duration(10) {
		// The kernel is always one resize ahead of the API.
		n.specMi, n.kernelMi = n.kernelMi, n.kernelMi+1
		n.assertStates(t, map[time.Duration]actuals.State{second * time.Second: actuals.OK})
	}
}

func TestOnlyWhatWasSuspectAtFirstSightHoldsBackAVerdict(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.kernelMi = 32
	if n.pass(time.Second); !n.IsDecided() {
		t.Error("a later suspect holds back the verdict")
	}
	n.blind = true
	n.pass(2 * time.Second)
	n.blind = false
	if n.pass(3 * time.Second); n.IsDecided() {
		t.Error("after an outage the node would be OK for a moment")
	}
}

// flip gives the kernel each value in turn for ten seconds, and returns each different verdict that follows.
func (n *node) flip(from time.Duration, values ...int64) (verdicts []string) {
	for i, value := range values {
		n.kernelMi = value
		for second := range 10 {
			result := n.pass(from + time.Duration(10*i+second)*time.Second)
			verdict := string(result.State)
			for _, finding := range result.Findings {
				verdict += fmt.Sprint(" ", finding.Actual, " ", finding.Flapping)
			}
			verdicts = append(verdicts, verdict)
		}
	}
	return slices.Compact(verdicts)
}

func TestAValueThatFlapsIsOneFinding(t *testing.T) {
	for _, c := range []struct {
		values []int64
		want   []string
	}{
		{[]int64{32, 128}, []string{"OK", "Drift 32Mi false", "OK", "Drift 32Mi true"}},
		{[]int64{32, 64}, []string{"OK", "Drift 32Mi false", "Drift 64Mi false", "Drift 32Mi true"}},
	} {
		n := newNode()
		if got := n.flip(0, slices.Repeat(c.values, 180)...); !slices.Equal(got, c.want) {
			t.Errorf("an hour of %v gives %q, want %q", c.values, got, c.want)
		}
		if got := n.flip(time.Hour, slices.Repeat([]int64{128}, 13)...); !slices.Equal(got, []string{"Drift 32Mi true", "OK"}) {
			t.Errorf("two minutes of calm give %q", got)
		}
	}
}

func TestAResizeEndsAFlap(t *testing.T) {
	n := newNode()
	n.flip(0, 32, 128, 32)
	n.specMi = 256
	if got := n.flip(time.Minute, 256); !slices.Equal(got, []string{"OK"}) {
		t.Errorf("got %q", got)
	}
}
