package track

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observe/writes"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// observeKill has the container's cgroup gone, and its status say how it ended.
func (n *node) observeKill(reason string) *observation.Reading {
	n.exit = reason
	reading := n.observe()
	exit := reading.Pods[0].Object.Status.ContainerStatuses[0].State.Terminated
	exit.ExitCode = 137
	exit.StartedAt = metav1.NewTime(n.changedAt)
	exit.FinishedAt = metav1.NewTime(start.Add(2 * time.Second))
	return reading
}

// counters has one kill. full is the cgroup whose limit was reached.
func counters(full report.Level, peakMi cgroup.Bytes) cgroup.OOM {
	counted := cgroup.OOM{Kills: 1, Peak: peakMi * mi}
	if full == report.AtPod {
		counted.AtPod = 1
	}
	if full == report.AtContainer {
		counted.Below = 1
	}
	return counted
}

func (n *node) kills() []string {
	var kills []string
	for _, change := range n.options.History.Of("uid-web") {
		if change.Kind != report.OOMKilled {
			continue
		}
		words := strings.Fields(fmt.Sprintln(change.To, change.ImposedBy, change.Writer))
		if change.LimitWasLower {
			words = append(words, "lower")
		}
		kills = append(kills, strings.Join(words, " "))
	}
	return kills
}

type killCase struct {
	reason   string
	counters cgroup.OOM
	// before happens after the last reading of the run.
	before func(*node)
	want   []string
	// severity is that of the finding, or "" for none.
	severity actuals.Severity
}

func written(limit cgroup.Setting[cgroup.Bytes]) func(*node) {
	return func(n *node) { n.limitWrites = []cgroup.LimitWrite{{Path: "/web", Limit: limit}} }
}

func namingWriters(write writes.Write) func(*node) {
	return func(n *node) { n.options.Writes = &lastWrite{write} }
}

var killCases = map[string]killCase{
	"at its limit":     {counters: counters(report.AtContainer, 129), want: []string{"128Mi container"}},
	"with no counters": {want: []string{"128Mi"}},
	"by the node":      {counters: counters(report.AtNode, 60), want: []string{"node"}, severity: actuals.Warning},
	"by a pod's cgroup that should have no limit": {counters: counters(report.AtPod, 60), want: []string{"unlimited pod lower"}, severity: actuals.Critical},
	"lowered, and never read":                     {counters: counters(report.AtContainer, 60), want: []string{"128Mi container lower"}, severity: actuals.Critical},
	"and missed by the runtime": {
		reason: "Error", counters: counters(report.AtContainer, 60), want: []string{"128Mi container lower"}, severity: actuals.Critical,
	},
	"lowered and read at once, in a pod that was once full": {
		counters: counters(report.AtContainer, 129), before: written(cgroup.Number[cgroup.Bytes](32 * mi)), want: []string{"32Mi container"}, severity: actuals.Critical,
	},
	"written and gone, in a pod that was once full": {
		counters: counters(report.AtContainer, 129), before: written(cgroup.Setting[cgroup.Bytes]{}), want: []string{"128Mi container lower"}, severity: actuals.Critical,
	},
	"lowered, read, and lowered again": {
		counters: counters(report.AtContainer, 60), before: written(cgroup.Number[cgroup.Bytes](96 * mi)), want: []string{"96Mi container lower"}, severity: actuals.Critical,
	},
	"written again with the same value": {
		counters: counters(report.AtContainer, 129), before: written(cgroup.Number[cgroup.Bytes](128 * mi)), want: []string{"128Mi container"},
	},
	"lowered by a unit": {
		counters: counters(report.AtContainer, 60), before: namingWriters(writes.Write{At: start.Add(time.Second), Writer: tuner, MemoryLimit: memoryOf(24)}),
		want: []string{"24Mi container sh in tune.service"}, severity: actuals.Critical,
	},
	"lowered by a write that was lost": {
		counters: counters(report.AtContainer, 60), before: namingWriters(writes.Write{}),
		want: []string{"128Mi container an unknown process (its write was not seen) lower"}, severity: actuals.Critical,
	},
	"at the old limit of a pod that has just grown": {
		counters: counters(report.AtContainer, 129), before: func(n *node) { n.specMi = 512; n.generation++ }, want: []string{"128Mi container"},
	},
	"at the new limit of one that has just shrunk": {
		counters: counters(report.AtContainer, 65), before: func(n *node) { n.specMi = 64; n.generation++ }, want: []string{"128Mi container"},
	},
	"another SIGKILL": {reason: "Error"},
}

