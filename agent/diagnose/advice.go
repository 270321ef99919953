package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// Step is a stable code for what to do next. No step destroys work that waiting would keep.
type Step string

// The steps.
const (
	Nothing                Step = "Nothing"
	LookAgain              Step = "LookAgain"
	Repair                 Step = "Repair"
	RestartContainer       Step = "RestartContainer"
	RecreatePod            Step = "RecreatePod"
	RecreateAndUpgrade     Step = "RecreateAndUpgrade"
	RecreateForHugePages   Step = "RecreateForHugePages"
	RecreateForVolume      Step = "RecreateForVolume"
	StopWriter             Step = "StopWriter"
	UpgradeCrun            Step = "UpgradeCrun"
	RaiseLimitAboveRequest Step = "RaiseLimitAboveRequest"
	RemoveEmptyResources   Step = "RemoveEmptyResources"
	SetSystemdCgroup       Step = "SetSystemdCgroup"
	FindProcesses          Step = "FindProcesses"
	RaiseNodeLimit         Step = "RaiseNodeLimit"
	RaiseRequest           Step = "RaiseRequest"
	ReadKernelLog          Step = "ReadKernelLog"
	AwaitRestart           Step = "AwaitRestart"
	FreeRoom               Step = "FreeRoom"
	RelievePressure        Step = "RelievePressure"
	RestoreMatch           Step = "RestoreMatch"
	ResizeTemplate         Step = "ResizeTemplate"
	ResizeBack             Step = "ResizeBack"
	CureOrResizeBack       Step = "CureOrResizeBack"
	DeleteSharedFiles      Step = "DeleteSharedFiles"
	ReclaimCache           Step = "ReclaimCache"
	ChooseHigherLimit      Step = "ChooseHigherLimit"
	AwaitUsage             Step = "AwaitUsage"
	LowerBurst             Step = "LowerBurst"
	ReadRuntimeLog         Step = "ReadRuntimeLog"
	CheckKubelet           Step = "CheckKubelet"
	LeaveStaticPod         Step = "LeaveStaticPod"
	AwaitStop              Step = "AwaitStop"
	StopSandbox            Step = "StopSandbox"
	IdentifySandbox        Step = "IdentifySandbox"
	KillLeakedRun          Step = "KillLeakedRun"
	InspectCgroup          Step = "InspectCgroup"
)

