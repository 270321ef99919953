package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// This file has the causes of a wrong value, and of a container outside its pod's cgroup.

var (
	inContainer = of(actuals.KernelMismatch, actuals.RuntimeMismatch)
	inPod       = of(actuals.PodCgroupMismatch)
	inEither    = slices.Concat(inContainer, inPod)
)

var causesOfValues = []row{
	{
		"KnownWriter", actuals.Reasons(), func(q *inquiry) bool { return q.KnownWriter != "" },
		func(q *inquiry) string { return q.KnownWriter + " is declared as a known writer of this." },
		then(Nothing),
	},
	{
		"CrunQuota", inContainer, (*inquiry).hasCrunsQuota,
		say("kubelet asked for no CPU quota, and a bug in some releases of crun turns that into 10m. It does so at every start."),
		then(UpgradeCrun),
	},
	{"ChangedFromOutside", inEither, (*inquiry).hasChangedFromOutside, (*inquiry).changeFromOutside, (*inquiry).stopOrMend},
	{
		kubelet.HugePagesReset, inPod, (*inquiry).hasLostHugePages,
		say("A bug in kubelet sets a pod's huge page limits to 0 when its CPU or memory is resized. A process that needs another huge page then gets SIGBUS."),
		then(RecreateForHugePages),
	},
	{
		kubelet.StaleMemoryHigh, inEither, (*inquiry).hasStaleMemoryHigh,
		say("kubelet sends no memory.high for the pod's present size, and so the value from before a resize stays. The kernel throttles the workload there."),
		(*inquiry).clearMemoryHigh,
	},
	{
		kubelet.StalePodProtection, inPod, (*inquiry).hasStaleProtection,
		say("A resize has changed the memory request, and kubelet has left the pod's cgroup with the old one. The containers are protected only up to that."),
		then(RecreatePod),
	},
	{
		"ChangedAtEveryStart", inContainer, (*inquiry).wasEditedAtCreation,
		say("kubelet asked for the right value, and the runtime created the container with another. An NRI plugin or an OCI hook does that, at every start."),
		then(StopWriter),
	},
	{
		"SentByKubelet", of(actuals.RuntimeMismatch), (*inquiry).wasSentByKubelet,
		say("kubelet itself asked for this value when it created the container, and the runtime shows no later update of it."),
		(*inquiry).mend,
	},
	{"ChangedAtEveryStart", inContainer, (*inquiry).isWrongAtEveryStart, say("The container gets this value each time it starts."), then(StopWriter)},
	{
		"ClassedBestEffort", inPod, (*inquiry).isClassedBestEffort,
		say("The pod was classed BestEffort, as Kubernetes 1.34 to 1.36 go by spec.resources alone, even if that is empty. It has the least weight, whatever its containers ask for."),
		then(RemoveEmptyResources),
	},
	{
		"RestartInMidResize", inPod, (*inquiry).hasRestartedInMidResize,
		say("A container restarted while its memory was being lowered. It came back at the new size, kubelet called the resize done, and the pod's cgroup kept the old size."),
		(*inquiry).mend,
	},
	{
		kubelet.CrashLoopResize, inPod, (*inquiry).hitsCrashLoopBug,
		func(q *inquiry) string {
			return "A bug in kubelet " + q.pod.Node.Kubelet.String() + ": a container that is resized while it is not running starts with its new size, " +
				"under a pod cgroup that keeps the old one. No condition says so."
		},
		then(RecreateAndUpgrade),
	},
	{"ResizeNeverApplied", inEither, (*inquiry).hasMissedAResize, (*inquiry).missedResize, (*inquiry).mend},
	{"WrongCgroupDriver", of(actuals.OutsidePodCgroup), (*inquiry).hasWrongDriver, (*inquiry).wrongDriver, then(SetSystemdCgroup)},
	{
		"StaleRuntimeRecord", of(actuals.StatusMismatch), func(q *inquiry) bool { return q.run.RecordMayBeOld && q.Disagrees == report.InRuntime },
		say("The kernel is right. CRI-O's record goes back to the values of the container's creation when CRI-O restarts, and status repeats the record."),
		then(AwaitRestart),
	},
	{
		kubelet.VolumeSizedAtCreation, of(actuals.VolumeNotResized), always,
		say(`kubelet sizes a memory-backed emptyDir when the pod is created. Writes beyond that fail with "No space left on device".`),
		then(RecreateForVolume),
	},
}

func (q *inquiry) wasResized() bool { return kubelet.CanBeResized(q.object()) }

// hasCrunsQuota recognises https://github.com/containers/crun/issues/1794: the least quota on the scope, none on the leaf.
func (q *inquiry) hasCrunsQuota() bool {
	const leastQuota cgroup.Microseconds = 1000
	scope := q.run.Cgroup
	if q.Field != report.CPULimit || scope == nil || scope.Leaf == nil || q.run.Runtime == nil || q.run.Runtime.Record == nil {
		return false
	}
	return q.run.Runtime.Record.Quota < 0 && scope.CPUMax.Quota == cgroup.Number(leastQuota) && scope.Leaf.CPUMax.Quota.IsMax()
}

// hasLostHugePages recognises https://github.com/kubernetes/kubernetes/issues/141991.
func (q *inquiry) hasLostHugePages() bool {
	isHugePages := strings.HasPrefix(string(q.Field), corev1.ResourceHugePagesPrefix)
	return isHugePages && q.pod.Node.Kubelet.Has(kubelet.HugePagesBug) && q.wasResized() && q.Values.Actual.Memory == actuals.Of[actuals.Bytes](0)
}