func TestAKillIsAFindingIfItCameBelowTheLimit(t *testing.T) {
	for name, c := range killCases {
		t.Run(name, func(t *testing.T) {
			n := newNode()
			n.pass(0)
			n.now = 5 * time.Second
			n.oom = c.counters
			if c.before != nil {
				c.before(n)
			}
			reason := cmp.Or(c.reason, "OOMKilled")
			for _, restartsAgent := range []bool{false, false, true} {
				if restartsAgent {
					n.restartAgent(Daemon)
				}
				var severity actuals.Severity
				for _, finding := range n.Update(n.observeKill(reason)).Findings() {
					if finding.Reason == actuals.KilledBelowLimit {
						severity = finding.Severity
					}
				}
				if severity != c.severity || !slices.Equal(n.kills(), c.want) {
					t.Fatalf("the finding is %q and the kills are %q, want %q and %q", severity, n.kills(), c.severity, c.want)
				}
			}
		})
	}
}

func TestAKillIsShownForTenMinutesThoughTheNextRunIsRight(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.oom = counters(report.AtContainer, 60)
	n.now = 5 * time.Second
	n.Update(n.observeKill("Error"))
	n.restart()
	if result := n.pass(10 * time.Minute); result.State != actuals.Drift || result.Pods[0].Enforced {
		t.Errorf("the state is %s", result.State)
	}
	if next := n.NextPass(); next.Sub(start) > 11*time.Minute || n.pass(11*time.Minute).State != actuals.OK {
		t.Errorf("it has not ended by itself; the next pass is at %s", next)
	}
	assertVerdicts(t, n.alarms(), "FindingStarted", "FindingEnded")
}

func TestAKillBeforeTheFirstLookGoesByThePodsPeak(t *testing.T) {
	for peakMi, want := range map[cgroup.Bytes]actuals.State{60: actuals.Drift, 128: actuals.OK} {
		n := newNode()
		n.oom = counters(report.AtContainer, peakMi)
		n.now = time.Minute
		if got := n.Update(n.observeKill("Error")).State; got != want || !n.options.History.Of("uid-web")[0].Unwatched {
			t.Errorf("with a peak of %dMi the state is %s", peakMi, got)
		}
	}
}

func TestAKillConfirmsALowLimitAtOnce(t *testing.T) {
	n := newNode()
	n.kernelMi = 32
	n.restart()
	assertVerdicts(t, n.verdictsFor(300*time.Millisecond), "OK")
	n.Update(n.observeKill("OOMKilled"))
	n.restart()
	if findings := n.pass(n.now + time.Second).Findings(); len(findings) != 1 || findings[0].Reason != actuals.KernelMismatch {
		t.Errorf("got %+v", findings)
	}
}

// recordedKills has, for each kill, its container, its victim, the limit and whose that was.
func (n *node) recordedKills() []string {
	var kills []string
	for _, kill := range n.options.History.Of("uid-web") {
		if kill.Kind == report.OOMKilled {
			kills = append(kills, fmt.Sprint(kill.Container, " processes=", kill.Processes, " ", kill.To, " ", kill.ImposedBy, " below=", kill.BelowLimit))
		}
	}
	return kills
}

