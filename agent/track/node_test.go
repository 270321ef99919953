package track

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

const mi = 1 << 20

// node has the pod web, whose one container should have specMi and has kernelMi. Its pod has no limit.
type node struct {
	*Tracker
	specMi, kernelMi int64
	// changedAt is when the pod last started or was resized.
	changedAt time.Time
	// hasObservedGeneration is false for kubelet 1.33, whose status cannot show that it is done.
	hasObservedGeneration bool
	generation            int64
	// run counts the container's restarts. exit is why it is down, or "".
	run  int
	exit string
	// isOutside says that status and the runtime list the container as running, and its cgroup has gone.
	isOutside bool
	// isGone says that status lists the container as running, its cgroup has gone, and the runtime has not answered.
	isGone bool
	// isPodEmpty says that the pod's cgroup lacks even the sandbox.
	isPodEmpty bool
	// isBeingMade says that the container has yet to start, and the pod's cgroup still has the kernel's default weight.
	isBeingMade bool

	// oom is what the pod's cgroup has counted, and limitWrites what inotify has told of.
	oom         cgroup.OOM
	limitWrites []cgroup.LimitWrite

	isDeleted bool
	lost      actuals.Layer
	// now is the time of the last pass, as an offset from start.
	now time.Duration
}

func newNode() *node {
	return &node{Tracker: NewTracker(Options{}), specMi: 128, kernelMi: 128, changedAt: start.Add(-time.Hour), generation: 1}
}

func groupWith(memoryMax cgroup.Setting[cgroup.Bytes]) cgroup.Group {
	return cgroup.Group{
		Path: "/web", Occupancy: cgroup.Populated, CPUWeight: cgroup.Number[cgroup.Weight](1), MemoryMax: memoryMax,
		CPUMax: cgroup.Bandwidth{Quota: cgroup.Max[cgroup.Microseconds](), Period: 100_000},
	}
}

func (n *node) object() *corev1.Pod {
	resources := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(n.specMi*mi, resource.BinarySI)}}
	status := corev1.ContainerStatus{Name: "app", ContainerID: fmt.Sprint("test://run", n.run), Resources: &resources}
	switch {
	case n.isBeingMade:
		status = corev1.ContainerStatus{Name: "app"}
	case n.exit == "":
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(n.changedAt)}
	default:
		status.State.Terminated = &corev1.ContainerStateTerminated{Reason: n.exit, ExitCode: 1}
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: "web", UID: "uid-web", Generation: n.generation, CreationTimestamp: metav1.NewTime(n.changedAt)},
		Spec:       corev1.PodSpec{InitContainers: []corev1.Container{{Name: "unlimited"}}, Containers: []corev1.Container{{Name: "app", Resources: resources}}},
		Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}},
	}
	if n.hasObservedGeneration {
		pod.Status.ObservedGeneration = n.generation
	}
	return pod
}

func (n *node) observe() *observation.Reading {
	group := &cgroup.PodGroups{Group: groupWith(cgroup.Max[cgroup.Bytes]()), Containers: map[string]*cgroup.Container{}, OOM: n.oom}
	if n.isBeingMade {
		group.CPUWeight = cgroup.Number[cgroup.Weight](100)
	}
	if n.isPodEmpty {
		group.Occupancy = cgroup.Empty
	}
	var records map[string]*observation.Records
	if n.isOutside {
		records = map[string]*observation.Records{"uid-web": {Containers: []cri.Container{{ID: fmt.Sprint("run", n.run), State: cri.Running}}}}
	} else if n.exit == "" && !n.isGone {
		group.Containers[fmt.Sprint("run", n.run)] = &cgroup.Container{Group: groupWith(cgroup.Number(cgroup.Bytes(n.kernelMi * mi)))}
	}
	cgroups := map[string]*cgroup.PodGroups{"uid-web": group}
	reading := &observation.Reading{At: start.Add(n.now), PageSize: 4096, Cgroups: &cgroup.Tree{Pods: cgroups}, Errors: map[actuals.Layer]error{}}
	reading.LimitWrites = n.limitWrites
	objects := []*corev1.Pod{n.object()}
	if n.lost != "" {
		reading.Errors[n.lost] = errors.New("lost")
	}
	if n.isDeleted || n.lost == actuals.LayerAPI {
		objects = nil
	}
	if n.lost == actuals.LayerKernel {
		reading.Cgroups = nil
		cgroups = nil
	}
	reading.Pods = observation.GroupByPod(objects, cgroups, records)
	return reading
}

// pass makes a pass that starts at an offset from start, and takes no time.
func (n *node) pass(offset time.Duration) *Result {
	n.now = offset
	n.WasReread(n.Request(start.Add(offset)), start.Add(offset))
	return n.Update(n.observe())
}

// verdictsFor makes a pass every 100 ms, and returns each different verdict that follows.
func (n *node) verdictsFor(period time.Duration) []string {
	const step = 100 * time.Millisecond
	var verdicts []string
	for range period / step {
		result := n.pass(n.now + step)
		verdict := string(result.State)
		for _, finding := range result.Findings() {
			verdict += " " + cmp.Or(finding.Actual, string(finding.Severity))
			if finding.Flapping {
				verdict += " flapping"
			}
		}
		verdicts = append(verdicts, verdict)
	}
	return slices.Compact(verdicts)
}

// resize has kubelet and the runtime report a new size as done.
func (n *node) resize(specMi int64) {
	n.specMi = specMi
	n.generation++
	n.changedAt = start.Add(n.now)
}

// restart starts the container's next run.
func (n *node) restart() {
	n.run++
	n.exit = ""
	n.changedAt = start.Add(n.now)
}

func assertVerdicts(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Compact(got), want) {
		t.Errorf("the verdicts are %q, want %q", slices.Compact(got), want)
	}
}
