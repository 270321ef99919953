package verify_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/diagnose"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// restartAtAllocation has web's container restarted since a resize, at the size in its spec.
func (n *node) restartAtAllocation(kubeletVersion string) {
	n.Node.Status.NodeInfo.KubeletVersion = kubeletVersion
	n.status.RestartCount = 3
	n.runtime.Creation = n.runtime.Record
}

func lowPodUnder(kubeletVersion string) func(*node) {
	return func(n *node) {
		n.restartAtAllocation(kubeletVersion)
		n.markResized()
		n.podGroup.MemoryMax = bytes(32 * mi)
	}
}

// failsWith has kubelet fail to lower web's memory limit to 40Mi. The pod uses 2Mi more than its container.
func failsWith(message string, usage cgroup.Usage) func(*node) {
	return func(n *node) {
		n.ask(size{500, 800, 32 * mi, 40 * mi})
		n.admit("Error", time.Hour)
		n.pod.Status.Conditions[0].Message = message
		ofPod := usage
		ofPod.Memory += 2 * mi
		n.usage = map[string]cgroup.Usage{n.container.Path: usage, n.podGroup.Path: ofPod}
	}
}

func refusedWith(reason, message string) func(*node) {
	return func(n *node) {
		addCondition(n.pod, corev1.PodResizePending, reason, time.Minute)
		n.pod.Status.Conditions[0].Message = message
	}
}

// deferredBeside has kubelet 1.38 defer web's resize to 900m, on a node of 4 CPUs whose other pod now requests some.
func deferredBeside(otherMillicores int64, edit func(other *corev1.Pod)) func(*node) {
	return func(n *node) {
		n.Node.Status.NodeInfo.KubeletVersion = "v1.38.0"
		n.ask(size{900, 900, 64 * mi, 128 * mi})
		n.pod.Status.ObservedGeneration = n.pod.Generation
		refusedWith("Deferred", "Node didn't have enough resource: cpu, requested: 900, used: 3500, capacity: 4000")(n)
		other := usualMachine().observe(usualMachine().create(&pod{name: "other", containers: []*container{{kind: report.App, spec: size{cpuRequest: otherMillicores}}}}))
		n.objects[1] = other.objects[0]
		n.containers[1] = other.containers[0]
		n.Cgroups.Pods["uid-other"] = other.Cgroups.Pods["uid-other"]
		edit(n.objects[1])
	}
}

func preempt(victim *corev1.Pod) {
	addCondition(victim, corev1.DisruptionTarget, corev1.PodReasonPreemptionByScheduler, time.Second)
}

// ranOutOfMemory has web's container killed at its limit just now.
func ranOutOfMemory(level report.Level, edit func(*node, *report.Change)) func(*node) {
	return func(n *node) {
		kill := report.Change{At: now, Kind: report.OOMKilled, Container: "c0", From: memoryOf(128), To: memoryOf(128), ImposedBy: level}
		if edit != nil {
			edit(n, &kill)
		}
		n.timeline = []report.Change{kill}
	}
}

func memoryOf(mebibytes int64) report.Value {
	return report.Value{Memory: actuals.Of(actuals.Bytes(mebibytes * mi))}
}

// changed is a change to the memory limit of web's container.
func changed(ago time.Duration, stage report.Stage, fromMi, toMi int64) report.Change {
	return report.Change{
		At: now.Add(-ago), Kind: report.ValueChanged, Container: "c0", Field: report.MemoryLimit, Stage: stage, From: memoryOf(fromMi), To: memoryOf(toMi),
	}
}

func lowAfter(timeline ...report.Change) func(*node) {
	return func(n *node) {
		n.container.MemoryMax = bytes(64 * mi)
		n.timeline = timeline
	}
}

func withNoResize(change report.Change) report.Change {
	change.NoResize = true
	return change
}

func resized(spoil func(*node)) func(*node) {
	return func(n *node) {
		n.markResized()
		spoil(n)
	}
}

