package verify_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/cpuset"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

func (n *node) runByCRIO(annotations map[string]string) {
	n.status.ContainerID = "cri-o://web.c0"
	n.pod.Annotations = annotations
}

// markResized has web at its second generation, with kubelet done.
func (n *node) markResized() {
	n.pod.Generation = 2
	n.pod.Status.ObservedGeneration = 2
}

func (n *node) markResizedAt(at time.Time) {
	n.pod.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "resize", Time: &metav1.Time{Time: at}}}
}

func (n *node) goDown(reason string) {
	n.podGroup.Containers = nil
	n.runtime.State = cri.Exited
	n.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}
	n.status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: reason, ExitCode: 137, FinishedAt: metav1.NewTime(now)}
}

func noQuota() cgroup.Setting[cgroup.Microseconds] { return cgroup.Max[cgroup.Microseconds]() }

func TestWhatIsNoFault(t *testing.T) {
	run(t, []verdict{
		{"an idle container", func(n *node) {
			n.container.CPUIdle = true
			n.container.CPUWeight = weight(0)
		}, actuals.OK, []string{"info Unverifiable web/c0 cpu.request"}},
		{"an idle pod", func(n *node) {
			n.podGroup.CPUIdle = true
			n.podGroup.CPUWeight = weight(1)
		}, actuals.OK, []string{"info Unverifiable web cpu.request"}},
		{"CRI-O has restarted since a resize", func(n *node) {
			n.runByCRIO(nil)
			n.markResized()
			n.runtime.Record.MemoryLimit = 64 * mi
			n.runtime.Record.Unified["memory.high"] = "60000000"
		}, actuals.OK, []string{"info StatusMismatch web/c0 memory.limit 128Mi 64Mi"}},
		{"and since the shared CPUs changed", func(n *node) {
			n.runByCRIO(nil)
			n.runtime.Record.CPUs = "0-3"
			n.container.CPUs = new(cpuset.New(0, 1))
		}, actuals.OK, nil},
		{"a container that was resized while it was down", func(n *node) {
			n.markResized()
			n.goDown("OOMKilled")
			n.runtime.Record.MemoryLimit = 32 * mi
			n.runtime.Creation = n.runtime.Record
		}, actuals.OK, []string{"info OutOfMemory web/c0 memory.limit 32Mi"}},
		{"an OOM kill under the right limit", func(n *node) { n.goDown("OOMKilled") }, actuals.OK, []string{"info OutOfMemory web/c0 memory.limit 128Mi 128Mi"}},
	})
}

func TestWhatLeavesNoCgroupToCompare(t *testing.T) {
	run(t, []verdict{
		{"a container that its limit has killed", func(n *node) {
			n.goDown("OOMKilled")
			n.runtime.Record.MemoryLimit = 32 * mi
		}, actuals.Drift, []string{"critical RuntimeMismatch web/c0 memory.limit 128Mi 32Mi"}},
		{"and whose status still names a run that is gone", func(n *node) {
			n.goDown("OOMKilled")
			n.runtime.Record.MemoryLimit = 32 * mi
			n.status.ContainerID = "containerd://removed"
		}, actuals.Drift, []string{"critical RuntimeMismatch web/c0 memory.limit 128Mi 32Mi"}},
		{"one container of the node is outside its pod", func(n *node) { n.podGroup.Containers = nil }, actuals.Drift, []string{"warning OutsidePodCgroup web/c0"}},
		{"its processes were moved out", func(n *node) { n.container.Occupancy = cgroup.Empty }, actuals.Drift, []string{"warning OutsidePodCgroup web/c0"}},
		{"a sandbox whose pod cgroup is empty", func(n *node) {
			n.sandbox.Handler = "runsc"
			n.podGroup.Containers = nil
			n.podGroup.Occupancy = cgroup.Empty
		}, actuals.Drift, []string{"warning OutsidePodCgroup web/c0"}},
	})
}

func TestCRIOsAnnotationsCountOnlyOnCRIO(t *testing.T) {
	for _, key := range []string{"cpu-quota.crio.io", "cpu-quota.crio.io/c0"} {
		n := newNode(usualMachine(), size{1000, 1000, mi, mi})
		n.pod.Annotations = map[string]string{key: "disable"}
		n.container.CPUMax.Quota = noQuota()
		n.podGroup.CPUMax.Quota = noQuota()
		assertVerdict(t, n.verify(), actuals.Drift, "warning KernelMismatch web/c0 cpu.limit 1 unlimited", "warning PodCgroupMismatch web cpu.limit 1 unlimited")
		n.runByCRIO(n.pod.Annotations)
		assertVerdict(t, n.verify(), actuals.OK, "info QuotaDisabled web/c0 cpu.limit 1 unlimited", "info QuotaDisabled web cpu.limit 1 unlimited")
	}
}

