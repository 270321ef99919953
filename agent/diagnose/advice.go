package diagnose

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// Step is a stable code for what to do next. No step destroys work that waiting would keep.
type Step string

// The steps.
const (
	Nothing                 Step = "Nothing"
	LookAgain               Step = "LookAgain"
	Repair                  Step = "Repair"
	RestartContainer        Step = "RestartContainer"
	RecreatePod             Step = "RecreatePod"
	RecreateAndUpgrade      Step = "RecreateAndUpgrade"
	RecreateForHugePages    Step = "RecreateForHugePages"
	RecreateForVolume       Step = "RecreateForVolume"
	NoKnownRemedy           Step = "NoKnownRemedy"
	StopWriter              Step = "StopWriter"
	UpgradeCrun             Step = "UpgradeCrun"
	RaiseLimitAboveRequest  Step = "RaiseLimitAboveRequest"
	RemoveEmptyResources    Step = "RemoveEmptyResources"
	SetSystemdCgroup        Step = "SetSystemdCgroup"
	SetRunscSystemdCgroup   Step = "SetRunscSystemdCgroup"
	SetRuntimesDriver       Step = "SetRuntimesDriver"
	EnablePodCgroups        Step = "EnablePodCgroups"
	UpgradeActuary          Step = "UpgradeActuary"
	FindProcesses           Step = "FindProcesses"
	RaiseNodeLimit          Step = "RaiseNodeLimit"
	RaiseRequest            Step = "RaiseRequest"
	RaiseLimit              Step = "RaiseLimit"
	RaiseLimitInTemplate    Step = "RaiseLimitInTemplate"
	WatchNewLimit           Step = "WatchNewLimit"
	UseLessInDebugContainer Step = "UseLessInDebugContainer"
	CorrectUnit             Step = "CorrectUnit"
	ReadKernelLog           Step = "ReadKernelLog"
	AwaitRestart            Step = "AwaitRestart"
	FreeRoom                Step = "FreeRoom"
	AwaitAdmission          Step = "AwaitAdmission"
	RelievePressure         Step = "RelievePressure"
	RestoreMatch            Step = "RestoreMatch"
	ResizeTemplate          Step = "ResizeTemplate"
	ResizeBack              Step = "ResizeBack"
	CureOrResizeBack        Step = "CureOrResizeBack"
	DeleteSharedFiles       Step = "DeleteSharedFiles"
	ReclaimCache            Step = "ReclaimCache"
	ChooseHigherLimit       Step = "ChooseHigherLimit"
	AwaitUsage              Step = "AwaitUsage"
	LowerBurst              Step = "LowerBurst"
	ReadRuntimeLog          Step = "ReadRuntimeLog"
	CheckKubelet            Step = "CheckKubelet"
	LeaveStaticPod          Step = "LeaveStaticPod"
	StopOlderGeneration     Step = "StopOlderGeneration"
	AwaitStop               Step = "AwaitStop"
	StopSandbox             Step = "StopSandbox"
	IdentifySandbox         Step = "IdentifySandbox"
	KillLeakedRun           Step = "KillLeakedRun"
	InspectCgroup           Step = "InspectCgroup"
)