func losesHugePages(change report.Change) func(*node) {
	return func(n *node) {
		n.pod.Spec.Containers[0].Resources.Requests["hugepages-2Mi"] = resource.MustParse("16Mi")
		n.podGroup.HugePages = hugePagesOf(0)
		change.Container = ""
		change.Field = "hugepages-2Mi"
		n.timeline = []report.Change{change}
	}
}

func killedBy(level report.Level) func(*node) {
	return func(n *node) {
		n.timeline = []report.Change{{At: now, Kind: report.OOMKilled, Container: "c0", From: memoryOf(128), ImposedBy: level, BelowLimit: true}}
	}
}

func (n *node) lowerInRuntime() {
	n.runtime.Record.MemoryLimit = 64 * mi
	n.container.MemoryMax = bytes(64 * mi)
}

const tooHigh = `cannot decrease memory limits: attempting to set container "c0" memory limit (41943040) below current usage (63963136)`

type causeCase struct {
	name  string
	spoil func(*node)
	cause diagnose.Cause
	next  diagnose.Step
}

// The messages are those in the source of kubelet 1.33 to 1.37.
var causesOfResizes = []causeCase{
	{"no room now", refusedWith("Deferred", "Node didn't have enough resource: cpu, requested: 900, used: 3500, capacity: 4000"), "NodeLacksRoom", diagnose.FreeRoom},
	{"no room ever", refusedWith("Infeasible", "Node didn't have enough capacity: memory, requested: 900, capacity: 400"), "NodeLacksRoom", diagnose.ResizeBack},
	{"room that has been freed", deferredBeside(3000, func(*corev1.Pod) {}), "RoomHasBeenFreed", diagnose.AwaitAdmission},
	{"room that has not", deferredBeside(3500, func(*corev1.Pod) {}), "NodeLacksRoom", diagnose.FreeRoom},
	{"room that the scheduler is making", deferredBeside(3500, preempt), "SchedulerPreempting", diagnose.AwaitAdmission},
	{"the static policy on 1.38", refusedWith("Infeasible", "Resize is infeasible for Guaranteed Pods when CPU allocation mode is Exclusive"), "StaticManagerPolicy", diagnose.ResizeBack},
	{"disk pressure", refusedWith("Deferred", "The node had condition: [DiskPressure]. "), "NodeUnderPressure", diagnose.RelievePressure},
	{"a shutdown", refusedWith("Deferred", "Pod was rejected as the node is shutting down."), "NodeShuttingDown", diagnose.ResizeTemplate},
	{"a label", refusedWith("Deferred", "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"), "NodeNoLongerMatches", diagnose.RestoreMatch},
	{"a taint", refusedWith("Deferred", "Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate"), "NodeNoLongerMatches", diagnose.RestoreMatch},
	{"a static policy", refusedWith("Infeasible", `Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static"`), "StaticManagerPolicy", diagnose.ResizeBack},
	{"swap", refusedWith("Infeasible", "In-place resize of containers with swap is not supported."), "ContainerHasSwap", diagnose.ResizeBack},
	{"a gate", refusedWith("Infeasible", "InPlacePodLevelResourcesVerticalScaling is disabled"), "ResizeUnsupported", diagnose.ResizeBack},
	{"a deferral in new words", refusedWith("Deferred", "not now"), diagnose.Undetermined, diagnose.CureOrResizeBack},
	{"a refusal in new words", refusedWith("Infeasible", "never"), diagnose.Undetermined, diagnose.ResizeBack},
	{"tmpfs", failsWith(tooHigh, cgroup.Usage{Memory: 61 * mi, SharedMemory: 60 * mi}), "SharedMemoryAboveLimit", diagnose.DeleteSharedFiles},
	{"the heap", failsWith(tooHigh, cgroup.Usage{Memory: 61 * mi, SharedMemory: mi}), "UsageAboveLimit", diagnose.ChooseHigherLimit},
	{"the heap on 1.33", failsWith("aborting attempt to set pod memory limit less than current memory usage for pod web", cgroup.Usage{Memory: 61 * mi}),
		"UsageAboveLimit", diagnose.ChooseHigherLimit},
	{"the heap, says CRI-O", failsWith("rpc error: code = Unknown desc = cannot decrease memory limit to 1 bytes: current usage is 2 bytes", cgroup.Usage{Memory: 61 * mi}),
		"UsageAboveLimit", diagnose.ChooseHigherLimit},
	{"the cache", failsWith(tooHigh, cgroup.Usage{Memory: 61 * mi, FileCache: 50 * mi}), "UsageAboveLimit", diagnose.ReclaimCache},
	{"no usage", failsWith(`unable to read memory usage for pod "web"`, cgroup.Usage{}), "UsageNotMeasured", diagnose.AwaitUsage},
	{"a burst", func(n *node) {
		failsWith("rpc error: code = Unknown desc = write cpu.max: invalid argument", cgroup.Usage{})(n)
		n.container.CPUBurst = cgroup.Number[cgroup.Microseconds](90_000)
	}, "BurstAboveQuota", diagnose.LowerBurst},
	{"a sandbox", failsWith("rpc error: code = Unimplemented desc = failed to update task: not implemented", cgroup.Usage{}), "RuntimeCannotResize", diagnose.ResizeBack},
	{"the runtime's error, whatever the usage", failsWith("rpc error: code = Unknown desc = runc did not terminate successfully", cgroup.Usage{Memory: 61 * mi}),
		"RuntimeRefused", diagnose.ReadRuntimeLog},
	{"another error", failsWith("cannot write the cgroup", cgroup.Usage{}), diagnose.Undetermined, diagnose.CureOrResizeBack},
	{"no error", func(n *node) { n.admit("", time.Hour) }, diagnose.Undetermined, diagnose.CheckKubelet},
}

