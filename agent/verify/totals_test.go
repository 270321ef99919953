package verify_test

import (
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

func (n *node) orphan() { n.objects = n.objects[1:] }

func (n *node) finish(ago time.Duration) {
	n.pod.Status.Phase = corev1.PodSucceeded
	n.status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(now.Add(-ago))}}
}

func TestPodsThatShouldBeGone(t *testing.T) {
	deleted := func(ago time.Duration) func(*node) {
		return func(n *node) { n.pod.DeletionTimestamp = &metav1.Time{Time: now.Add(-ago)} }
	}
	run(t, []verdict{
		{"within a minute of the deadline", deleted(time.Minute), actuals.OK, nil},
		{"past it", deleted(61 * time.Second), actuals.Drift, []string{"warning Lingering web"}},
		{"just finished", func(n *node) { n.finish(time.Minute) }, actuals.OK, nil},
		{"long finished", func(n *node) { n.finish(time.Hour) }, actuals.Drift, []string{"warning Lingering web"}},
		{"long finished, and empty", func(n *node) { n.finish(time.Hour); n.podGroup.Occupancy = cgroup.Empty }, actuals.OK, nil},
		{"an orphan", (*node).orphan, actuals.Drift, []string{"warning Orphan web"}},
		{"an orphan with no cgroup.events", func(n *node) { n.orphan(); n.podGroup.Occupancy = cgroup.OccupancyUnknown }, actuals.Drift, []string{"warning Orphan web"}},
		{"nor a runtime to ask", func(n *node) {
			n.orphan()
			n.lose(actuals.LayerRuntime)
			n.podGroup.Occupancy = cgroup.OccupancyUnknown
		}, actuals.Unknown, []string{"info Unverifiable", "warning Unverifiable"}},
		{"an empty cgroup with no pod", func(n *node) { n.orphan(); n.podGroup.Occupancy = cgroup.Empty }, actuals.OK, nil},
		{"a static pod whose mirror is to come", func(n *node) {
			n.orphan()
			n.sandbox.Source = "file"
			n.sandbox.CreatedAt = now.Add(-5 * time.Minute)
		}, actuals.OK, nil},
		{"a static pod whose mirror never came", func(n *node) { n.orphan(); n.sandbox.Source = "file" }, actuals.Drift, []string{"warning Orphan web"}},
		{"a static pod whose mirror has just gone", func(n *node) {
			n.orphan()
			n.sandbox.Source = "file"
			n.timeline = []report.Change{{At: now, Kind: report.PodDeleted}}
		}, actuals.OK, nil},
		{"a mirror that is being deleted", func(n *node) {
			deleted(time.Hour)(n)
			n.pod.UID = "mirror"
			n.pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "uid-web"}
		}, actuals.OK, nil},
	})
}

func TestLimitsAboveThePods(t *testing.T) {
	run(t, []verdict{
		{"one finding, not one for each pod", func(n *node) {
			n.Node.Status.Allocatable = list(4000, 1024*mi)
			n.Cgroups.Node = append(n.Cgroups.Node, usualMachine().group("/", files{100, 200_000, 96 * mi}))
		}, actuals.Drift, []string{"critical NodeCgroupMismatch memory.limit 1Gi 96Mi", "critical NodeCgroupMismatch cpu.limit 4 2"}},
		{"allocatable rounded down to a page", func(n *node) {
			n.Node.Status.Allocatable = list(4000, 1024*mi+1024)
			n.Cgroups.Node[0].MemoryMax = bytes(1024 * mi)
		}, actuals.OK, nil},
	})
}