var advice = map[Step]text{
	Nothing:   say("Nothing is needed. To be alarmed by it again, remove it from the known writers."),
	LookAgain: say("Look again in two minutes. It matters only while the node is short of that resource."),
	Repair: unlessMeant(func(q *inquiry) string {
		return fmt.Sprintf("repair it with no restart: `kubectl actuary reassert %s -n %s --yes`.", word("pod/"+q.Pod), word(q.Namespace))
	}),
	RestartContainer:     unlessMeant(say("the container has the allocated value after its next restart.")),
	RecreatePod:          unlessMeant(say("re-create the pod when its work allows. Restarting a container does not help.")),
	RecreateAndUpgrade:   say("Re-create the pod at the new size. kubelet 1.35.11, 1.36.7, 1.37 and later do not have the bug."),
	RecreateForHugePages: say("Re-create the pod at its new size, and do not resize a pod with huge pages in place. Restarting a container does not help."),
	RecreateForVolume: say("Re-create the pod at its new size if it needs the room. " +
		"This does not apply if the alpha gate InPlacePodVerticalScalingMemoryBackedVolumes has resized the volume."),
	StopWriter: unlessMeant(say("find what sets it, and stop that: until then it can come straight back. " +
		"With the chart value nameWriters=true, the agent names the next writer.")),
	UpgradeCrun:            say("Upgrade crun, or run the pod with runc. A restart alone brings the fault straight back."),
	RaiseLimitAboveRequest: say("Raise the memory limit a little above the request, so that kubelet sends a new value. A Guaranteed pod cannot change so, and has to be re-created."),
	RemoveEmptyResources:   say("Remove the empty spec.resources from the pod's template, and re-create the pod. Its class cannot change."),
	SetSystemdCgroup:       say("Set SystemdCgroup = true in the handler's options in containerd's configuration, restart containerd, and then re-create the pod."),
	FindProcesses: unlessMeant(say("/proc/PID/cgroup shows where its processes are, and the runtime's log whether it has any. " +
		"Check that the runtime handler uses kubelet's cgroup driver.")),
	RaiseNodeLimit: unlessMeant(say("raise that setting, or lower the node's allocatable with systemReserved or kubeReserved.")),
	RaiseRequest: say("Raise the pod's memory request to what it uses, as the kernel kills those that are furthest above theirs. " +
		"If it was within its request, look on the node for memory that no pod accounts for."),
	ReadKernelLog: say("The node's kernel log names the cgroup whose limit was reached, as oom_memcg."),
	AwaitRestart:  say("The workload is fine, but autoscalers read the wrong figure until the container's next resize or restart."),

	FreeRoom:         say("Free room on the node, ask for less, or re-create the pod so that it is scheduled elsewhere."),
	RelievePressure:  say("Cure the node's condition, which `kubectl describe node` shows. kubelet then admits the resize by itself, within 3 minutes."),
	RestoreMatch:     say("Give the node back the label that the pod selects, or tolerate its NoExecute taint. kubelet then admits the resize by itself, within 3 minutes."),
	ResizeTemplate:   say("Put the new size in the pod's template, so that its replacement has it."),
	ResizeBack:       say("Resize the pod back, or re-create it at the new size."),
	CureOrResizeBack: say("kubelet keeps trying. Cure what the message names, or resize the pod back."),
	DeleteSharedFiles: func(q *inquiry) string {
		return "Delete files there, or choose " + q.limitsThatFit() + ". A restart frees none of it, and would leave the pod's cgroup at the old size."
	},
	ReclaimCache: func(q *inquiry) string {
		return "It would fit without the cache, which kubelet does not reclaim. Choose " + q.limitsThatFit() + ", or on the node write the excess to the cgroup's memory.reclaim."
	},
	ChooseHigherLimit: func(q *inquiry) string {
		return "Choose " + q.limitsThatFit() + ", or have the application free memory."
	},
	AwaitUsage:     say("It often goes at a retry. If it lasts, remove the container's exited run with `crictl rm`."),
	LowerBurst:     say("Have whatever set the burst lower it to the new quota or less. kubelet then finishes the resize."),
	ReadRuntimeLog: say("The runtime's log has the whole error. kubelet keeps trying, until that is cured or the pod is resized back."),
	CheckKubelet:   say("Check that kubelet and the runtime are answering, and read kubelet's log for this pod. Processes in state D cannot be stopped."),

	LeaveStaticPod: say("Do not stop it: it may be etcd, or another part of the control plane. " +
		"kubelet's log says why the mirror is refused, such as a missing namespace or an admission policy."),
	AwaitStop:       say("Nothing is needed if the processes end within a minute."),
	StopSandbox:     say("Check that kubelet is running. If it is, and the pod's grace period has passed, stop the sandbox with `crictl stopp`."),
	IdentifySandbox: say("Check that kubelet is running. Stop nothing until `crictl inspectp` shows that the sandbox's kubernetes.io/config.source is api."),
	KillLeakedRun: func(q *inquiry) string {
		return fmt.Sprintf("Check that the old run has no work to finish. Then end it on the node: `echo 1 | sudo tee %s`.", q.file("cgroup.kill"))
	},
	InspectCgroup: unlessMeant(func(q *inquiry) string {
		return fmt.Sprintf("`cat %s` on the node lists the processes. Stop none until you know whose they are.", q.file("cgroup.procs"))
	}),
}

// unlessMeant first says how to declare another agent as the writer, as a repair would only fight that.
func unlessMeant(step text) text {
	return func(q *inquiry) string {
		scope := "node: true"
		if q.pod != nil {
			scope = fmt.Sprintf("namespaces: [%q]", q.Namespace)
		}
		return fmt.Sprintf("If another agent does this on purpose, add it to the chart value knownWriters: {name: AGENT, fields: [%s], %s}. If not, %s",
			cmp.Or(q.Field, report.CgroupPlace), scope, step(q))
	}
}

// mend returns the mildest way to get the allocated value back. A small resize and back has kubelet and the runtime
// write a running container's cgroup again, and the pod's for the resource that it changes.
func (q *inquiry) mend() Step {
	pod := q.object()
	canBeResized := q.pod.Seen.API && !kubelet.IsMirror(pod) && pod.Status.QOSClass != corev1.PodQOSBestEffort
	isOwnValue := slices.Contains([]report.Field{report.CPURequest, report.CPULimit, report.MemoryLimit}, q.Field)
	isSet := kubelet.IsLimit(q.Values.Expected.CPU) || kubelet.IsLimit(q.Values.Expected.Memory)
	isAnyDown := slices.ContainsFunc(q.pod.Runs, func(run verify.Run) bool { return run.IsDown })
	if canBeResized && isOwnValue && isSet && !isAnyDown {
		return Repair
	}
	return q.startAnew()
}

func (q *inquiry) startAnew() Step {
	if q.container != nil {
		return RestartContainer
	}
	return RecreatePod
}

// file returns the path of a file in the finding's cgroup, as a word of a command.
func (q *inquiry) file(name string) string { return word(path.Join("/sys/fs/cgroup", q.Cgroup, name)) }

var plainWord = regexp.MustCompile(`^\w[\w./:-]*$|^/[\w./:-]*$`)

// word quotes a name for a shell. A snapshot, or a pod that makes cgroups, can have any.
func word(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