var causesOfValues = []causeCase{
	{"the crash-loop bug on 1.33", lowPodUnder("v1.33.5"), "CrashLoopResize", diagnose.RecreateAndUpgrade},
	{"and on 1.36", lowPodUnder("v1.36.2-eks-1"), "CrashLoopResize", diagnose.RecreateAndUpgrade},
	{"but not on a 1.35 with the fix", lowPodUnder("v1.35.12"), diagnose.Undetermined, diagnose.Repair},
	{"nor on a 1.36 that may have it", lowPodUnder("v1.36.5"), diagnose.Undetermined, diagnose.Repair},
	{"nor on 1.37", lowPodUnder("v1.37.2"), diagnose.Undetermined, diagnose.Repair},
	{"nor for a pod that was never resized", func(n *node) {
		n.restartAtAllocation("v1.34.3")
		n.podGroup.MemoryMax = bytes(32 * mi)
	}, diagnose.Undetermined, diagnose.Repair},
	{"a restart in mid-downsize", func(n *node) {
		lowPodUnder("v1.37.2")(n)
		n.podGroup.MemoryMax = bytes(256 * mi)
	}, "RestartInMidResize", diagnose.Repair},
	{"a value with no history", lowAfter(), diagnose.Undetermined, diagnose.Repair},
	{"one that no resize writes", func(n *node) { n.container.MemoryHigh = bytes(60 * mi) }, diagnose.Undetermined, diagnose.RestartContainer},
	{"and in the pod", func(n *node) { n.podGroup.MemoryHigh = bytes(60 * mi) }, diagnose.Undetermined, diagnose.RecreatePod},
	{"a write", lowAfter(changed(time.Minute, report.InKernel, 128, 64)), "ChangedFromOutside", diagnose.Repair},
	{"a write that has come back", lowAfter(changed(time.Hour, report.InKernel, 128, 64), changed(time.Minute, report.InKernel, 128, 64)),
		"ChangedFromOutside", diagnose.StopWriter},
	{"a write during a resize of something else", resized(lowAfter(changed(time.Minute, report.InKernel, 128, 64))), diagnose.Undetermined, diagnose.Repair},
	{"one after it", resized(lowAfter(withNoResize(changed(time.Minute, report.InKernel, 128, 64)))), "ChangedFromOutside", diagnose.Repair},
	{"huge pages that went in a resize", resized(losesHugePages(changed(time.Minute, report.InKernel, 16, 0))), "HugePagesReset", diagnose.RecreateForHugePages},
	{"or after it", resized(losesHugePages(withNoResize(changed(time.Minute, report.InKernel, 16, 0)))), "ChangedFromOutside", diagnose.RecreatePod},
	{"a resize that wrote nothing", lowAfter(changed(time.Minute, report.InAllocation, 64, 128)), "ResizeNeverApplied", diagnose.Repair},
	{"a value that a restart did not cure", lowAfter(
		report.Change{At: now, Kind: report.FindingStarted, Container: "c0", Field: report.MemoryLimit, Reason: actuals.KernelMismatch, Severity: actuals.Critical, To: memoryOf(64)},
		report.Change{At: now, Kind: report.Restarted, Container: "c0"},
	), "ChangedAtEveryStart", diagnose.StopWriter},
	{"an NRI plugin's edit", func(n *node) {
		n.runtime.Spec = &cri.Resources{Shares: 512, Quota: 80_000, Period: 100_000, MemoryLimit: 64 * mi}
		n.container.MemoryMax = bytes(64 * mi)
	}, "ChangedAtEveryStart", diagnose.StopWriter},
	{"a record that anyone may have changed", (*node).lowerInRuntime, diagnose.Undetermined, diagnose.Repair},
	{"one that kubelet sent", func(n *node) {
		n.lowerInRuntime()
		n.runtime.Creation = n.runtime.Record
	}, "SentByKubelet", diagnose.NoKnownRemedy},
	{"and wrote to the pod's cgroup too", func(n *node) {
		n.lowerInRuntime()
		n.runtime.Creation = n.runtime.Record
		n.podGroup.MemoryMax = bytes(64 * mi)
	}, "SentByKubelet", diagnose.NoKnownRemedy},
	{"one that it sent before a resize", resized(func(n *node) {
		n.lowerInRuntime()
		n.runtime.Creation = n.runtime.Record
	}), "ResizeNeverApplied", diagnose.Repair},
	{"a value beside a known writer's", func(n *node) {
		n.container.MemoryMax = bytes(64 * mi)
		n.container.CPUWeight = cgroup.Number[cgroup.Weight](500)
		n.knownWriters = writerOf(report.CPURequest)
	}, diagnose.Undetermined, diagnose.RestartContainer},
	{"one in a pod whose huge pages a repair would take", func(n *node) {
		n.container.MemoryMax = bytes(64 * mi)
		n.pod.Spec.Containers[0].Resources.Requests["hugepages-2Mi"] = resource.MustParse("16Mi")
		n.podGroup.HugePages = hugePagesOf(16 * mi)
	}, diagnose.Undetermined, diagnose.RestartContainer},
	{"a shim whose option is not known", func(n *node) {
		n.podGroup.Containers = nil
		n.podGroup.Occupancy = cgroup.Empty
		n.runtime.CgroupsPath = "kubepods.slice:cri-containerd:web.c0"
		n.runtime.RuntimeType = "io.containerd.spin.v2"
	}, "WrongCgroupDriver", diagnose.SetRuntimesDriver},
	{"a kubelet that is newer than the table", func(n *node) {
		n.Node.Status.NodeInfo.KubeletVersion = "v1.99.0"
		n.lowerInRuntime()
	}, "KubeletIsNewer", diagnose.UpgradeActuary},
	{"a known writer", func(n *node) {
		n.lowerInRuntime()
		n.knownWriters = writerOf(report.MemoryLimit)
	}, "KnownWriter", diagnose.Nothing},
	{"CRI-O's restart", func(n *node) {
		n.runByCRIO(nil)
		n.markResized()
		n.runtime.Record.MemoryLimit = 64 * mi
	}, "StaleRuntimeRecord", diagnose.AwaitRestart},
	{"another stale record", func(n *node) { n.runtime.Record.MemoryLimit = 64 * mi }, diagnose.Undetermined, diagnose.AwaitRestart},
	{"a volume", func(n *node) {
		n.markResized()
		n.pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}}}
		n.runtime.Creation = &cri.Resources{Shares: 512, MemoryLimit: 64 * mi}
	}, "VolumeSizedAtCreation", diagnose.RecreateForVolume},
	{"a limit above the pods", func(n *node) { n.Cgroups.Node[0].MemoryMax = bytes(mi) }, diagnose.Undetermined, diagnose.RaiseNodeLimit},
	{"a limit on BestEffort pods", func(n *node) { n.addClass("besteffort").MemoryMax = bytes(mi) }, diagnose.Undetermined, diagnose.LookAgain},
	{"a container that has left its pod", func(n *node) { n.podGroup.Containers = nil }, diagnose.Undetermined, diagnose.FindProcesses},
}