func TestWorkloadPartitioningSetsSharesAndALimit(t *testing.T) {
	n := newNode(usualMachine(), size{memoryRequest: mi})
	n.runByCRIO(map[string]string{"resources.workload.openshift.io/c0": `{"cpushares": 512, "cpulimit": 800}`})
	n.runtime.Record.Shares = 512
	n.runtime.Record.Quota = 80_000
	n.container.CPUWeight = weight(59)
	n.container.CPUMax.Quota = cgroup.Number[cgroup.Microseconds](80_000)
	assertVerdict(t, n.verify(), actuals.OK)
	n.container.CPUWeight = weight(5)
	if state := n.verify().State; state != actuals.Drift {
		t.Errorf("with another weight the state is %s", state)
	}
}

func TestAMeshPodsLimitGoesByTheKubeletThatMadeIt(t *testing.T) {
	for _, c := range []struct {
		kubelet string
		memory  int64
		want    actuals.State
	}{
		{"v1.34.3", 256 * mi, actuals.OK}, {"v1.34.3", -1, actuals.Drift}, {"v1.34.3", 200 * mi, actuals.Drift},
		{"v1.37.2", -1, actuals.OK}, {"v1.37.2", 200 * mi, actuals.Drift},
		// The pod's cgroup has outlived an upgrade.
		{"v1.37.2", 256 * mi, actuals.OK},
	} {
		m := usualMachine()
		limited := size{memoryLimit: 128 * mi}
		mesh := m.create(&pod{name: "mesh", containers: []*container{{kind: report.Sidecar, spec: limited}, {kind: report.Init}, {kind: report.App, spec: limited}}})
		mesh.cgroup.memory = c.memory
		r := m.observe(mesh)
		r.Node.Status.NodeInfo.KubeletVersion = c.kubelet
		if got := r.verify().State; got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestExclusiveCPUs(t *testing.T) {
	for name, c := range map[string]struct {
		web, other, node string
		want             []string
	}{
		"as kubelet leaves them":    {"2-3", "0-1", "0-3", nil},
		"too few":                   {"2", "0-1", "0-3", []string{"critical RuntimeMismatch web/c0 cpuset 2"}},
		"too many":                  {"1-3", "0", "0-3", []string{"warning RuntimeMismatch web/c0 cpuset 1-3"}},
		"shared with another":       {"2-3", "0-2", "0-3", []string{"warning RuntimeMismatch other/c0 cpuset 0-1 0-2"}},
		"fewer than allocatable":    {"1-2", "0", "0-2", []string{"critical NodeCgroupMismatch cpuset 0-2"}},
		"taken out for a partition": {"2-3", "0-1", "0-1", nil},
	} {
		m := usualMachine()
		m.staticCPU = true
		n := newNode(m, size{2000, 2000, mi, mi})
		parse := func(list string) *cpuset.CPUSet {
			cpus, _ := cpuset.Parse(list)
			return &cpus
		}
		n.runtime.Record.CPUs = c.web
		n.container.CPUs = parse(c.web)
		n.recordOf("other.c0").CPUs = c.other
		n.Cgroups.Pods["uid-other"].Containers["other.c0"].CPUs = parse(c.other)
		n.Cgroups.Node[0].EffectiveCPUs = parse(c.node)
		if got := summary(n.verify(), actuals.Warning); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSettingsAboveThePods(t *testing.T) {
	run(t, []verdict{
		{"memory.high below allocatable", func(n *node) {
			n.Node.Status.Allocatable = list(4000, 1024*mi)
			n.Cgroups.Node[0].MemoryHigh = bytes(512 * mi)
		}, actuals.Drift, []string{"critical NodeCgroupMismatch memory.high 1Gi 512Mi"}},
		{"memory.high below the Burstable pods' requests", func(n *node) {
			burstable := usualMachine().group("/kubepods/burstable", files{28, -1, -1})
			burstable.MemoryHigh = bytes(64 * mi)
			n.Cgroups.QoS = []*cgroup.Group{&burstable}
		}, actuals.Drift, []string{"critical NodeCgroupMismatch memory.high 96Mi 64Mi"}},
	})
}

func TestAWrongWeightAboveThePodsIsOnlyInfo(t *testing.T) {
	n := newNode(usualMachine(), webSize)
	n.Cgroups.Node[0].CPUWeight = weight(157)
	n.Cgroups.QoS = []*cgroup.Group{new(usualMachine().group("/kubepods/burstable", files{28, -1, -1}))}
	judge := func() *report.Report {
		n.Pods = n.layers()
		n.IsFull = true
		return track.Recorded(&n.Reading, track.Options{})
	}
	assertVerdict(t, judge(), actuals.OK)
	n.Cgroups.QoS[0].CPUWeight = weight(1)
	assertVerdict(t, judge(), actuals.OK, "info NodeCgroupMismatch cpu.request 700m 28m")
}

func TestAChildCgroupIsTheEffectiveLimitAndNoAlarm(t *testing.T) {
	n := newNode(usualMachine(), webSize)
	child := []cgroup.Group{usualMachine().group("/child", files{100, -1, 32 * mi})}
	n.container.Nested = &cgroup.Nested{Groups: child, Enclosing: child}
	assertVerdict(t, n.verify(), actuals.OK)
	web := n.judge().Pod("uid-web")
	if limit := web.Containers[0].Actual.Limits.Memory; limit.String() != "32Mi" || !strings.Contains(web.Notes[0], "holds them to 32Mi") {
		t.Errorf("the effective limit is %s, and the notes are %q", limit, web.Notes)
	}
}

func TestAMemoryVolumeThatHasNotGrown(t *testing.T) {
	for sizeLimit, want := range map[string][]string{"0": {"info VolumeNotResized web 128Mi 64Mi"}, "100Mi": {"info VolumeNotResized web 128Mi 64Mi"}, "50Mi": nil} {
		n := newNode(usualMachine(), webSize)
		n.markResized()
		volume := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse(sizeLimit))}
		n.pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: volume}}}
		assertVerdict(t, n.verify(), actuals.OK)
		n.runtime.Creation = &cri.Resources{Shares: 512, MemoryLimit: 64 * mi}
		assertVerdict(t, n.verify(), actuals.OK, want...)
	}
}

