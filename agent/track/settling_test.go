package track

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func (n *node) assertStates(t *testing.T, want map[time.Duration]actuals.State) {
	t.Helper()
	for _, offset := range slices.Sorted(maps.Keys(want)) {
		if got := n.pass(offset).State; got != want[offset] {
			t.Errorf("at %s the state is %s, want %s", offset, got, want[offset])
		}
	}
}

func TestASteadyPodIsConfirmedAfterHalfASecond(t *testing.T) {
	n := newNode()
	n.kernelMi = 32
	n.assertStates(t, map[time.Duration]actuals.State{0: actuals.OK, 499 * time.Millisecond: actuals.OK})
	if next := n.NextPass(); next != start.Add(500*time.Millisecond) || len(n.Request(next).Reread) != 1 || n.IsDecided() {
		t.Errorf("next at %s, decided %t", next, n.IsDecided())
	}
	if result := n.pass(3 * time.Second); result.State != actuals.Drift || result.Findings()[0].Since != start || !n.IsDecided() {
		t.Errorf("got %+v", result.Findings())
	}
}

func TestNothingIsConfirmedWithoutAFreshRead(t *testing.T) {
	n := newNode()
	n.kernelMi = 32
	n.pass(0)
	n.now = time.Hour
	if state := n.Update(n.observe()).State; state != actuals.OK {
		t.Errorf("the state is %s", state)
	}
}

func TestAPodInFluxGets15Seconds(t *testing.T) {
	n := newNode()
	n.kernelMi = 32
	n.changedAt = start
	n.assertStates(t, map[time.Duration]actuals.State{0: actuals.OK, 14 * time.Second: actuals.OK, 15 * time.Second: actuals.Drift})
}

func TestAnOldPodThatHasYetToStartGets15Seconds(t *testing.T) {
	n := newNode()
	n.isBeingMade = true
	n.assertStates(t, map[time.Duration]actuals.State{0: actuals.OK, 14 * time.Second: actuals.OK, 15 * time.Second: actuals.Drift})
}

func TestAContainerThatMayHaveExitedGetsTwoMinutes(t *testing.T) {
	for name, c := range map[string]struct {
		wasSeenBefore, isPodEmpty bool
		settled                   time.Duration
	}{
		"it has left a pod that goes on":   {wasSeenBefore: true, settled: 2 * time.Minute},
		"the whole pod runs elsewhere":     {wasSeenBefore: true, isPodEmpty: true, settled: 15 * time.Second},
		"it was outside at the first look": {settled: 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode()
			if c.wasSeenBefore {
				n.pass(-time.Minute)
			}
			n.isOutside = true
			n.isPodEmpty = c.isPodEmpty
			n.assertStates(t, map[time.Duration]actuals.State{0: actuals.OK, c.settled - time.Second: actuals.OK, c.settled: actuals.Drift})
		})
	}
}

func TestAResizeThatKubeletCallsDoneGetsOneSecond(t *testing.T) {
	n := newNode()
	n.hasObservedGeneration = true
	n.pass(0)
	n.resize(256)
	n.assertStates(t, map[time.Duration]actuals.State{time.Second: actuals.OK, 1900 * time.Millisecond: actuals.OK, 2 * time.Second: actuals.Drift})
	if finding := n.pass(3 * time.Second).Findings()[0]; finding.Cause != "ResizeNeverApplied" {
		t.Errorf("the cause is %+v", finding)
	}
}

func TestAValueThatWasRightHasAnotherCause(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.kernelMi = 24
	n.pass(time.Minute)
	if finding := n.pass(61 * time.Second).Findings()[0]; finding.Cause != "ChangedFromOutside" || !strings.Contains(finding.Explanation, "12:01:00Z") {
		t.Errorf("the cause is %+v", finding)
	}
}

func TestARaceIsNeverReported(t *testing.T) {
	n := newNode()
	for second := range time.Duration(30) {
		// The kernel is always one resize ahead of the API.
		n.specMi = n.kernelMi
		n.kernelMi++
		n.assertStates(t, map[time.Duration]actuals.State{second * time.Second: actuals.OK})
	}
}

func TestEvidenceAddsUpAcrossResizes(t *testing.T) {
	for name, kernelFor := range map[string]func(int64) int64{
		"the kernel never moves": func(int64) int64 { return 32 },
		"it always gets half":    func(specMi int64) int64 { return specMi / 2 },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode()
			for _, specMi := range []int64{256, 512} {
				n.resize(specMi)
				n.kernelMi = kernelFor(specMi)
				n.verdictsFor(10 * time.Second)
			}
			if state := n.pass(n.now).State; state != actuals.Drift {
				t.Errorf("after two resizes in 20 s the state is %s", state)
			}
		})
	}
}