var otherCauses = []causeCase{
	{"a kill by the container's cgroup", killedBy(report.AtContainer), "ContainerLimitLowered", diagnose.StopWriter},
	{"by the pod's", killedBy(report.AtPod), "PodLimitLowered", diagnose.StopWriter},
	{"by the node's", killedBy(report.AtNode), "NodeOutOfMemory", diagnose.RaiseRequest},
	{"by any", killedBy(""), diagnose.Undetermined, diagnose.ReadKernelLog},
	{"a kill at the container's limit", ranOutOfMemory(report.AtContainer, nil), "ContainerLimit", diagnose.RaiseLimit},
	{"under a kubelet that mishandles the resize", ranOutOfMemory(report.AtContainer, func(n *node, _ *report.Change) {
		n.Node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	}), "ContainerLimit", diagnose.RaiseLimitInTemplate},
	{"at a limit that has been raised since", ranOutOfMemory(report.AtContainer, func(_ *node, kill *report.Change) {
		kill.From = memoryOf(64)
	}), "ContainerLimit", diagnose.WatchNewLimit},
	{"at a pod-level limit", ranOutOfMemory(report.AtPod, func(n *node, _ *report.Change) {
		n.Node.Status.NodeInfo.KubeletVersion = "v1.37.2"
		n.pod.Spec.Resources = webSize.requirements()
	}), "PodLimit", diagnose.RaiseLimit},
	{"because of a debug container", ranOutOfMemory(report.AtPod, func(n *node, kill *report.Change) {
		n.pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "debug"}}}
		kill.HeldBy = "debug"
	}), "PodLimit", diagnose.UseLessInDebugContainer},
	{"because of tmpfs", ranOutOfMemory(report.AtPod, func(_ *node, kill *report.Change) { kill.InSharedMemory = true }), "SharedMemory", diagnose.RaiseLimit},
	{"with no counters", ranOutOfMemory("", nil), diagnose.Undetermined, diagnose.RaiseLimit},
	{"a static pod", func(n *node) { n.orphan(); n.sandbox.Source = "file" }, "StaticPodWithoutMirror", diagnose.LeaveStaticPod},
	{"a force-deleted one", (*node).orphan, "PodDeleted", diagnose.StopSandbox},
	{"just now", func(n *node) {
		n.orphan()
		n.timeline = []report.Change{{At: now, Kind: report.PodDeleted}}
	}, "PodDeleted", diagnose.AwaitStop},
	{"one that may be either", func(n *node) { n.orphan(); n.sandbox.Source = "" }, diagnose.Undetermined, diagnose.IdentifySandbox},
	{"a pod that outlives its end", func(n *node) { n.finish(time.Hour) }, diagnose.Undetermined, diagnose.CheckKubelet},
	{"an old run", (*node).addEndedRun, "RunOutlivedItsExit", diagnose.KillLeakedRun},
	{"a run that nothing knows", (*node).addStranger, diagnose.Undetermined, diagnose.InspectCgroup},
}

