package reassert_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/act/reassert"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/verify/writers"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// judged returns a report of now on a container that should have 128Mi and has 32Mi.
func judged(knownWriters string) *track.Result {
	limits := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("128Mi")}
	group := func(memoryMi int64) cgroup.Group {
		return cgroup.Group{
			Occupancy: cgroup.Populated, CPUWeight: cgroup.Number[cgroup.Weight](1), MemoryMax: cgroup.Number(cgroup.Bytes(memoryMi << 20)),
			CPUMax: cgroup.Bandwidth{Quota: cgroup.Max[cgroup.Microseconds](), Period: 100_000},
		}
	}
	pod := &observation.PodLayers{
		Object: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: "a", Generation: 1},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Limits: limits}}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
				{Name: "app", ContainerID: "test://id", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
			}},
		},
		Cgroup: &cgroup.PodGroups{Group: group(128), Containers: map[string]*cgroup.Container{"id": {Group: group(32)}}},
		Runtime: &observation.Records{ReadAt: time.Now(), Containers: []cri.Container{
			{ID: "id", State: cri.Running, Record: &cri.Resources{Shares: 2, Period: 100_000, MemoryLimit: 128 << 20}},
		}},
	}
	known, _ := writers.Parse([]byte(knownWriters))
	tracker := track.NewTracker(track.Options{Mode: track.Recording, KnownWriters: known})
	return tracker.Update(&observation.Reading{
		At: time.Now(), PageSize: 4096, Cgroups: &cgroup.Tree{}, Runtime: cri.Version{Name: "containerd", Version: "2.4.2"}, Pods: []*observation.PodLayers{pod},
	})
}

// deaf is a runtime that accepts updates, and makes none.
type deaf struct {
	calls    []time.Time
	outcomes []report.Outcome
	rereads  int
}

func (d *deaf) Reapply(context.Context, string) error {
	d.calls = append(d.calls, time.Now())
	return nil
}

func (d *deaf) auto() *reassert.Auto {
	return &reassert.Auto{
		Runtime:  d,
		Announce: func(repair report.Repair) { d.outcomes = append(d.outcomes, repair.Outcome) },
		Reread:   func(types.UID) { d.rereads++ },
	}
}

func TestTriesBackOffAndEnd(t *testing.T) {
	for dryRun, want := range map[bool][]report.Outcome{false: {report.Failed, report.Failed, report.Failed, report.Refused}, true: {report.Planned}} {
		synctest.Test(t, func(t *testing.T) {
			runtime := &deaf{}
			auto := runtime.auto()
			auto.DryRun = dryRun
			for range 1000 {
				auto.Update(t.Context(), judged(""))
				time.Sleep(10 * time.Second)
			}
			if !slices.Equal(runtime.outcomes, want) || len(runtime.calls) != len(want)-1 {
				t.Fatalf("outcomes %v from calls at %v", runtime.outcomes, runtime.calls)
			}
			if !dryRun && runtime.calls[2].Sub(runtime.calls[0]) != 90*time.Second {
				t.Errorf("the calls are at %v", runtime.calls)
			}
		})
	}
}

func TestARepairIsDecidedOnlyOnAFreshReading(t *testing.T) {
	runtime := &deaf{}
	old := judged("")
	old.At = old.At.Add(time.Minute)
	if runtime.auto().Update(t.Context(), old); len(runtime.calls) > 0 || runtime.rereads != 1 {
		t.Errorf("it made %d calls, and asked for %d readings", len(runtime.calls), runtime.rereads)
	}
}

func TestAKnownWritersChangeIsNotRefusedAloud(t *testing.T) {
	runtime := &deaf{}
	if runtime.auto().Update(t.Context(), judged("[{name: nri, fields: [memory.limit]}]")); len(runtime.calls)+len(runtime.outcomes) > 0 {
		t.Errorf("it made %d calls, and announced %v", len(runtime.calls), runtime.outcomes)
	}
}

func TestARefusalNamesTheKnownWriter(t *testing.T) {
	r := judged("[{name: tuner, fields: [memory.limit]}]")
	if got := reassert.Plan(r.Pods[0], r.Runtime)[0]; got.Refusal != string(reassert.KnownWriter) || !strings.Contains(got.Message, "tuner") {
		t.Errorf("got %+v", got)
	}
}

func TestARepairHasWorkedIfAFlappingFindingIsAway(t *testing.T) {
	pod := judged("").Pods[0]
	repair := reassert.Plan(pod, cri.Version{})[0]
	pod.Findings[0].Away = true
	if got := reassert.Conclude(repair, pod); got.Outcome != report.Repaired {
		t.Errorf("got %+v", got)
	}
}

func TestWhichRepairsAreRefused(t *testing.T) {
	add := func(finding report.Finding) func(*track.Result) {
		return func(r *track.Result) { r.Pods[0].Findings = append(r.Pods[0].Findings, &finding) }
	}
	lowers := func(evidence *report.Evidence) func(*track.Result) {
		return func(r *track.Result) {
			r.Pods[0].Containers[0].Kernel.Limits.Memory = actuals.Unlimited[actuals.Bytes]()
			r.Pods[0].Containers[0].Cgroup.Evidence = evidence
		}
	}
	for _, c := range []struct {
		want  reassert.Refusal
		spoil func(*track.Result)
	}{
		{"", func(*track.Result) {}},
		{"", lowers(&report.Evidence{MemoryUsage: 100 << 20})},
		{reassert.UsageIsNearLimit, lowers(&report.Evidence{MemoryUsage: 116 << 20})},
		{reassert.UsageUnknown, lowers(nil)},
		{reassert.BeingResized, add(report.Finding{Reason: actuals.ResizeDeferred})},
		{reassert.KnownWriter, add(report.Finding{Container: "app", KnownWriter: "nri"})},
		{reassert.Flapping, add(report.Finding{Container: "app", Flapping: true})},
		{reassert.RecordIsWrong, add(report.Finding{Container: "app", Reason: actuals.StatusMismatch})},
		{reassert.RecordIsWrong, func(r *track.Result) { r.Pods[0].Containers[0].RecordAgrees = false }},
		{reassert.NotRunning, func(r *track.Result) { r.Pods[0].Containers[0].Running = false }},
		{reassert.RuntimeUnproven, func(r *track.Result) { r.Runtime.Version = "1.7.24" }},
		{reassert.RuntimeUnproven, func(r *track.Result) { r.Runtime.Name = "cri-o" }},
		{reassert.LayerUnread, func(r *track.Result) { r.Pods[0].Seen.API = false }},
	} {
		r := judged("")
		c.spoil(r)
		got := reassert.Plan(r.Pods[0], r.Runtime)[0]
		if got.Refusal != string(c.want) || (got.Message == "") != (c.want == "") {
			t.Errorf("got %+v, want the refusal %q", got, c.want)
		}
	}
}