// observeWorkerKills has the running container's own cgroup count the pod's kills too.
func (n *node) observeWorkerKills() *observation.Reading {
	reading := n.observe()
	reading.Pods[0].Cgroup.Usage = map[string]cgroup.Usage{"/web": {OOMKills: n.oom.Kills}}
	return reading
}

func TestAWorkersKillIsJudgedByTheLimitOfItsTime(t *testing.T) {
	for _, exitCode := range []int32{0, 1, 137} {
		n := newNode()
		n.pass(0)
		n.oom = counters(report.AtContainer, 129)
		for _, n.now = range []time.Duration{time.Second, 5 * time.Second} {
			n.Update(n.observeWorkerKills())
		}
		n.resize(512)
		n.kernelMi = 512
		n.now = time.Minute
		n.Update(n.observeWorkerKills())

		n.now = 30 * time.Minute
		for _, restartsAgent := range []bool{false, true} {
			if restartsAgent {
				n.restartAgent(Daemon)
			}
			reading := n.observeKill("OOMKilled")
			exit := reading.Pods[0].Object.Status.ContainerStatuses[0].State.Terminated
			exit.ExitCode = exitCode
			exit.StartedAt = metav1.NewTime(start.Add(-time.Hour))
			exit.FinishedAt = metav1.NewTime(start.Add(n.now))
			result := n.Update(reading)
			assertVerdicts(t, n.recordedKills(), "app processes=1 128Mi container below=false")
			if len(n.recordedKills()) != 1 || result.State != actuals.OK || result.Pods[0].Container("app").OOMKills != 1 {
				t.Errorf("after an exit with %d, the state is %s and the kills are %q", exitCode, result.State, n.recordedKills())
			}
		}
	}
}

func TestAnExitWithZeroIsNoKillAtAnotherLimit(t *testing.T) {
	n := newNode()
	n.resize(512)
	n.oom = counters(report.AtContainer, 129)
	n.now = time.Hour
	reading := n.observeKill("OOMKilled")
	reading.Pods[0].Object.Status.ContainerStatuses[0].State.Terminated.ExitCode = 0
	if result := n.Update(reading); result.State != actuals.OK || result.Findings()[0].Reason != actuals.OutOfMemory {
		t.Errorf("the state is %s, with the kills %q", result.State, n.recordedKills())
	}
}

func TestAKillOfAWholeContainerCountsOnce(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.oom = cgroup.OOM{Kills: 4, GroupKills: 1, Below: 2, Peak: 129 * mi}
	// The container is slow to end.
	for _, n.now = range []time.Duration{time.Second, 6 * time.Second} {
		n.Update(n.observeWorkerKills())
	}
	n.Update(n.observeKill("OOMKilled"))
	n.restart()
	result := n.pass(time.Minute)
	if got := n.recordedKills(); !slices.Equal(got, []string{"app processes=0 128Mi container below=false"}) || result.Pods[0].Container("app").OOMKills != 1 {
		t.Errorf("the kills are %q", got)
	}
	if findings := result.Findings(); result.State != actuals.OK || !result.Pods[0].Enforced || len(findings) != 1 || findings[0].Cause != "ContainerLimit" {
		t.Errorf("the state is %s, with %+v", result.State, findings)
	}
	if findings := n.pass(2 * time.Hour).Findings(); len(findings) > 0 {
		t.Errorf("it still has %+v", findings[0])
	}
}

func TestAWorkersKillIsNotCountedAgainByTheNextAgent(t *testing.T) {
	n := newNode()
	n.pass(0)
	n.oom = counters(report.AtContainer, 129)
	for _, n.now = range []time.Duration{time.Second, 5 * time.Second} {
		n.Update(n.observeWorkerKills())
	}
	for _, total := range []int64{1, 3, 3} {
		n.restartAgent(Daemon)
		n.oom.Kills = total
		n.now += time.Minute
		if got := n.Update(n.observeWorkerKills()).Pods[0].Container("app").OOMKills; got != total {
			t.Errorf("it counts %d of %d: %q", got, total, n.recordedKills())
		}
	}
}
