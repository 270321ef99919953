package resize

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

func runningPod(edits ...func(*corev1.Pod)) *corev1.Pod {
	size := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	}
	pod := &corev1.Pod{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Resources: corev1.ResourceRequirements{Requests: size("100m", "64Mi"), Limits: size("500m", "128Mi")},
		}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable, ObservedGeneration: 1,
			ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
		},
	}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

func restartsFor(names ...corev1.ResourceName) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		for _, name := range names {
			policy := corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer}
			pod.Spec.Containers[0].ResizePolicy = append(pod.Spec.Containers[0].ResizePolicy, policy)
		}
	}
}

// withUsage returns a report in which the container of runningPod has a memory limit, and uses some of it.
func withUsage(fault actuals.Difference, used actuals.Bytes) *report.Report {
	group := &report.Cgroup{Evidence: &report.Evidence{MemoryUsage: used}}
	return &report.Report{
		Pods:     []report.Pod{{Generation: 2, Cgroup: group, Containers: []report.Container{{Name: "app", Cgroup: group}}}},
		Findings: []report.Finding{{Reason: actuals.KernelMismatch, Container: "app", Field: report.MemoryLimit, Expected: fault.Expected, Actual: fault.Actual}},
	}
}

func TestWhichSmallResizeMendsAFault(t *testing.T) {
	type faults = []actuals.Difference
	low := actuals.Difference{Container: "app", Field: "memory.limit", Expected: "128Mi", Actual: "32Mi"}
	high := actuals.Difference{Container: "app", Field: "memory.limit", Expected: "128Mi", Actual: "unlimited"}
	podLow := actuals.Difference{Field: "memory.limit", Expected: "128Mi", Actual: "32Mi"}
	podCPU := actuals.Difference{Field: "cpu.limit", Expected: "500m", Actual: "100m"}
	guaranteed := func(pod *corev1.Pod) {
		pod.Status.QOSClass = corev1.PodQOSGuaranteed
		pod.Spec.Containers[0].Resources.Requests = pod.Spec.Containers[0].Resources.Limits.DeepCopy()
	}
	const cpu, memory, both = "100m/510m 64Mi/128Mi", "100m/500m 64Mi/134217729", "100m/510m 64Mi/134217729"
	for name, c := range map[string]struct {
		pod     *corev1.Pod
		faults  faults
		report  *report.Report
		size    string
		refusal kubelet.Code
	}{
		"a container's":                 {pod: runningPod(), faults: faults{low}, size: cpu},
		"the pod's memory":              {pod: runningPod(), faults: faults{podLow}, size: memory},
		"one resize mends both":         {pod: runningPod(), faults: faults{low, podLow}, size: memory},
		"both of the pod's":             {pod: runningPod(), faults: faults{podCPU, podLow}, size: both},
		"a Guaranteed pod stays one":    {pod: runningPod(guaranteed), faults: faults{low}, size: "500m/500m 134217729/134217729"},
		"the resource that keeps it up": {pod: runningPod(restartsFor(corev1.ResourceCPU)), faults: faults{low}, size: memory},
		"none does":                     {pod: runningPod(restartsFor(corev1.ResourceCPU, corev1.ResourceMemory)), faults: faults{low}, refusal: WouldRestart},
		"the pod's needs that resource": {pod: runningPod(restartsFor(corev1.ResourceMemory)), faults: faults{podLow}, refusal: WouldRestart},
		"1.33 has no way back":          {pod: runningPod(func(pod *corev1.Pod) { pod.Status.ObservedGeneration = 0 }), faults: faults{podLow}, refusal: NoSmallResize},
		"a container is down":           {pod: runningPod(func(pod *corev1.Pod) { pod.Status.ContainerStatuses[0].State.Running = nil }), faults: faults{podLow}, refusal: WouldNotHelp},
		"a resize is under way":         {pod: runningPod(func(pod *corev1.Pod) { pod.Generation = 2 }), faults: faults{low}, refusal: BeingResized},
		"a known writer":                {pod: runningPod(), faults: faults{low, {Field: "cpu.limit", KnownWriter: "tuner"}}, refusal: KnownWriter},
		"a value that flaps":            {pod: runningPod(), faults: faults{{Field: "cpu.limit", Flapping: true}}, refusal: Flapping},
		"memory.high":                   {pod: runningPod(), faults: faults{{Field: "memory.high"}}, refusal: WouldNotHelp},
		"a limit that should not be":    {pod: runningPod(), faults: faults{{Field: "cpu.limit", Expected: "unlimited"}}, refusal: WouldNotHelp},
		"lower, with usage unknown":     {pod: runningPod(), faults: faults{high}, refusal: CouldKill},
		"lower, and near to usage":      {pod: runningPod(), faults: faults{high}, report: withUsage(high, 120<<20), refusal: CouldKill},
		"lower, and well above usage":   {pod: runningPod(), faults: faults{high}, report: withUsage(high, 20<<20), size: cpu},
	} {
		t.Run(name, func(t *testing.T) {
			c.pod.Status.Conditions = []corev1.PodCondition{
				{Type: actuals.EnforcedCondition, Status: corev1.ConditionFalse, Message: actuals.WithDifferences("", c.faults, 1000)},
			}
			known := verdict.Evidence{Pod: c.pod, Reading: verdict.Reading{Report: c.report, Source: verdict.FromAgent}}
			var size string
			var nudged *proposal
			objections := checkMendable(c.pod, c.faults, true)
			if len(objections) == 0 {
				// A pod with no node and no owner needs no read.
				nudged, objections, _ = chooseNudges(t.Context(), &facts{sendsNoWrite: true}, known, c.faults)
			}
			if nudged != nil {
				got := changesOf(c.pod, nudged.After)[0].To
				size = got.Requests.CPU.String() + "/" + got.Limits.CPU.String() + " " + got.Requests.Memory.String() + "/" + got.Limits.Memory.String()
			}
			if size != c.size || append(objections, Objection{})[0].Code != c.refusal {
				t.Errorf("got the size %q and %+v, want %q and %q", size, objections, c.size, c.refusal)
			}
		})
	}
}
