package verify_test

import (
	"errors"
	"io/fs"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/cpuset"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// node is a healthy node with the pods web and other, and handles on each layer of web for a test to spoil.
type node struct {
	*reading
	pod       *corev1.Pod
	status    *corev1.ContainerStatus
	sandbox   *cri.Sandbox
	runtime   *cri.Container
	podGroup  *cgroup.PodGroups
	container *cgroup.Container
}

var webSize = size{500, 800, 64 * mi, 128 * mi}

func newNode(m machine, web size) *node {
	one := func(name string, s size) *pod {
		return m.create(&pod{name: name, containers: []*container{{kind: report.App, spec: s}}})
	}
	o := m.observe(one("web", web), one("other", size{200, 400, 32 * mi, 64 * mi}))
	group := o.Cgroups.Pods["uid-web"]
	return &node{
		reading: o, pod: o.objects[0], status: &o.objects[0].Status.ContainerStatuses[0],
		sandbox: &o.sandboxes[0], runtime: &o.containers[0], podGroup: group, container: group.Containers["web.c0"],
	}
}

func (n *node) lose(layer actuals.Layer) {
	n.Errors[layer] = errors.New("lost")
	switch layer {
	case actuals.LayerAPI:
		n.objects = nil
	case actuals.LayerNode:
		n.Node = nil
	case actuals.LayerRuntime:
		n.sandboxes = nil
		n.containers = nil
	case actuals.LayerKernel:
		n.Cgroups = nil
	}
}

// ask changes web's spec, and nothing else.
func (n *node) ask(s size) {
	n.pod.Spec.Containers[0].Resources = *s.requirements()
	n.pod.Generation++
}

// admit has kubelet start on the spec.
func (n *node) admit(reason string, age time.Duration) {
	n.pod.Status.ObservedGeneration = n.pod.Generation
	n.status.AllocatedResources = n.pod.Spec.Containers[0].Resources.Requests
	addCondition(n.pod, corev1.PodResizeInProgress, reason, age)
}

func (n *node) withoutGenerations() {
	n.pod.Generation = 0
	n.pod.Status.ObservedGeneration = 0
}

func bytes(value int64) cgroup.Setting[cgroup.Bytes] { return setting[cgroup.Bytes](value) }

func weight(value cgroup.Weight) cgroup.Setting[cgroup.Weight] { return cgroup.Number(value) }

type verdict struct {
	name     string
	spoil    func(n *node)
	state    actuals.State
	findings []string
}

func run(t *testing.T, cases []verdict) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			n := newNode(usualMachine(), webSize)
			c.spoil(n)
			assertVerdict(t, n.verify(), c.state, c.findings...)
		})
	}
}

