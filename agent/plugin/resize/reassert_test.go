package resize

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/query"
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

func TestWhichSmallResizeMendsAFault(t *testing.T) {
	low := fault{container: "app", field: report.MemoryLimit, expected: "128Mi", actual: "32Mi"}
	podLow := fault{field: report.MemoryLimit, expected: "128Mi", actual: "32Mi"}
	podCPU := fault{field: report.CPULimit, expected: "500m", actual: "100m"}
	high := func(used *report.Evidence) fault {
		return fault{container: "app", field: report.MemoryLimit, expected: "128Mi", actual: "unlimited", usage: used}
	}
	guaranteed := func(pod *corev1.Pod) {
		pod.Status.QOSClass = corev1.PodQOSGuaranteed
		pod.Spec.Containers[0].Resources.Requests = pod.Spec.Containers[0].Resources.Limits.DeepCopy()
	}
	const cpu, memory, both = "100m/510m 64Mi/128Mi", "100m/500m 64Mi/134217729", "100m/510m 64Mi/134217729"
	for name, c := range map[string]struct {
		pod     *corev1.Pod
		faults  []fault
		size    string
		refusal predict.Code
	}{
		"a container's":                  {pod: runningPod(), faults: []fault{low}, size: cpu},
		"the pod's memory":               {pod: runningPod(), faults: []fault{podLow}, size: memory},
		"one resize mends both":          {pod: runningPod(), faults: []fault{low, podLow}, size: memory},
		"both of the pod's":              {pod: runningPod(), faults: []fault{podCPU, podLow}, size: both},
		"a Guaranteed pod stays one":     {pod: runningPod(guaranteed), faults: []fault{low}, size: "500m/500m 134217729/134217729"},
		"the resource that keeps it up":  {pod: runningPod(restartsFor(corev1.ResourceCPU)), faults: []fault{low}, size: memory},
		"none does":                      {pod: runningPod(restartsFor(corev1.ResourceCPU, corev1.ResourceMemory)), faults: []fault{low}, refusal: WouldRestart},
		"the pod's needs that resource":  {pod: runningPod(restartsFor(corev1.ResourceMemory)), faults: []fault{podLow}, refusal: WouldRestart},
		"1.33 has no way back":           {pod: runningPod(func(pod *corev1.Pod) { pod.Status.ObservedGeneration = 0 }), faults: []fault{podLow}, refusal: NoSmallResize},
		"a container is down":            {pod: runningPod(func(pod *corev1.Pod) { pod.Status.ContainerStatuses[0].State.Running = nil }), faults: []fault{podLow}, refusal: WouldNotHelp},
		"a resize is under way":          {pod: runningPod(func(pod *corev1.Pod) { pod.Generation = 2 }), faults: []fault{low}, refusal: BeingResized},
		"a known writer":                 {pod: runningPod(), faults: []fault{low, {field: report.CPULimit, isMeant: true}}, refusal: KnownWriter},
		"a value that flaps":             {pod: runningPod(), faults: []fault{{field: report.CPULimit, flaps: true}}, refusal: Flapping},
		"memory.high":                    {pod: runningPod(), faults: []fault{{field: report.MemoryHigh}}, refusal: WouldNotHelp},
		"a limit that should not be":     {pod: runningPod(), faults: []fault{{field: report.CPULimit, expected: "unlimited"}}, refusal: WouldNotHelp},
		"lower, with usage unknown":      {pod: runningPod(), faults: []fault{high(nil)}, refusal: CouldKill},
		"lower, and near to usage":       {pod: runningPod(), faults: []fault{high(&report.Evidence{MemoryUsage: 120 << 20})}, refusal: CouldKill},
		"lower, and well above of usage": {pod: runningPod(), faults: []fault{high(&report.Evidence{MemoryUsage: 20 << 20})}, size: cpu},
	} {
		t.Run(name, func(t *testing.T) {
			var size string
			objection := objectionTo(c.pod, c.faults)
			if objection.Code == "" {
				var nudged *corev1.Pod
				nudged, objection, _ = chooseNudges(c.pod, c.faults, func(*predict.Input) error { return nil })
				if nudged != nil {
					got := changesOf(c.pod, nudged)[0].To
					size = got.Requests.CPU.String() + "/" + got.Limits.CPU.String() + " " + got.Requests.Memory.String() + "/" + got.Limits.Memory.String()
				}
			}
			if size != c.size || objection.Code != c.refusal {
				t.Errorf("got the size %q and %+v, want %q and %q", size, objection, c.size, c.refusal)
			}
		})
	}
}

// A user with only the role edit has just the words of the condition, and must come to the same faults.
func TestTheMessageGivesTheFaultsOfTheReport(t *testing.T) {
	checked, err := agent.CheckRecording(agent.Recording{Path: "../../testdata/recordings/broken-1.34-systemd-runc1.1.tar.gz"})
	if err != nil {
		t.Fatal(err)
	}
	compared := 0
	for _, pod := range query.FromReport(checked, query.Filter{}).Pods {
		want, _ := faultsOf(pod)
		pod.Report = nil
		got, objection := faultsOf(pod)
		for _, f := range want {
			compared++
			f.usage = nil
			if !slices.Contains(got, f) || len(got) != len(want) {
				t.Errorf("pod %s: %q gives %+v and %+v, want %+v", pod.Name, pod.Message, got, objection, f)
			}
		}
	}
	if compared == 0 {
		t.Error("the recording has no wrong value")
	}
}

func TestUndo(t *testing.T) {
	change := Change{Container: "app"}
	change.From.Requests.CPU = actuals.Of[actuals.Millicores](100)
	change.From.Limits.Memory = actuals.Of[actuals.Bytes](128 << 20)
	change.To = change.From
	change.To.Limits.Memory = actuals.Of[actuals.Bytes](256 << 20)
	change.To.Limits.CPU = actuals.Of[actuals.Millicores](500)
	pod := func(name string, isChanged bool) *Pod {
		return &Pod{Namespace: "shop", Name: name, IsChanged: isChanged, Changes: []Change{change}}
	}
	got := UndoOf(pod("a", true), pod("b", true), pod("c", false))
	if !slices.Equal(got.Commands, []string{"kubectl actuary resize pod/a pod/b -n shop -c app --limits=memory=128Mi"}) || !got.AddedValues {
		t.Errorf("got %+v", got)
	}
}
