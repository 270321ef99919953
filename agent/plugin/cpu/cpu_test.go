package cpu_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cpu"
	"github.com/kube-actuary/actuary/agent/report"
)

const burstable = "/kubepods/burstable"

// lately is what a cgroup has done in ten seconds, which is 100 periods. A negative waiting stands for no pressure.
type lately struct{ millicores, periods, throttled, waitingPercent int64 }

// evidence starts from counters that would give another verdict.
func (l lately) evidence() *report.Evidence {
	earlier := report.CPUReading{At: time.Unix(1000, 0), UsedMicroseconds: 9e6, WaitingMicroseconds: 9e8, HasPressure: l.waitingPercent >= 0, Periods: 900, ThrottledPeriods: 300}
	later := earlier
	later.At = later.At.Add(10 * time.Second)
	later.UsedMicroseconds += l.millicores * 10_000
	later.WaitingMicroseconds += l.waitingPercent * 100_000
	later.Periods += l.periods
	later.ThrottledPeriods += l.throttled
	return &report.Evidence{EarlierCPU: earlier, CPU: later}
}

// podOf has the weights that kubelet and a current runc give some requests.
func podOf(name string, requests ...actuals.Millicores) report.Pod {
	pod := report.Pod{Namespace: "shop", Name: name, UID: types.UID(name)}
	var sum actuals.Millicores
	for i, request := range requests {
		sum += request
		container := report.Container{Name: fmt.Sprint("c", i), Running: true}
		container.Allocated.Requests.CPU = actuals.Of(request)
		container.Cgroup = &report.Cgroup{
			Path: fmt.Sprintf("%s/%s/%d", burstable, name, i), CPUWeight: fmt.Sprint(kubelet.Quadratic.Weight(kubelet.Shares(request))), Evidence: lately{}.evidence(),
		}
		pod.Containers = append(pod.Containers, container)
	}
	pod.Allocated.Requests.CPU = actuals.Of(sum)
	pod.Cgroup = &report.Cgroup{Path: burstable + "/" + name, CPUWeight: fmt.Sprint(kubelet.Linear.Weight(kubelet.Shares(sum))), Evidence: lately{}.evidence()}
	return pod
}

func nodeOf(pods ...report.Pod) *report.Report {
	var sum actuals.Millicores
	for _, pod := range pods {
		sum += pod.Allocated.Requests.Amounts().CPU
	}
	return &report.Report{
		Pods: pods, NodeInfo: report.NodeInfo{Allocatable: actuals.Amounts{CPU: 1000}},
		NodeCgroups: []report.NodeCgroup{
			{Path: "/kubepods", Weight: 39}, {Path: burstable, Weight: int64(kubelet.Linear.Weight(kubelet.Shares(sum)))}, {Path: "/kubepods/besteffort", Weight: 1},
		},
	}
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		container, pod lately
		want           cpu.Verdict
		next           []cpu.Step
	}{
		"a busy loop at its limit":          {lately{200, 100, 92, 80}, lately{}, cpu.Throttled, []cpu.Step{cpu.RaiseLimit}},
		"a busy loop beside a heavier one":  {lately{20, 100, 0, 98}, lately{}, cpu.Starved, []cpu.Step{cpu.RaiseRequest}},
		"each for half of the time":         {lately{110, 100, 50, 89}, lately{}, cpu.ThrottledAndStarved, []cpu.Step{cpu.RaiseLimit, cpu.RaiseRequest}},
		"idle now":                          {lately{}, lately{}, cpu.Unhindered, nil},
		"throttled in its only period":      {lately{2, 1, 1, 1}, lately{}, cpu.Unhindered, nil},
		"held by its pod's quota":           {lately{100, 0, 0, 90}, lately{100, 100, 99, 90}, cpu.Throttled, []cpu.Step{cpu.RaisePodLimit}},
		"idle in a pod that is throttled":   {lately{}, lately{100, 100, 99, 90}, cpu.Unhindered, nil},
		"throttled, with no pressure":       {lately{200, 100, 92, -1}, lately{}, cpu.Throttled, []cpu.Step{cpu.RaiseLimit}},
		"perhaps starved, with no pressure": {lately{20, 100, 0, -1}, lately{}, cpu.NotThrottled, nil},
	} {
		pod := podOf("web", 100)
		pod.Containers[0].Cgroup.Evidence = c.container.evidence()
		pod.Containers[0].Kernel.Limits.CPU = actuals.Unlimited[actuals.Millicores]()
		pod.Cgroup.Evidence = c.pod.evidence()
		pod.Kernel.Limits.CPU = actuals.Of[actuals.Millicores](100)
		got := cpu.Explain(nodeOf(pod), &pod)[0]
		if got.Use.Verdict != c.want || !slices.Equal(got.Next, c.next) || int64(got.Use.Used) != c.container.millicores {
			t.Errorf("%s: %+v, next %v", name, *got.Use, got.Next)
		}
	}
}