func TestUnreadableLayers(t *testing.T) {
	run(t, []verdict{
		{"no cgroups", func(n *node) { n.lose(actuals.LayerKernel) }, actuals.Unknown, []string{"warning Unverifiable"}},
		{"no pods make no orphans", func(n *node) { n.lose(actuals.LayerAPI) }, actuals.Unknown, []string{"warning Unverifiable"}},
		{"no Node", func(n *node) { n.lose(actuals.LayerNode) }, actuals.OK, []string{"info Unverifiable"}},
		{"no runtime still compares the kernel", func(n *node) {
			n.lose(actuals.LayerRuntime)
			n.container.MemoryMax = bytes(64 * mi)
		}, actuals.Drift, []string{"info Unverifiable", "critical KernelMismatch web/c0 memory.limit 128Mi 64Mi"}},
		{"no API still compares the runtime", func(n *node) {
			n.lose(actuals.LayerAPI)
			n.container.MemoryMax = bytes(64 * mi)
		}, actuals.Drift, []string{"warning Unverifiable", "critical KernelMismatch web/c0 memory.limit 128Mi 64Mi"}},
		{"the cgroups of another node", func(n *node) {
			n.Cgroups.Pods = map[string]*cgroup.PodGroups{"some-stranger": n.podGroup}
		}, actuals.Unknown, []string{"warning Unverifiable"}},
		{"one pod's cgroup is not found", func(n *node) { delete(n.Cgroups.Pods, "uid-web") }, actuals.Unknown, []string{"warning Unverifiable web"}},
		{"no container's cgroup is found", func(n *node) {
			n.podGroup.Containers = nil
			n.Cgroups.Pods["uid-other"].Containers = nil
		}, actuals.Drift, []string{"warning OutsidePodCgroup web/c0", "warning OutsidePodCgroup other/c0"}},
		{"one container's cgroup is not found, and no runtime says why", func(n *node) {
			n.lose(actuals.LayerRuntime)
			n.podGroup.Containers = nil
		}, actuals.Unknown, []string{"info Unverifiable", "warning Unverifiable web/c0"}},
		{"a file cannot be read", func(n *node) {
			n.container.MemoryMax = cgroup.Setting[cgroup.Bytes]{}
			n.container.Err = fs.ErrPermission
		}, actuals.Unknown, []string{"warning Unverifiable web/c0"}},
		{"a container exits during the pass", func(n *node) {
			n.podGroup.Containers = nil
			n.runtime.State = cri.Exited
		}, actuals.OK, nil},
		{"a pod's cgroup goes before its status", func(n *node) {
			n.pod.DeletionTimestamp = &metav1.Time{Time: now}
			n.pod.Generation++
			delete(n.Cgroups.Pods, "uid-web")
		}, actuals.OK, nil},
		{"a DRA claim", func(n *node) {
			n.pod.Status.NodeAllocatableResourceClaimStatuses = make([]corev1.NodeAllocatableResourceClaimStatus, 1)
			n.container.MemoryMax = bytes(256 * mi)
		}, actuals.OK, []string{"info Unverifiable web"}},
	})
}