var advice = map[Step]text{
	Nothing:   say("Nothing is needed. To be alarmed by it again, remove it from the known writers."),
	LookAgain: say("Look again in two minutes. It matters only while the node is short of that resource."),
	Repair: func(d *diagnosis) string {
		return fmt.Sprintf("Repair it with no restart: `kubectl actuary reassert %s -n %s --yes`.", word("pod/"+d.Pod), word(d.Namespace))
	},
	RestartContainer:     say("The container has the allocated value after its next restart."),
	RecreatePod:          say("Re-create the pod when its work allows. Restarting a container does not help."),
	RecreateAndUpgrade:   say("Re-create the pod at the new size. kubelet 1.35.11, 1.36.7, 1.37 and later do not have the bug."),
	RecreateForHugePages: say("Re-create the pod at its new size, and do not resize a pod with huge pages in place. Restarting a container does not help."),
	RecreateForVolume:    say("Re-create the pod at its new size if it needs the room. From Kubernetes 1.38 the volume grows with the pod."),
	NoKnownRemedy: say("Nothing is known to mend this. A repair or a restart asks the same kubelet for the same value. " +
		"The node's operator can check kubelet's configuration and feature gates, and any proxy between kubelet and the runtime."),
	StopWriter: say("Find what sets it, and stop that: until then it can come straight back. " +
		"If the cluster's operator sets the chart value nameWriters=true, the agent names the next writer."),
	UpgradeCrun:            say("Upgrade crun, or run the pod with runc. A restart alone brings the fault straight back."),
	RaiseLimitAboveRequest: say("Raise the memory limit a little above the request, so that kubelet sends a new value. If kubelet no longer has a throttling factor, re-create the pod instead."),
	RemoveEmptyResources:   say("Remove the empty spec.resources from the pod's template, and re-create the pod. Its class cannot change."),
	SetSystemdCgroup:       say("Set SystemdCgroup = true in the handler's options in containerd's configuration, restart containerd, and then re-create the pod."),
	SetRunscSystemdCgroup: say(`Set systemd-cgroup = "true" under [runsc_config], in the file that the handler's ConfigPath names in containerd's configuration. ` +
		"Then re-create the pod."),
	SetRuntimesDriver: say("Set the handler to use the systemd cgroup driver, and then re-create the pod. " +
		"Each runtime has its own option for that, and Actuary does not know this one's."),
	EnablePodCgroups: say("Set cgroupsPerQOS: true in kubelet's configuration, which is the default. Drain the node before you restart kubelet."),
	UpgradeActuary:   say("Nothing is needed for the pod. The cluster's operator can upgrade Actuary to have the value checked."),
	FindProcesses: say("On the node, /proc/PID/cgroup shows where its processes are, and the runtime's log whether it has any. " +
		"Check that the runtime handler uses kubelet's cgroup driver."),
	RaiseNodeLimit: say("Raise that setting, or lower the node's allocatable with systemReserved or kubeReserved."),
	RaiseRequest: say("Raise the pod's memory request to what it uses, as the kernel kills those that are furthest above theirs. " +
		"If it was within its request, look on the node for memory that no pod accounts for."),
	RaiseLimit:              (*diagnosis).raiseLimit,
	RaiseLimitInTemplate:    (*diagnosis).raiseLimitInTemplate,
	WatchNewLimit:           say("The pod has been resized, and nothing shows a kill at its present limit. Nothing is needed unless the kills go on."),
	UseLessInDebugContainer: say("A debug container has no limit of its own, and takes from the pod's. End it, or do that work in a copy of the pod."),
	CorrectUnit:             say("Correct the unit in the pod's template or manifest, and re-create the pod."),
	ReadKernelLog:           say("The node's kernel log names the cgroup whose limit was reached, as oom_memcg."),
	AwaitRestart:            say("The workload is fine, but autoscalers read the wrong figure until the container's next resize or restart."),

	FreeRoom: say("Free room on the node, ask for less, or re-create the pod so that it is scheduled elsewhere."),
	AwaitAdmission: say("Nothing is needed. kubelet admits the resize by itself, at the latest 3 minutes after there is room. " +
		"If it does not, it counts something that the API does not show, and its log says what."),
	RelievePressure:  say("The node's operator has to cure the condition that the finding names. kubelet then admits the resize by itself, within 3 minutes."),
	RestoreMatch:     say("Give the node back the label that the pod selects, or tolerate its NoExecute taint. kubelet then admits the resize by itself, within 3 minutes."),
	ResizeTemplate:   say("Put the new size in the pod's template, so that its replacement has it."),
	ResizeBack:       say("Resize the pod back, or re-create it at the new size."),
	CureOrResizeBack: say("kubelet keeps trying. Cure what the message names, or resize the pod back."),
	DeleteSharedFiles: func(d *diagnosis) string {
		return "Delete files there, or choose " + d.limitsThatFit() + ". A restart frees none of it, and would leave the pod's cgroup at the old size."
	},
	ReclaimCache: func(d *diagnosis) string {
		return "It would fit without the cache, which kubelet does not reclaim. Choose " + d.limitsThatFit() + ", or on the node write the excess to the cgroup's memory.reclaim."
	},
	ChooseHigherLimit: func(d *diagnosis) string {
		return "Choose " + d.limitsThatFit() + ", or have the application free memory."
	},
	AwaitUsage:     say("It often goes at a retry. If it lasts, the node's operator can remove the container's exited run with crictl."),
	LowerBurst:     say("Have whatever set the burst lower it to the new quota or less. kubelet then finishes the resize."),
	ReadRuntimeLog: say("The runtime's log has the whole error. kubelet keeps trying, until that is cured or the pod is resized back."),
	CheckKubelet:   say("Check that kubelet and the runtime are answering, and read kubelet's log for this pod. Processes in state D cannot be stopped."),

	LeaveStaticPod: say("Do not stop it: it may be etcd, or another part of the control plane. " +
		"kubelet's log says why the mirror is refused, such as a missing namespace or an admission policy."),
	AwaitStop: say("Nothing is needed if the processes end within a minute."),
	StopOlderGeneration: func(d *diagnosis) string {
		return "Check that the newer pod works. Then stop this one on the node: " + d.stopCommand()
	},
	StopSandbox: func(d *diagnosis) string {
		return "Check that kubelet is running. If it is, and the pod's grace period has passed, stop the pod on the node: " + d.stopCommand()
	},
	IdentifySandbox: say("Check that kubelet is running. Stop nothing until the runtime shows that the sandbox's kubernetes.io/config.source is api."),
	KillLeakedRun: func(d *diagnosis) string {
		return fmt.Sprintf("Check that the old run has no work to finish. Then end it on the node: `echo 1 | sudo tee %s`.", d.file("cgroup.kill"))
	},
	InspectCgroup: func(d *diagnosis) string {
		return fmt.Sprintf("On the node, `cat %s` lists the processes. Stop none until you know whose they are.", d.file("cgroup.procs"))
	},
}