func TestTotals(t *testing.T) {
	amounts := func(cpu actuals.Millicores, memoryMi actuals.Bytes) actuals.Amounts {
		return actuals.Amounts{CPU: cpu, Memory: memoryMi * mi}
	}
	both := amounts(700, 96)
	other := amounts(200, 32)
	for _, c := range []struct {
		name                         string
		spoil                        func(n *node)
		scheduler, actual, corrected actuals.Amounts
	}{
		{"healthy", func(*node) {}, both, both, both},
		{"a container's weight competes only inside its pod", func(n *node) { n.container.CPUWeight = weight(900) }, both, both, both},
		{"a pod's weight is too high", func(n *node) { n.podGroup.CPUWeight = weight(39) }, both, amounts(1200, 96), amounts(1200, 96)},
		{"a pod's weight is too low", func(n *node) { n.podGroup.CPUWeight = weight(2) }, both, amounts(253, 96), both},
		{"a raise has failed", func(n *node) {
			n.ask(size{900, 900, 64 * mi, 128 * mi})
			n.admit("Error", 0)
		}, amounts(1100, 96), both, amounts(1100, 96)},
		{"an unconfirmed difference", func(n *node) {
			n.podGroup.CPUWeight = weight(39)
			n.isLive = true
		}, both, both, both},
		{"an unconfirmed difference beside a known writer's", func(n *node) {
			n.podGroup.CPUWeight = weight(400)
			n.container.MemoryMax = bytes(64 * mi)
			n.knownWriters = writerOf(report.MemoryLimit)
			n.isLive = true
		}, both, both, both},
		{"a finished pod", func(n *node) { n.finish(time.Hour); n.podGroup.Occupancy = cgroup.Empty }, other, other, other},
		{"a lingering pod", func(n *node) { n.finish(time.Hour) }, other, both, both},
		{"an orphan", (*node).orphan, other, amounts(700, 160), amounts(700, 160)},
		{"an orphan with no record and no limit", func(n *node) {
			n.orphan()
			n.lose(actuals.LayerRuntime)
			n.podGroup.MemoryMax = bytes(-1)
			n.usage = map[string]cgroup.Usage{n.podGroup.Path: {Memory: 10 * mi}}
		}, other, amounts(714, 42), amounts(714, 42)},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := newNode(usualMachine(), webSize)
			c.spoil(n)
			if got := n.verify().Totals; got.Scheduler != c.scheduler || got.Actual != c.actual || got.Corrected != c.corrected {
				t.Errorf("got %+v\nwant scheduler %v, actual %v, corrected %v", got, c.scheduler, c.actual, c.corrected)
			}
		})
	}
}

func TestSumsOfLimits(t *testing.T) {
	n := newNode(usualMachine(), size{100, 417, 0, 0})
	result := n.verify()
	want := actuals.Limits{
		Allocated: actuals.Amounts{CPU: 817, Memory: 64 * mi}, Enforced: actuals.Amounts{CPU: 820, Memory: 64 * mi},
		Unlimited: actuals.ContainerCounts{Memory: 1},
	}
	if result.Limits != want || result.Rounding != (actuals.Amounts{CPU: 3}) {
		t.Errorf("limits %+v and rounding %+v, want %+v and 3m", result.Limits, result.Rounding, want)
	}

	n.podGroup.CPUMax.Quota = cgroup.Number[cgroup.Microseconds](10_000)
	result = n.verify()
	if effective := result.Pods[1].Containers[0].Actual.Limits.CPU; effective.String() != "100m" || result.Limits.Enforced.CPU != 500 {
		t.Errorf("under a pod limit of 100m the container has %s, and the node %s", effective, result.Limits.Enforced.CPU)
	}
}

func TestWhenVPAWouldEvict(t *testing.T) {
	const age = 2 * time.Minute
	for _, c := range []struct {
		kind   corev1.PodConditionType
		reason string
		wait   time.Duration
	}{
		{corev1.PodResizePending, "Deferred", 5 * time.Minute},
		{corev1.PodResizePending, "Infeasible", 0},
		{corev1.PodResizeInProgress, "", time.Hour},
		{corev1.PodResizeInProgress, "Error", 0},
	} {
		n := newNode(usualMachine(), webSize)
		addCondition(n.pod, c.kind, c.reason, age)
		got := n.verify().Findings[0].Resize
		want := (report.Resize{AgeSeconds: 120, VPAEvictsAt: now.Add(c.wait - age)})
		if *got != want {
			t.Errorf("%s %s: got %+v, want %+v", c.kind, c.reason, got, want)
		}
	}
}

func TestVPAEvictsAtOnceOnAnErrorThatIsNoFailureYet(t *testing.T) {
	n := newNode(usualMachine(), webSize)
	addCondition(n.pod, corev1.PodResizeInProgress, "Error", time.Minute)
	n.pod.Status.Conditions[0].Message = "missing pod memory usage"
	if got := n.verify().Findings[0]; got.Reason != actuals.ResizeInProgress || got.Resize.VPAEvictsAt != now.Add(-time.Minute) {
		t.Errorf("got %s with %+v", got.Reason, got.Resize)
	}
}

func TestVPAGoesByThePendingSize(t *testing.T) {
	n := newNode(usualMachine(), webSize)
	addCondition(n.pod, corev1.PodResizeInProgress, "Error", time.Hour)
	addCondition(n.pod, corev1.PodResizePending, "Deferred", time.Minute)
	got := map[actuals.Reason]report.Resize{}
	for _, finding := range n.verify().Findings {
		got[finding.Reason] = *finding.Resize
	}
	evictsAt := now.Add(4 * time.Minute)
	want := map[actuals.Reason]report.Resize{
		actuals.ResizeFailed:   {AgeSeconds: 3600, VPAEvictsAt: evictsAt},
		actuals.ResizeDeferred: {AgeSeconds: 60, VPAEvictsAt: evictsAt},
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