func TestResizeStates(t *testing.T) {
	larger := size{700, 900, 64 * mi, 256 * mi}
	run(t, []verdict{
		{"not yet observed", func(n *node) { n.ask(larger) }, actuals.Resizing, []string{"info ResizeInProgress web"}},
		{"in progress", func(n *node) { n.ask(larger); n.admit("", 5*time.Minute) }, actuals.Resizing, []string{"info ResizeInProgress web"}},
		{"stuck", func(n *node) { n.ask(larger); n.admit("", 301*time.Second) }, actuals.Drift, []string{"warning ResizeStuck web"}},
		{"never observed", func(n *node) {
			n.ask(larger)
			n.markResizedAt(now.Add(-time.Hour))
		}, actuals.Drift, []string{"warning ResizeStuck web"}},
		{"of a pod that is being stopped", func(n *node) {
			n.ask(size{500, 800, 64 * mi, 256 * mi})
			n.markResizedAt(now.Add(-time.Hour))
			n.pod.Status.ObservedGeneration = n.pod.Generation
			n.pod.DeletionTimestamp = &metav1.Time{Time: now.Add(time.Hour)}
		}, actuals.Resizing, []string{"info ResizeInProgress web"}},
		{"kubelet lacks the usage of a container", func(n *node) {
			n.ask(larger)
			n.admit("Error", 119*time.Second)
			n.pod.Status.Conditions[0].Message = `cannot decrease memory limits: missing container "c0" memory usage`
		}, actuals.Resizing, []string{"info ResizeInProgress web"}},
		{"and goes on lacking it", func(n *node) {
			n.ask(larger)
			n.admit("Error", 2*time.Minute)
			n.pod.Status.Conditions[0].Message = "cannot decrease memory limits: missing pod memory usage"
		}, actuals.Drift, []string{"warning ResizeFailed web"}},
		{"or has measured another that is too large", func(n *node) {
			n.ask(larger)
			n.admit("Error", time.Second)
			n.pod.Status.Conditions[0].Message = `[missing container "a" memory usage, attempting to set container "b" memory limit (1) below current usage (2)]`
		}, actuals.Drift, []string{"warning ResizeFailed web"}},
		{"failed half way", func(n *node) {
			n.ask(larger)
			n.admit("Error", time.Hour)
			n.podGroup.MemoryMax = bytes(512 * mi)
			n.container.MemoryMax = bytes(200 * mi)
		}, actuals.Drift, []string{"warning ResizeFailed web"}},
		{"a value outside the resize is a second cause", func(n *node) {
			n.ask(larger)
			n.admit("Error", time.Hour)
			n.container.MemoryMax = bytes(64 * mi)
			n.podGroup.MemoryMax = bytes(100 * mi)
		}, actuals.Drift, []string{
			"warning ResizeFailed web", "critical KernelMismatch web/c0 memory.limit 256Mi 64Mi", "critical PodCgroupMismatch web memory.limit 256Mi 100Mi",
		}},
		{"a size in between two resizes that status has yet to show", func(n *node) {
			n.ask(size{500, 800, 64 * mi, 100 * mi})
			n.ask(larger)
			n.podGroup.MemoryMax = bytes(100 * mi)
		}, actuals.Resizing, []string{"info ResizeInProgress web"}},
		{"a size in between, with the container down for it", func(n *node) {
			n.ask(larger)
			n.admit("", time.Second)
			n.podGroup.MemoryMax = bytes(100 * mi)
			n.podGroup.Containers = nil
			n.runtime.State = cri.Exited
		}, actuals.Resizing, []string{"info ResizeInProgress web"}},
		{"a pending resize hides no fault", func(n *node) {
			n.ask(larger)
			n.pod.Status.ObservedGeneration++
			addCondition(n.pod, corev1.PodResizePending, "Infeasible", time.Hour)
			n.container.MemoryMax = bytes(256 * mi)
		}, actuals.Drift, []string{"warning ResizeInfeasible web", "warning KernelMismatch web/c0 memory.limit 128Mi 256Mi"}},
		{"1.33: a spec ahead of all else", func(n *node) {
			n.ask(size{500, 800, 64 * mi, 256 * mi})
			n.pod.Status.ObservedGeneration = 0
		}, actuals.Resizing, []string{"info ResizeInProgress web"}},
		{"1.33: a pod that was never resized", func(n *node) {
			n.pod.Status.ObservedGeneration = 0
			n.runtime.Record.MemoryLimit = 64 * mi
			n.container.MemoryMax = bytes(64 * mi)
			n.status.Resources = size{500, 800, 64 * mi, 64 * mi}.requirements()
		}, actuals.Drift, []string{"critical RuntimeMismatch web/c0 memory.limit 128Mi 64Mi"}},
		{"1.27: status.resize", func(n *node) {
			n.ask(larger)
			n.withoutGenerations()
			n.pod.Status.Resize = "Deferred"
		}, actuals.Resizing, []string{"warning ResizeDeferred web"}},
		{"1.32: no allocatedResources", func(n *node) {
			n.ask(larger)
			n.withoutGenerations()
			n.pod.Status.Resize = "Proposed"
			n.status.AllocatedResources = nil
		}, actuals.Resizing, []string{"info ResizeInProgress web"}},
		{"resize is off, so the spec is the allocation", func(n *node) {
			n.withoutGenerations()
			n.status.AllocatedResources = nil
			n.status.Resources = nil
			n.container.MemoryMax = bytes(64 * mi)
		}, actuals.Drift, []string{"critical KernelMismatch web/c0 memory.limit 128Mi 64Mi"}},
	})
}

