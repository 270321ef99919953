package agent_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// choice is what a kubelet with other rules gives a cgroup.
type choice struct {
	shares cri.Shares
	quota  cgroup.Microseconds
	memory cgroup.Bytes
}

func drawChoice(t *rapid.T) choice {
	return choice{
		shares: cri.Shares(rapid.IntRange(2, 8192).Draw(t, "shares")),
		quota:  cgroup.Microseconds(rapid.IntRange(1, 400).Draw(t, "quota") * 1000),
		memory: cgroup.Bytes(rapid.IntRange(8, 4096).Draw(t, "memory") << 20),
	}
}

func (c choice) writeTo(group *cgroup.Group) {
	group.CPUWeight = cgroup.Number(kubelet.Linear.Weight(c.shares))
	group.CPUMax = cgroup.Bandwidth{Quota: cgroup.Number(c.quota), Period: 100_000}
	group.MemoryMax = cgroup.Number(c.memory)
	group.MemoryHigh = cgroup.Number(c.memory / 2)
}

// sendTo has the runtime record and apply the choice, and kubelet repeat it in status.
func (c choice) sendTo(pod *observation.PodLayers, run *cri.Container) {
	for _, record := range []*cri.Resources{run.Record, run.Spec, run.Creation} {
		if record != nil {
			*record = cri.Resources{
				Shares: c.shares, Quota: cri.Microseconds(c.quota), Period: 100_000, MemoryLimit: cri.Bytes(c.memory), CPUs: record.CPUs,
				Unified: map[string]string{"memory.high": strconv.Itoa(int(c.memory / 2))},
			}
		}
	}
	if group := pod.Cgroup.Container(run.ID, run.CgroupsPath); group != nil {
		c.writeTo(&group.Group)
		if group.Leaf != nil {
			c.writeTo(group.Leaf)
		}
	}
	for i := range pod.Object.Status.ContainerStatuses {
		if status := &pod.Object.Status.ContainerStatuses[i]; status.Name == run.Name {
			memory := corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(int64(c.memory), resource.BinarySI)}
			status.Resources = &corev1.ResourceRequirements{Requests: memory, Limits: memory}
			status.AllocatedResources = memory
		}
	}
}

// underNewerKubelet returns a recording in which a kubelet from after the table has chosen every value anew.
func underNewerKubelet(t *rapid.T, file string) *observation.Reading {
	recorded, err := snapshot.Open(file, "")
	if err != nil {
		t.Fatal(err)
	}
	reading := recorded.Observation
	reading.At = reading.At.Add(time.Hour)
	reading.Node.Status.NodeInfo.KubeletVersion = fmt.Sprintf("v1.%d.0", kubelet.NewestMinor+rapid.IntRange(1, 5).Draw(t, "releases ahead"))
	drawChoice(t).writeTo(&reading.Cgroups.Node[0])
	for _, group := range reading.Cgroups.QoS {
		drawChoice(t).writeTo(group)
	}
	for _, pod := range reading.Pods {
		if pod.Object == nil || pod.Cgroup == nil {
			continue
		}
		drawChoice(t).writeTo(&pod.Cgroup.Group)
		for i := range pod.Containers() {
			drawChoice(t).sendTo(pod, &pod.Runtime.Containers[i])
		}
	}
	return reading
}

func TestWhatANewerKubeletChoseIsNoFaultAndWhatItDidNotStillIs(t *testing.T) {
	files, _ := filepath.Glob(recordings + "/*healthy*.tar.gz")
	files = append(files, "testdata/field/field-1.37-qos-before.tar.gz", "testdata/field/field-1.34-mesh.tar.gz", "testdata/field/field-1.38.tar.gz")
	rapid.Check(t, func(t *rapid.T) {
		reading := underNewerKubelet(t, rapid.SampledFrom(files).Draw(t, "recording"))
		result := track.Recorded(reading, track.Options{})
		if result.Severity.Exceeds(actuals.Info) || !result.NodeInfo.KubeletIsNewer {
			t.Fatalf("the worst finding is %+v", result.Findings[0])
		}
		i := slices.IndexFunc(result.Pods, func(pod report.Pod) bool { return pod.Containers[0].Checked })
		if result.Pods[i].Enforced {
			t.Fatalf("%s is called enforced", result.Pods[i].Name)
		}

		pod := reading.Pods[slices.IndexFunc(reading.Pods, func(pod *observation.PodLayers) bool { return pod.Ref().UID == result.Pods[i].UID })]
		pod.Cgroup.Containers[result.Pods[i].Containers[0].ID].MemoryMax = cgroup.Number[cgroup.Bytes](4 << 20)
		if worst := track.Recorded(reading, track.Options{}).Findings[0]; worst.Reason != actuals.KernelMismatch || !worst.IsAlarm() {
			t.Fatalf("for a kernel that differs from what kubelet sent, the worst finding is %+v", worst)
		}
	})
}