func TestAWrongQuotaIsMendedAndNotRaised(t *testing.T) {
	pod := podOf("web", 100)
	pod.Containers[0].Cgroup.Evidence = lately{100, 100, 99, 90}.evidence()
	node := nodeOf(pod)
	node.Findings = []report.Finding{{
		Reason: actuals.KernelMismatch, Severity: actuals.Critical, UID: pod.UID, Container: "c0", Field: report.CPULimit,
		Values: report.Comparison{Expected: report.Value{CPU: actuals.Of[actuals.Millicores](500)}, Actual: report.Value{CPU: actuals.Of[actuals.Millicores](100)}},
	}}
	if next := cpu.Explain(node, &pod)[0].Next; !slices.Equal(next, []cpu.Step{cpu.MendValue}) {
		t.Errorf("the next steps are %v", next)
	}
}

func TestAStarvedContainerLosesToTheBusiest(t *testing.T) {
	for name, c := range map[string]struct {
		sibling, neighbour, waiting int64
		want                        cpu.Rival
	}{
		"its sibling":                     {800, 100, 98, cpu.Rival{Cgroup: burstable + "/web/1", Namespace: "shop", Pod: "web", Container: "c1", Used: 800}},
		"another pod":                     {100, 800, 98, cpu.Rival{Cgroup: burstable + "/batch", Namespace: "shop", Pod: "batch", Used: 800}},
		"no pod at all":                   {10, 30, 98, cpu.Rival{}},
		"a pod that is busy now and then": {10, 350, 45, cpu.Rival{Cgroup: burstable + "/batch", Namespace: "shop", Pod: "batch", Used: 350}},
		"and no pod, now and then":        {10, 100, 45, cpu.Rival{}},
	} {
		web, batch := podOf("web", 10, 400), podOf("batch", 400)
		web.Containers[0].Cgroup.Evidence = lately{20, 0, 0, c.waiting}.evidence()
		web.Containers[1].Cgroup.Evidence = lately{millicores: c.sibling}.evidence()
		web.Cgroup.Evidence = lately{millicores: c.sibling + 20}.evidence()
		batch.Cgroup.Evidence = lately{millicores: c.neighbour}.evidence()
		if got := cpu.Explain(nodeOf(web, batch), &web)[0].LosesTo; got == nil || *got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

// The shares by weight are those that busy loops got on a real node.
func TestShares(t *testing.T) {
	for name, c := range map[string]struct {
		node *report.Report
		want []cpu.Share
	}{
		"three pods":       {nodeOf(podOf("a", 100), podOf("b", 200), podOf("c", 800)), []cpu.Share{{0.091, 0.091}, {0.182, 0.182}, {0.727, 0.727}}},
		"three containers": {nodeOf(podOf("a", 100, 200, 800)), []cpu.Share{{0.131, 0.091}, {0.223, 0.182}, {0.646, 0.727}}},
	} {
		var got []cpu.Share
		for i := range c.node.Pods {
			for _, container := range cpu.Explain(c.node, &c.node.Pods[i]) {
				got = append(got, *container.Share)
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAResizeGivesTheShareOfAPodThatStartedAtThatSize(t *testing.T) {
	guaranteed := podOf("db", 500)
	guaranteed.Cgroup.Path = "/kubepods/db"
	guaranteed.Containers[0].Cgroup.Path = "/kubepods/db/0"
	beside := func(web report.Pod) *report.Report {
		node := nodeOf(web, podOf("batch", 300))
		node.Pods = append(node.Pods, guaranteed)
		return node
	}
	resizedTo := func(requests ...actuals.Millicores) *corev1.Pod {
		pod := &corev1.Pod{}
		pod.UID = "web"
		for i, request := range requests {
			resources := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: request.Quantity()}}
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: fmt.Sprint("c", i), Resources: resources})
		}
		return pod
	}
	before, after := beside(podOf("web", 100, 50)), beside(podOf("web", 700, 50))
	var want []cpu.ShareChange
	for i, container := range cpu.Explain(after, &after.Pods[0]) {
		want = append(want, cpu.ShareChange{Container: container.Name, Before: cpu.Explain(before, &before.Pods[0])[i].Share.ByWeight, After: container.Share.ByWeight})
	}
	if diff := cmp.Diff(want, cpu.SharesAfter(before, resizedTo(700, 50))); diff != "" || want[0].After <= want[0].Before {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if changes := cpu.SharesAfter(before, resizedTo(100, 50)); changes != nil {
		t.Errorf("with the same requests: %v", changes)
	}
}

func TestReadingsPairEachSampleWithTheOneBefore(t *testing.T) {
	var readings cpu.Readings
	for _, step := range []struct{ sample, wantEarlier int64 }{{10, 0}, {10, 0}, {25, 10}, {25, 10}, {40, 25}} {
		pod := podOf("web", 100)
		evidence := &report.Evidence{CPU: report.CPUReading{At: time.Unix(step.sample, 0), Periods: step.sample}}
		pod.Containers[0].Cgroup.Evidence = evidence
		readings.Complete(nodeOf(pod))
		if use := cpu.UseOf(&pod, &pod.Containers[0]); evidence.EarlierCPU.Periods != step.wantEarlier || (use == nil) != (step.wantEarlier == 0) {
			t.Errorf("the sample of %d s is paired with %+v, which gives %v", step.sample, evidence.EarlierCPU, use)
		}
	}
}