func TestEvidenceAddsUpAcrossRestarts(t *testing.T) {
	n := newNode()
	n.kernelMi = 32
	var verdicts []string
	for range 4 {
		n.restart()
		verdicts = append(verdicts, n.verdictsFor(2*time.Second)...)
		n.exit = "Error"
		verdicts = append(verdicts, n.verdictsFor(10*time.Second)...)
	}
	assertVerdicts(t, verdicts, "OK", "Drift 32Mi")
	if finding := n.pass(n.now).Findings()[0]; finding.Cause != "ChangedAtEveryStart" {
		t.Errorf("the cause is %+v", finding)
	}
	n.kernelMi = 128
	n.restart()
	assertVerdicts(t, n.verdictsFor(time.Second), "OK")
}

func TestOnlyWhatWasSuspectAtFirstSightHoldsBackAVerdict(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.kernelMi = 32
	if n.pass(time.Second); !n.IsDecided() {
		t.Error("a later suspect holds back the verdict")
	}
	n.lost = actuals.LayerAPI
	n.pass(1100 * time.Millisecond)
	n.lost = ""
	if n.pass(1200 * time.Millisecond); n.IsDecided() {
		t.Error("after an outage the node would be OK for a moment")
	}
}

// flip gives the kernel each value in turn for ten seconds.
func (n *node) flip(values ...int64) (verdicts []string) {
	for _, value := range values {
		n.kernelMi = value
		verdicts = append(verdicts, n.verdictsFor(10*time.Second)...)
	}
	return verdicts
}

func TestAValueThatFlapsIsOneFinding(t *testing.T) {
	n := newNode()
	assertVerdicts(t, n.flip(slices.Repeat([]int64{32, 128}, 40)...), "OK", "Drift 32Mi", "OK", "Drift 32Mi", "OK", "Drift 32Mi flapping")
	assertVerdicts(t, n.flip(128, 128), "Drift 32Mi flapping", "OK")

	n = newNode()
	assertVerdicts(t, n.flip(slices.Repeat([]int64{32, 64}, 40)...), "OK", "Drift 32Mi", "Drift 64Mi", "Drift 32Mi flapping")
	assertVerdicts(t, n.flip(128), "OK")
}

func TestAFaultThatHasEndedDoesNotPage(t *testing.T) {
	n := newNode()
	for range 2 {
		n.kernelMi = 32
		assertVerdicts(t, n.verdictsFor(1300*time.Millisecond), "OK", "Drift 32Mi")
		n.kernelMi = 128
		assertVerdicts(t, n.verdictsFor(15*time.Second), "OK")
	}
}

func TestAResizeEndsAFlap(t *testing.T) {
	n := newNode()
	n.flip(32, 128, 32, 128, 32)
	n.resize(256)
	assertVerdicts(t, n.flip(256), "OK")
}

func TestAForceDeletedPodCountsAtOnceAndWarnsAfterAMinute(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.isDeleted = true
	if result := n.pass(time.Second); result.Totals.Corrected.CPU == 0 || result.Severity != actuals.Info {
		t.Errorf("at first the severity is %s, and the totals are %+v", result.Severity, result.Totals)
	}
	assertVerdicts(t, n.verdictsFor(time.Minute), "OK info")
	assertVerdicts(t, n.verdictsFor(time.Second), "OK info", "Drift warning")
}

// TestASlowAPIMakesNoMismatch resizes between two sizes. Each fresh read of the Pod is for the size that the kernel had left.
func TestASlowAPIMakesNoMismatch(t *testing.T) {
	n := newNode()
	n.hasObservedGeneration = true
	for range 20 {
		n.generation += 2
		n.kernelMi = 64
		n.assertStates(t, map[time.Duration]actuals.State{n.now + 2*time.Second: actuals.OK})
	}
	// Once the Pod stays as it is, a wrong value is no race.
	assertVerdicts(t, n.verdictsFor(2*time.Second), "OK", "Drift 64Mi")
}

func TestACgroupThatGoesBeforeItsStatusIsAnExitUnlessItLasts(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.isGone = true
	assertVerdicts(t, n.verdictsFor(119*time.Second), "OK")
	if n.pass(n.now).Pods[0].Enforced {
		t.Error("a pod that cannot be seen is enforced")
	}
	assertVerdicts(t, n.verdictsFor(2*time.Second), "OK", "Unknown warning")
}

func TestANewWrongValueStartsAnew(t *testing.T) {
	n := newNode()
	n.kernelMi = 256
	n.verdictsFor(time.Minute)
	n.kernelMi = 32
	if since := n.pass(time.Hour).Findings()[0].Since; !since.Equal(start.Add(time.Hour)) || len(n.TakeChanges().Started) != 2 {
		t.Errorf("it is dated %s", since)
	}
}

func TestAWrongValueStaysReportedWhileStatusLagsItsContainersExit(t *testing.T) {
	n := newNode()
	n.kernelMi = 32
	n.verdictsFor(time.Second)
	n.isGone = true
	assertVerdicts(t, n.verdictsFor(10*time.Second), "Drift 32Mi")
}