func TestRuntimes(t *testing.T) {
	unlimited := usualMachine().group("/", files{100, -1, -1})
	run(t, []verdict{
		{"cri-dockerd reports no resources", func(n *node) {
			n.runtime.Record = nil
			n.container.CPUMax.Quota = cgroup.Max[cgroup.Microseconds]()
		}, actuals.Drift, []string{"warning KernelMismatch web/c0 cpu.limit 800m unlimited"}},
		{"a record that is back at creation values", func(n *node) {
			n.runtime.Record.MemoryLimit = 64 * mi
			n.status.Resources = size{500, 800, 64 * mi, 64 * mi}.requirements()
		}, actuals.Drift, []string{"warning StatusMismatch web/c0 memory.limit 128Mi 64Mi"}},
		{"NRI's edit is only in the OCI spec", func(n *node) {
			n.runtime.Spec = &cri.Resources{Shares: 1540}
			n.container.CPUWeight = weight(139)
		}, actuals.Drift, []string{"warning RuntimeMismatch web/c0 cpu.request 500m 1504m"}},
		{"gVisor", func(n *node) {
			n.runtime.RuntimeType = "io.containerd.runsc.v1"
			n.container.Group = unlimited
			n.podGroup.MemoryMax = bytes(64 * mi)
		}, actuals.Drift, []string{"info Unverifiable web/c0", "critical PodCgroupMismatch web memory.limit 128Mi 64Mi"}},
		{"Kata", func(n *node) {
			n.sandbox.Handler = "kata-qemu"
			n.podGroup.Containers = nil
		}, actuals.OK, []string{"info Unverifiable web/c0"}},
		{"a sandbox that only its RuntimeClass hints at", func(n *node) {
			n.lose(actuals.LayerRuntime)
			n.pod.Spec.RuntimeClassName = new("secure")
			n.container.Group = unlimited
		}, actuals.OK, []string{"info Unverifiable", "info Unverifiable web/c0"}},
		{"the old weight rule after an upgrade", func(n *node) { n.container.CPUWeight = weight(20) },
			actuals.OK, []string{"info Rounded web/c0 cpu.request 500m 500m"}},
		{"the other rule's weight is that of the size at creation", func(n *node) {
			n.container.CPUWeight = weight(20)
			n.runtime.CreationShares = 122
		}, actuals.Drift, []string{"warning KernelMismatch web/c0 cpu.request 500m 124m"}},
		{"each handler has its own rule", func(n *node) {
			n.container.CPUWeight = weight(20)
			n.sandbox.Handler = "crun"
		}, actuals.OK, nil},
		{"a quota of -1 without exclusive CPUs", func(n *node) {
			n.runtime.Record.Quota = -1
			n.container.CPUMax.Quota = cgroup.Max[cgroup.Microseconds]()
		}, actuals.Drift, []string{"warning RuntimeMismatch web/c0 cpu.limit 800m unlimited"}},
		{"another period with the same ratio", func(n *node) {
			n.container.CPUMax = cgroup.Bandwidth{Quota: cgroup.Number[cgroup.Microseconds](8000), Period: 10_000}
		}, actuals.OK, nil},
	})
}

func TestSettingsThatAreInNoPod(t *testing.T) {
	run(t, []verdict{
		{"MemoryQoS", func(n *node) {
			n.runtime.Record.Unified = map[string]string{"memory.low": "67108864", "memory.high": "120000000"}
			n.podGroup.MemoryLow = bytes(64 * mi)
			n.container.MemoryLow = bytes(64 * mi)
			n.container.MemoryHigh = bytes(119996416)
		}, actuals.OK, nil},
		{"a lost protection", func(n *node) {
			n.runtime.Record.Unified["memory.low"] = "67108864"
			n.podGroup.MemoryLow = bytes(64 * mi)
		}, actuals.Drift, []string{"warning KernelMismatch web/c0 memory.request 64Mi 0"}},
		{"a stale memory.high", func(n *node) {
			n.runtime.Record.Unified["memory.high"] = "125829120"
			n.container.MemoryHigh = bytes(60 * mi)
		}, actuals.Drift, []string{"critical KernelMismatch web/c0 memory.high 120Mi 60Mi"}},
		{"a memory.high that nobody asked for", func(n *node) { n.container.MemoryHigh = bytes(60 * mi) },
			actuals.Drift, []string{"critical KernelMismatch web/c0 memory.high unlimited 60Mi"}},
		{"swap on a node without any", func(n *node) { n.container.SwapMax = bytes(-1) }, actuals.OK, nil},
		{"swap on a node with some", func(n *node) {
			n.container.SwapMax = bytes(-1)
			n.Node.Status.NodeInfo.Swap = &corev1.NodeSwapStatus{Capacity: new(int64(512 * mi))}
		}, actuals.Drift, []string{"warning KernelMismatch web/c0 memory.swap 0 unlimited"}},
		{"the same CPUs, spelt otherwise", func(n *node) {
			n.runtime.Record.CPUs = "2,0,1"
			n.container.CPUs = new(cpuset.New(0, 1, 2))
		}, actuals.OK, nil},
		{"fewer CPUs", func(n *node) {
			n.runtime.Record.CPUs = "0-3"
			n.container.CPUs = new(cpuset.New(0))
		},
			actuals.Drift, []string{"critical KernelMismatch web/c0 cpuset 0-3 0"}},
	})
}

