package verify_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

var strangeID = strings.Repeat("ab", 32)

// addChild adds a cgroup with processes to web's.
func (n *node) addChild(id string) {
	n.podGroup.Containers[id] = &cgroup.Container{Group: usualMachine().group(n.podGroup.Path+"/"+id, files{100, -1, -1})}
}

// addStranger adds a cgroup that no layer knows, beside the sandbox's.
func (n *node) addStranger() {
	n.sandbox.ID = "sandbox"
	n.addChild("sandbox")
	n.addChild(strangeID)
}

func (n *node) addEndedRun() {
	n.addChild(strangeID)
	n.status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ContainerID: "test://" + strangeID}
}

func (n *node) listRun(state cri.State) {
	n.addChild(strangeID)
	n.containers = append(n.containers, cri.Container{ID: strangeID, Name: "c0", Pod: n.runtime.Pod, State: state})
}

// addClass adds a QoS cgroup with no limits, on a node with 4 CPUs and 1Gi.
func (n *node) addClass(name string) *cgroup.Group {
	n.Node.Status.Allocatable = list(4000, 1024*mi)
	group := usualMachine().group("/kubepods/"+name, files{28, -1, -1})
	n.Cgroups.QoS = append(n.Cgroups.QoS, &group)
	return &group
}

func TestEveryCgroupWithProcessesHasAnOwnerOrAFinding(t *testing.T) {
	run(t, []verdict{
		{"the sandbox", func(n *node) {
			n.addChild(strangeID)
			n.sandbox.ID = strangeID
		}, actuals.OK, nil},
		{"which is all that one more can be without the runtime", func(n *node) {
			n.addChild(strangeID)
			n.lose(actuals.LayerRuntime)
		}, actuals.OK, []string{"info Unverifiable"}},
		{"but not two more", func(n *node) {
			n.addChild(strangeID)
			n.addChild(strings.Repeat("cd", 32))
			n.lose(actuals.LayerRuntime)
		}, actuals.OK, []string{"info Unverifiable", "info Unverifiable web", "info Unverifiable web"}},
		{"a run that status has yet to show", func(n *node) {
			n.listRun(cri.Running)
			delete(n.podGroup.Containers, "web.c0")
			n.containers[0].State = cri.Exited
		}, actuals.OK, nil},
		{"a nested kubelet's tree", func(n *node) { n.addChild("kubelet.slice") }, actuals.OK, []string{"info Unverifiable web"}},
		{"an old run that is empty", func(n *node) {
			n.addEndedRun()
			n.podGroup.Containers[strangeID].Occupancy = cgroup.Empty
		}, actuals.OK, nil},
		{"one that status has as ended", func(n *node) {
			n.addEndedRun()
			n.lose(actuals.LayerRuntime)
		}, actuals.Drift, []string{"info Unverifiable", "warning Leaked web/c0"}},
		{"one that the runtime has as ended", func(n *node) { n.listRun(cri.Exited) }, actuals.Drift, []string{"warning Leaked web/c0"}},
		{"one that runs beside the present one", func(n *node) { n.listRun(cri.Running) }, actuals.Drift, []string{"warning Leaked web/c0"}},
		{"one that the runtime has forgotten", (*node).addStranger, actuals.Drift, []string{"warning Leaked web"}},
		{"a cgroup among the pods'", func(n *node) { n.Cgroups.Strays = []cgroup.Group{{Path: "/kubepods/x"}} }, actuals.Drift, []string{"warning Leaked"}},
	})
}

func TestEveryLimitFromTheRootDownIsJudged(t *testing.T) {
	run(t, []verdict{
		{"a class that is not capped", func(n *node) { n.addClass("burstable") }, actuals.OK, nil},
		{"its memory", func(n *node) { n.addClass("burstable").MemoryMax = bytes(64 * mi) },
			actuals.Drift, []string{"critical NodeCgroupMismatch memory.limit 96Mi 64Mi"}},
		{"its quota", func(n *node) { n.addClass("burstable").CPUMax.Quota = cgroup.Number[cgroup.Microseconds](10_000) },
			actuals.Drift, []string{"critical NodeCgroupMismatch cpu.limit 700m 100m"}},
		{"a cap that leaves every request", func(n *node) { n.addClass("burstable").MemoryMax = bytes(512 * mi) },
			actuals.OK, []string{"info NodeCgroupMismatch memory.limit 1Gi 512Mi"}},
		{"what qosReserved leaves", func(n *node) { n.addClass("besteffort").MemoryMax = bytes((1024 - 96) * mi) }, actuals.OK, nil},
		{"huge pages", func(n *node) {
			n.Node.Status.Allocatable["hugepages-2Mi"] = resource.MustParse("64Mi")
			n.Cgroups.Node[0].HugePages = hugePagesOf(0)
		}, actuals.Drift, []string{"critical NodeCgroupMismatch hugepages-2Mi 64Mi 0"}},
		{"a memory.high that kubelet never sends", func(n *node) {
			n.runtime.Record.Unified["memory.high"] = "33554432"
			n.container.MemoryHigh = bytes(32 * mi)
		}, actuals.Drift, []string{"critical RuntimeMismatch web/c0 memory.high unlimited 32Mi"}},
	})
}

func TestTooFewCPUsAreFoundWithNoRecordToGoBy(t *testing.T) {
	n := newNode(usualMachine(), size{cpuRequest: 1500})
	n.runByCRIO(nil)
	n.container.CPUs = new(cpuset.New(0))
	n.podGroup.CPUs = new(cpuset.New(0))
	assertVerdict(t, n.verify(), actuals.Drift, "critical KernelMismatch web/c0 cpuset 0", "critical PodCgroupMismatch web cpuset 0")
}

func TestAKnownWriterCanDeclareAnyMismatch(t *testing.T) {
	for _, c := range slices.Concat(causesOfValues, otherCauses) {
		n := newNode(usualMachine(), webSize)
		c.spoil(n)
		finding := n.judge().Findings()[0]
		hasOtherWriter := n.knownWriters != nil
		if hasOtherWriter || (finding.Class() != actuals.Mismatch && finding.Reason != actuals.Leaked) {
			continue
		}
		n.knownWriters = writerOf(cmp.Or(finding.Field, report.CgroupPlace))
		if result := n.judge(); result.State != actuals.OK {
			t.Errorf("%s: got %+v", c.name, result.Findings()[0])
		}
	}
}

func TestWhatHarmsNothingIsNoAlarm(t *testing.T) {
	run(t, []verdict{
		{"a memory.high above the limit", func(n *node) { n.container.MemoryHigh = bytes(200 * mi) }, actuals.OK, nil},
		{"and above the pod's", func(n *node) { n.podGroup.MemoryHigh = bytes(200 * mi) }, actuals.OK, nil},
		{"a page too little", func(n *node) { n.container.MemoryMax = bytes(128*mi - 4096) }, actuals.OK, []string{"info KernelMismatch web/c0 memory.limit 128Mi 131068Ki"}},
		{"a weight that is one off", func(n *node) { n.container.CPUWeight = weight(58) }, actuals.OK, []string{"info KernelMismatch web/c0 cpu.request 500m 499m"}},
		{"a limit that is more than the node has", func(n *node) {
			n.Node.Status.Capacity = list(500, 1024*mi)
			n.container.CPUMax.Quota = cgroup.Number[cgroup.Microseconds](60_000)
		}, actuals.OK, []string{"info KernelMismatch web/c0 cpu.limit 800m 600m"}},
	})
}
