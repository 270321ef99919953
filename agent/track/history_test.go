package track

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observe/writes"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/history"
	"github.com/kube-actuary/actuary/cgroup"
)

// restartAgent replaces the tracker with one that has only the history.
func (n *node) restartAgent(mode Mode) {
	n.Tracker = NewTracker(Options{Mode: mode, History: history.From(n.options.History.Released())})
}

func (n *node) assertHistory(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, change := range n.options.History.Of("uid-web") {
		words := fmt.Sprintln(change.Kind, change.Stage, change.To, change.ImposedBy, change.Writer)
		for word, isSet := range map[string]bool{"noResize": change.NoResize, "unwatched": change.Unwatched} {
			if isSet {
				words += word
			}
		}
		got = append(got, strings.Join(strings.Fields(words), " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the history is %q, want %q", got, want)
	}
}

// lastWrite is a WriteLog that has one write, for every file.
type lastWrite struct{ writes.Write }

func (l *lastWrite) Last(string, report.Field) (writes.Write, bool) { return l.Write, !l.At.IsZero() }

var tuner = report.Writer{Program: "sh", Unit: "tune.service"}

func memoryOf(mebibytes actuals.Bytes) actuals.Value[actuals.Bytes] {
	return actuals.Of(mebibytes * mi)
}

func TestAFindingOutlivesTheAgentWithItsStartAndItsWriter(t *testing.T) {
	n := newNode()
	log := &lastWrite{}
	n.options.Writes = log
	n.pass(0)
	n.kernelMi = 32
	log.Write = writes.Write{At: start, Writer: tuner}
	n.verdictsFor(time.Second)

	n.now = time.Hour
	n.restartAgent(Daemon)
	n.verdictsFor(time.Second)
	finding := n.pass(n.now).Findings()[0]
	if finding.Cause != "ChangedFromOutside" || !strings.Contains(finding.Explanation, "written by sh in tune.service") || !finding.Since.Equal(start) {
		t.Errorf("since %s: %+v", finding.Since, finding)
	}
	n.kernelMi = 128
	n.verdictsFor(time.Second)
	n.assertHistory(t, "ValueChanged kernel 32Mi sh in tune.service noResize", "FindingStarted 32Mi", "ValueChanged kernel 128Mi", "FindingEnded 32Mi")
}

func TestAnOldWriteIsNotBlamed(t *testing.T) {
	n := newNode()
	n.options.Writes = &lastWrite{writes.Write{At: start.Add(-time.Minute), Writer: tuner}}
	n.pass(0)
	n.kernelMi = 32
	n.pass(time.Second)
	n.assertHistory(t, "ValueChanged kernel 32Mi an unknown process (its write was not seen) noResize")
}

func TestAnEarlierRunIsNotBlamedAfterARestartThatNoAgentSaw(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.kernelMi = 32
	n.verdictsFor(time.Second)
	n.now = time.Hour
	n.restart()
	n.now = 2 * time.Hour
	n.restartAgent(Daemon)
	n.verdictsFor(time.Second)
	if finding := n.pass(n.now).Findings()[0]; finding.Cause == "ChangedFromOutside" {
		t.Errorf("the cause is %+v", finding)
	}
}

func TestWhatEndedWhileNoAgentRanIsMarked(t *testing.T) {
	for name, c := range map[string]struct {
		isGone bool
		want   []string
	}{
		"the fault": {want: []string{"FindingStarted 32Mi", "FindingEnded 32Mi unwatched"}},
		"the pod":   {isGone: true, want: []string{"FindingStarted 32Mi", "FindingEnded 32Mi unwatched", "PodDeleted unwatched"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode()
			n.kernelMi = 32
			n.verdictsFor(time.Second)
			n.kernelMi = 128
			for range 2 {
				n.restartAgent(Daemon)
				reading := n.observe()
				if c.isGone {
					reading.Pods = nil
				}
				n.Update(reading)
			}
			n.assertHistory(t, c.want...)
		})
	}
}

func TestSettingUpAPodsCgroupIsNoChange(t *testing.T) {
	n := newNode()
	starting := n.observe()
	starting.Pods[0].Object.Status.ContainerStatuses = nil
	starting.Pods[0].Cgroup.CPUWeight = cgroup.Number[cgroup.Weight](100)
	n.Update(starting)
	n.pass(time.Second)
	n.assertHistory(t)
}

func TestAnOutageIsNoDeletion(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.lost = actuals.LayerAPI
	n.verdictsFor(time.Second)
	n.lost = ""
	n.verdictsFor(time.Second)
	n.assertHistory(t)
}

func TestOneCheckKnowsHowLongAgoAPodWasDeleted(t *testing.T) {
	for after, want := range map[time.Duration]actuals.Severity{5 * time.Second: actuals.Info, 5 * time.Minute: actuals.Warning} {
		n := newNode()
		n.pass(0)
		n.isDeleted = true
		n.pass(time.Second)
		n.assertHistory(t, "PodDeleted")

		n.now = after
		n.restartAgent(Once)
		n.verdictsFor(20 * time.Second)
		if finding := n.pass(n.now).Findings()[0]; finding.Reason != actuals.Orphan || finding.Severity != want {
			t.Errorf("after %s: %s %s", after, finding.Severity, finding.Reason)
		}
	}
}

func TestAResizeThatTheKernelShowedFirstIsNoWriteFromOutside(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.kernelMi = 256
	n.pass(time.Second)
	n.resize(256)
	n.pass(3 * time.Second)
	n.assertHistory(t, "ValueChanged kernel 256Mi", "ValueChanged spec 256Mi", "ValueChanged allocated 256Mi", "ValueChanged status 256Mi")
}