// hasStaleMemoryHigh is for a resize after which kubelet's rule gives no memory.high: the request equals the limit, or
// kubelet no longer has a factor.
func (q *inquiry) hasStaleMemoryHigh() bool {
	if q.Field != report.MemoryHigh || !q.wasResized() || !q.Values.Expected.Memory.IsUnlimited() {
		return false
	}
	if q.container == nil {
		return q.object().Spec.Resources != nil
	}
	allocated := q.container.Allocated
	return q.Disagrees == report.InRuntime && (allocated.Requests.Memory == allocated.Limits.Memory || q.wasSentByKubelet())
}

// clearMemoryHigh raises the limit only where kubelet will then send a value. For a pod that has to be the limit, as a
// resize of the request alone leaves its cgroup as it is.
func (q *inquiry) clearMemoryHigh() Step {
	allocated := q.pod.Allocated
	if q.container != nil {
		allocated = q.container.Allocated
	}
	if allocated.Requests.Memory == allocated.Limits.Memory {
		return RaiseLimitAboveRequest
	}
	return q.startAnew()
}

func (q *inquiry) hasStaleProtection() bool {
	hasBug := q.pod.Node.Kubelet.Has(kubelet.MemoryRequestBug)
	return hasBug && q.Field == report.MemoryRequest && q.wasResized() && kubelet.IsLimit(q.Values.Actual.Memory)
}

// in returns what a runtime's record has for the finding's field, as the kernel would hold it. It is zero for no record.
func (q *inquiry) in(record *cri.Resources) report.Value {
	if record == nil {
		return report.Value{}
	}
	resources := kubelet.FromRecord(*record)
	switch q.Field {
	case report.CPURequest:
		return report.Value{CPU: resources.Requests.CPU}
	case report.CPULimit:
		return report.Value{CPU: resources.Limits.CPU}
	case report.MemoryLimit:
		return report.Value{Memory: resources.Limits.Memory}
	case report.CPUSet:
		return report.Value{CPUs: record.CPUs}
	default:
		asked, _ := cgroup.ParseBytes(record.Unified[q.File])
		return report.Value{Memory: kubelet.MemoryLimit{Max: asked}.Value()}
	}
}

// wasEditedAtCreation rests on containerd, whose record leaves out what is changed at creation while its OCI spec does not.
func (q *inquiry) wasEditedAtCreation() bool {
	known := q.run.Runtime
	if known == nil || known.Record == nil || q.Disagrees != report.InRuntime {
		return false
	}
	return q.couldBeHeldFor(q.in(known.Spec)) && !q.couldBeHeldFor(q.in(known.Record))
}

func (q *inquiry) wasSentByKubelet() bool {
	return q.run.Runtime != nil && q.couldBeHeldFor(q.in(q.run.Runtime.Creation))
}

func (q *inquiry) isWrongAtEveryStart() bool {
	// A run that was killed within the second that it started in left no time for a later change.
	exit := q.run.LastExit()
	diedAtOnce := q.run.IsDown && exit != nil && exit.FinishedAt.Sub(exit.StartedAt.Time) <= time.Second && q.run.Status.RestartCount > 0
	return diedAtOnce || q.wasWrongInAnEarlierRun()
}

func (q *inquiry) isClassedBestEffort() bool {
	pod := q.object()
	return q.Field == report.CPURequest && pod.Status.QOSClass == corev1.PodQOSBestEffort && pod.Spec.Resources != nil && q.IsShortfall()
}

// hasStartedAtNewSize reports whether the pod was resized, and a container got its new size by starting, or is about to.
func (q *inquiry) hasStartedAtNewSize() bool {
	resizedAt := kubelet.LastResize(q.object())
	return q.object().Generation > 1 && slices.ContainsFunc(q.pod.Runs, func(run verify.Run) bool {
		running := run.Status.State.Running
		if running != nil && !resizedAt.IsZero() {
			return !running.StartedAt.Time.Before(resizedAt)
		}
		return run.Status.RestartCount > 0 && (run.StartedAtAllocation || run.IsDown)
	})
}

func (q *inquiry) hasRestartedInMidResize() bool {
	hasRestarted := slices.ContainsFunc(q.pod.Runs, func(run verify.Run) bool { return run.Status.RestartCount > 0 })
	return q.Field == report.MemoryLimit && !q.IsShortfall() && hasRestarted && q.hasStartedAtNewSize()
}

func (q *inquiry) hitsCrashLoopBug() bool {
	setting, _ := observation.SettingOf(q.Field)
	return setting.InPod && q.pod.Node.Kubelet.Has(kubelet.CrashLoopBug) && q.hasStartedAtNewSize()
}

// hasWrongDriver goes by the path that containerd gives, in systemd's form SLICE:PREFIX:ID. Without SystemdCgroup, runc
// takes that for a name.
func (q *inquiry) hasWrongDriver() bool {
	return strings.Count(q.Path, ":") == 2 && q.pod.Observed.Cgroup.Occupancy == cgroup.Empty
}

func (q *inquiry) wrongDriver() string {
	handler := "The default runtime handler"
	if sandbox, _ := q.pod.Observed.Sandbox(); sandbox.Handler != "" {
		handler = fmt.Sprintf("The runtime handler %q", sandbox.Handler)
	}
	return handler + " does not use kubelet's cgroup driver, which is systemd. It runs the pod under system.slice, where neither the pod's limits nor the node's allocatable hold it."
}