func TestACauseIsStatedOnlyIfTheEvidenceShowsIt(t *testing.T) {
	for _, c := range slices.Concat(causesOfResizes, causesOfValues, otherCauses) {
		n := newNode(usualMachine(), webSize)
		c.spoil(n)
		findings := n.judge().Findings()
		if len(findings) == 0 {
			t.Errorf("%s: no finding", c.name)
		} else if got := findings[0]; got.Cause != string(c.cause) || got.Next != string(c.next) || got.Explanation == "" || got.Advice == "" {
			t.Errorf("%s: got %+v, want %s and %s", c.name, got, c.cause, c.next)
		}
	}
}

// TestEachCauseAndStepHasACaseAndIsDocumented counts those that the recordings from the field show too.
func TestEachCauseAndStepHasACaseAndIsDocumented(t *testing.T) {
	expected := read(t, "agent/field_test.go")
	for _, c := range slices.Concat(causesOfResizes, causesOfValues, otherCauses) {
		expected += fmt.Sprintf(" %s %s ", c.cause, c.next)
	}
	var codes []string
	for _, cause := range diagnose.Causes() {
		codes = append(codes, string(cause))
	}
	for _, match := range regexp.MustCompile(`Step = "(\w+)"`).FindAllStringSubmatch(read(t, "agent/diagnose/advice.go"), -1) {
		codes = append(codes, match[1])
	}
	docs := read(t, "docs/reasons.md")
	for _, code := range codes {
		if !strings.Contains(docs, "`"+code+"`") {
			t.Errorf("docs/reasons.md lacks %s", code)
		}
		if !regexp.MustCompile(`\b` + code + `\b`).MatchString(expected) {
			t.Errorf("%s has no case", code)
		}
	}
}