func (d *diagnosis) stopCommand() string {
	sandbox, _ := d.pod.Observed.Sandbox()
	return fmt.Sprintf("`sudo crictl stopp %s`.", word(sandbox.ID))
}

// mildestRepair returns the mildest way to get the allocated value back. A small resize and back has kubelet and the runtime
// write a running container's cgroup again, and the pod's for the resource that it changes.
func (d *diagnosis) mildestRepair() Step {
	isOwnValue := slices.Contains([]report.Field{report.CPURequest, report.CPULimit, report.MemoryLimit}, d.Field)
	isSet := kubelet.IsLimit(d.Values.Expected.CPU) || kubelet.IsLimit(d.Values.Expected.Memory)
	isAnyDown := slices.ContainsFunc(d.pod.Runs, func(run verify.Run) bool { return run.IsDown })
	// The resize would take back a known writer's value too, so `reassert` refuses it.
	hasKnownWriter := slices.ContainsFunc(d.pod.Candidates, func(other *verify.Candidate) bool { return other.KnownWriter != "" })
	if isOwnValue && isSet && !isAnyDown && !hasKnownWriter && d.hasValueToNudge() && d.canResize(d.Field) {
		return Repair
	}
	return d.restartOrRecreate()
}

// hasValueToNudge is false where the size is only at pod level, as a repair changes a container's own request or limit.
func (d *diagnosis) hasValueToNudge() bool {
	if d.container != nil {
		return d.container.Spec != actuals.Resources{}
	}
	return slices.ContainsFunc(d.pod.Containers, func(container report.Container) bool {
		own := container.Spec.Limits.Or(container.Spec.Requests)
		if d.Field == report.MemoryLimit {
			return container.Running && !own.Memory.IsAbsent()
		}
		return container.Running && !own.CPU.IsAbsent()
	})
}

// canResize reports whether this kubelet and runtime are expected to resize a field of the pod in place, and do no harm.
func (d *diagnosis) canResize(field report.Field) bool {
	pod := d.object()
	if !d.pod.Seen.API || kubelet.IsMirror(pod) || kubelet.IsFinished(pod) || pod.Status.QOSClass == corev1.PodQOSBestEffort {
		return false
	}
	isSandboxed := slices.ContainsFunc(d.pod.Candidates, func(other *verify.Candidate) bool { return other.Detail == verify.Sandboxed })
	// Under the static CPU policy each container has a set of CPUs, and the CPU of a Guaranteed pod cannot change.
	hasCPUSet := slices.ContainsFunc(d.pod.Runs, func(run verify.Run) bool {
		return run.Group != nil && run.Group.CPUs != nil && !run.Group.CPUs.IsEmpty()
	})
	hasFixedCPU := field != report.MemoryLimit && hasCPUSet && pod.Status.QOSClass == corev1.PodQOSGuaranteed
	hasHugePages := slices.ContainsFunc(d.pod.Settings, func(setting report.Setting) bool { return isHugePages(setting.Field) })
	wouldLoseHugePages := hasHugePages && d.pod.Node.Kubelet.Has(kubelet.HugePagesBug)
	hasFixedPodLevel := kubelet.PodLevel(pod) != actuals.Resources{} && !d.pod.Node.Kubelet.Has(kubelet.ResizesPodLevel)
	return !isSandboxed && !hasFixedCPU && !wouldLoseHugePages && !hasFixedPodLevel
}

func isHugePages(field report.Field) bool {
	return strings.HasPrefix(string(field), corev1.ResourceHugePagesPrefix)
}

func (d *diagnosis) restartOrRecreate() Step {
	if d.container != nil {
		return RestartContainer
	}
	return RecreatePod
}

// file returns the path of a file in the finding's cgroup, as a word of a command.
func (d *diagnosis) file(name string) string {
	return word(path.Join("/sys/fs/cgroup", d.Cgroup, name))
}

var plainWord = regexp.MustCompile(`^\w[\w./:-]*$|^/[\w./:-]*$`)

// word quotes a name for a shell. A snapshot, or a pod that makes cgroups, can have any.
func word(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
