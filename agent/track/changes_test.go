package track

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// alarms returns a word for each finding above info that has started or ended since the last call.
func (n *node) alarms() []string {
	var words []string
	for _, change := range n.TakeChanges().Timeline {
		if change.UID != "" && change.Severity.Exceeds(actuals.Info) {
			words = append(words, string(change.Kind))
		}
	}
	return words
}

func TestAFindingThatIsOutOfSightHasNotEnded(t *testing.T) {
	for _, layer := range []actuals.Layer{actuals.LayerKernel, actuals.LayerAPI} {
		n := newNode()
		n.kernelMi = 32
		n.verdictsFor(time.Second)
		assertVerdicts(t, n.alarms(), "FindingStarted")

		n.lost = layer
		assertVerdicts(t, n.verdictsFor(time.Second), "Unknown warning")
		n.lost = ""
		assertVerdicts(t, n.verdictsFor(time.Second), "Drift 32Mi")
		assertVerdicts(t, n.alarms())

		n.kernelMi = 128
		n.verdictsFor(time.Second)
		assertVerdicts(t, n.alarms(), "FindingEnded")
	}
}

func TestTheTimelineHasEachLayersChangesInOrder(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.resize(256)
	n.kernelMi = 256
	n.pass(time.Second)
	n.restart()
	n.pass(2 * time.Second)
	var got []string
	for _, change := range n.TakeChanges().Timeline {
		got = append(got, strings.TrimSpace(fmt.Sprintln(change.Kind, change.Stage, change.From, change.To)))
	}
	assertVerdicts(t, got, "ValueChanged spec 128Mi 256Mi", "ValueChanged allocated 128Mi 256Mi", "ValueChanged kernel 128Mi 256Mi",
		"ValueChanged status 128Mi 256Mi", "Restarted")
}

func TestAPodIsJudgedAgainOnlyWhenAnInputChanges(t *testing.T) {
	n := newNode()
	n.kernelMi = 32
	n.verdictsFor(time.Second)
	reading := n.observe()
	first := n.Update(reading)
	n.TakeChanges()

	reading.At = reading.At.Add(time.Hour)
	if later := n.Update(reading); later.Pods[0] != first.Pods[0] || later.State != actuals.Drift || len(n.TakeChanges().Judged) > 0 {
		t.Error("a pod with a finding was judged again, though nothing had changed")
	}
	reading.PageSize *= 2
	if n.Update(reading); len(n.TakeChanges().Judged) != 1 {
		t.Error("the pod was not judged again, though a fact about the node had changed")
	}
	reading.Pods = nil
	if n.Update(reading); len(n.pods) > 0 || len(n.clues) > 0 || len(n.TakeChanges().Gone) != 1 {
		t.Errorf("after the pod has gone, %d pods and %d clues are kept", len(n.pods), len(n.clues))
	}
}