// TestKubeletAcceptsTheLimitThatIsAdvised follows the advice, with kubelet's own test of the container and of the pod.
func TestKubeletAcceptsTheLimitThatIsAdvised(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ofContainer := rapid.Int64Range(mi, 100*mi).Draw(t, "the container's usage")
		ofPod := max(ofContainer, 40*mi) + rapid.Int64Range(0, 20*mi).Draw(t, "the rest")
		n := newNode(usualMachine(), webSize)
		failsWith(tooHigh, cgroup.Usage{Memory: cgroup.Bytes(ofContainer)})(n)
		n.usage[n.podGroup.Path] = cgroup.Usage{Memory: cgroup.Bytes(ofPod)}
		advice := n.judge().Findings()[0].Advice
		match := regexp.MustCompile(`at least (\w+) for container c0`).FindStringSubmatch(advice)
		if match == nil {
			t.Fatalf("the advice has no limit: %s", advice)
		}
		if limit := resource.MustParse(match[1]); limit.Value() <= ofPod || limit.Value() > 2*ofPod {
			t.Fatalf("the pod uses %d, and the advice is %q", ofPod, advice)
		}
	})
}

func TestASecondWrongValueHasItsOwnTime(t *testing.T) {
	n := newNode(usualMachine(), webSize)
	started := report.Change{
		At: now.Add(-time.Hour), Since: now.Add(-time.Hour), Kind: report.FindingStarted, Container: "c0", Field: report.MemoryLimit,
		Reason: actuals.KernelMismatch, Severity: actuals.Critical, To: memoryOf(96),
	}
	lowAfter(changed(time.Hour, report.InKernel, 128, 96), started, changed(time.Minute, report.InKernel, 96, 64))(n)
	if got := n.judge().Findings()[0]; got.Since.Before(now.Add(-time.Minute)) || !strings.Contains(got.Explanation, "11:59:00Z") {
		t.Errorf("since %s: %s", got.Since, got.Explanation)
	}
}

func TestANameInAdviceStaysOneWord(t *testing.T) {
	for _, name := range []string{"web; echo x #", "it's", "$(id)", "`id`", "a b", "a\nb"} {
		n := newNode(usualMachine(), webSize)
		n.pod.Name = name
		n.container.MemoryMax = bytes(64 * mi)
		_, command, _ := strings.Cut(n.judge().Findings()[0].Advice, "`kubectl actuary reassert ")
		out, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '<%s>' "+strings.TrimSuffix(command, "`.")).Output()
		if want := "<pod/" + name + "><-n><test><--yes>"; err != nil || string(out) != want {
			t.Errorf("the shell reads %q, want %q; error %v", out, want, err)
		}
	}
}