func TestLimitThatNobodyDeclared(t *testing.T) {
	n := newNode(usualMachine(), size{cpuRequest: 500})
	n.container.MemoryMax = bytes(64 * mi)
	assertVerdict(t, n.verify(), actuals.Drift, "critical KernelMismatch web/c0 memory.limit unlimited 64Mi")
}

func TestNoQuotaWithoutARecordIsUnverifiableWhereKubeletMayHaveChosenIt(t *testing.T) {
	exclusive := usualMachine()
	quotaOff := usualMachine()
	exclusive.staticCPU = true
	exclusive.noRecords = true
	quotaOff.quotaOff = true
	quotaOff.noRecords = true
	web := []string{"info Unverifiable web cpu.limit 1 unlimited", "info Unverifiable web/c0 cpu.limit 1 unlimited"}
	assertVerdict(t, newNode(exclusive, size{1000, 1000, mi, mi}).verify(), actuals.OK, web...)
	assertVerdict(t, newNode(quotaOff, size{500, 1000, mi, mi}).verify(), actuals.OK,
		append(web, "info Unverifiable other cpu.limit 400m unlimited", "info Unverifiable other/c0 cpu.limit 400m unlimited")...)
}

func TestLargePages(t *testing.T) {
	m := usualMachine()
	m.pageSize = 64 << 10
	n := newNode(m, size{memoryLimit: 100_000_000})
	assertVerdict(t, n.verify(), actuals.OK, "info Rounded web memory.limit 100M 97600Ki", "info Rounded web/c0 memory.limit 100M 97600Ki")
	n.PageSize = 4 << 10
	assertVerdict(t, n.verify(), actuals.OK, "info PodCgroupMismatch web memory.limit 100M 97600Ki", "info KernelMismatch web/c0 memory.limit 100M 97600Ki")
}

func TestALimitRangeChangesOnlyTheMirrorOfAStaticPod(t *testing.T) {
	n := newNode(usualMachine(), size{cpuRequest: 500})
	n.pod.UID = "mirror"
	n.pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "uid-web"}
	n.pod.Spec.Containers[0].Resources = *webSize.requirements()
	assertVerdict(t, n.verify(), actuals.OK)
	n.container.MemoryMax = bytes(64 * mi)
	assertVerdict(t, n.verify(), actuals.Drift, "critical KernelMismatch web/c0 memory.limit unlimited 64Mi")
}

func TestARecordDoesNotAgreeIfItsOCISpecWasEdited(t *testing.T) {
	for limit, want := range map[cri.Bytes]bool{128 * mi: true, 64 * mi: false} {
		n := newNode(usualMachine(), webSize)
		n.runtime.Spec = new(*n.runtime.Record)
		n.runtime.Spec.MemoryLimit = limit
		n.container.MemoryMax = bytes(256 * mi)
		result := n.verify()
		web := result.Filter(func(pod *report.Pod) bool { return pod.Name == "web" }).Pods[0]
		if result.Findings[0].Reason != actuals.KernelMismatch || web.Containers[0].RecordAgrees != want {
			t.Errorf("with %d in the OCI spec, got %+v and %+v", limit, result.Findings, web.Containers[0])
		}
	}
}

func TestTheOtherRulesWeightIsWrongIfItIsThatOfTheLastSize(t *testing.T) {
	tracker := track.NewTracker(track.Options{Mode: track.Recording})
	for _, request := range []int64{120, 500} {
		n := newNode(usualMachine(), size{request, 800, 64 * mi, 128 * mi})
		n.container.CPUWeight = weight(20)
		n.Pods = n.layers()
		if result := tracker.Update(&n.Reading).Report(); request == 500 {
			assertVerdict(t, result, actuals.Drift, "warning KernelMismatch web/c0 cpu.request 500m 124m")
		}
	}
}

// writerOf is a known writer named nri, of one field of every pod.
type writerOf report.Field

func (w writerOf) Of(_ *corev1.Pod, field report.Field) string {
	if field == report.Field(w) {
		return "nri"
	}
	return ""
}