func TestEnforcement(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*node)
		want  verify.EnforcementStatus
	}{
		"healthy":                 {func(*node) {}, verify.Enforced},
		"only status is wrong":    {func(n *node) { n.runtime.Record.MemoryLimit = 64 * mi }, verify.Enforced},
		"a wrong value":           {func(n *node) { n.container.MemoryMax = bytes(64 * mi) }, verify.NotEnforced},
		"kubelet has not seen it": {func(n *node) { n.ask(size{500, 800, 64 * mi, 256 * mi}) }, verify.Pending},
		"no cgroups":              {func(n *node) { n.lose(actuals.LayerKernel) }, verify.NotChecked},
		"the container is down":   {func(n *node) { n.goDown("Error") }, verify.NotChecked},
		"a suspect": {func(n *node) {
			n.container.MemoryMax = bytes(64 * mi)
			n.isLive = true
		}, verify.Pending},
	} {
		n := newNode(usualMachine(), webSize)
		c.spoil(n)
		if got := n.judge().Pod("uid-web").Enforcement; got.Status != c.want {
			t.Errorf("%s: got %+v, want %d", name, got, c.want)
		}
	}
}

// 700m is the weight 76 by the quadratic rule, and 28 by the linear one.
func TestWithoutRecordsAWeightBesideTheOtherRulesIsAFaultOnceTheRuleIsSure(t *testing.T) {
	for witnesses, want := range map[int]actuals.State{1: actuals.OK, 3: actuals.Drift} {
		m := usualMachine()
		m.noRecords = true
		var pods []*pod
		for i := range witnesses + 1 {
			pods = append(pods, m.create(&pod{name: fmt.Sprint("p", i), containers: []*container{{kind: report.App, spec: size{700, 800, 64 * mi, 128 * mi}}}}))
		}
		r := m.observe(pods...)
		r.Cgroups.Pods["uid-p0"].Containers["p0.c0"].CPUWeight = cgroup.Number[cgroup.Weight](29)
		if result := r.verify(); result.State != want {
			t.Errorf("beside %d right weights: %q", witnesses, summary(result, actuals.Info))
		}
	}
}
