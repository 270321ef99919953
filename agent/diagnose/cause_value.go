package diagnose

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file has the causes of a wrong value.

var (
	inContainer = of(actuals.KernelMismatch, actuals.RuntimeMismatch)
	inPod       = of(actuals.PodCgroupMismatch)
	inEither    = slices.Concat(inContainer, inPod)
)

var causesOfValues = []row{
	{
		"KnownWriter", actuals.Reasons(), func(d *diagnosis) bool { return d.KnownWriter != "" },
		func(d *diagnosis) string { return d.KnownWriter + " is declared as a known writer of this." },
		then(Nothing),
	},
	{
		"CrunQuota", inContainer, (*diagnosis).hasCrunsQuota,
		say("kubelet asked for no CPU quota, and a bug in some releases of crun turns that into 10m. It does so at every start."),
		then(UpgradeCrun),
	},
	{changedFromOutside, inEither, (*diagnosis).hasChangedFromOutside, (*diagnosis).changeFromOutside, (*diagnosis).stopWriterOrRepair},
	{
		kubelet.HugePagesReset, inPod, (*diagnosis).hasLostHugePages,
		say("A bug in kubelet sets a pod's huge page limits to 0 when its CPU or memory is resized. A process that needs another huge page then gets SIGBUS."),
		then(RecreateForHugePages),
	},
	{
		kubelet.StaleMemoryHigh, inEither, (*diagnosis).hasStaleMemoryHigh,
		say("kubelet sends no memory.high for the pod's present size, and so the value from before a resize stays. The kernel throttles the workload there."),
		(*diagnosis).clearMemoryHigh,
	},
	{
		kubelet.StalePodProtection, inPod, (*diagnosis).hasStaleProtection,
		say("A resize has changed the memory request alone, and kubelet writes the pod's cgroup only when the limit moves. " +
			"So the pod is still protected, and throttled, as for its old request."),
		then(RecreatePod),
	},
	{
		changedAtEveryStart, inContainer, (*diagnosis).wasEditedAtCreation,
		say("kubelet asked for the right value, and the runtime created the container with another. An NRI plugin or an OCI hook does that, at every start."),
		then(StopWriter),
	},
	{
		"ExclusiveCPUsLost", inEither, (*diagnosis).hasLostExclusiveCPUs,
		say("The pod was given exclusive CPUs, and its container now runs on the shared ones. kubelet's CPU manager has forgotten it, " +
			"and assigns CPUs only when it admits a pod."),
		then(RecreatePod),
	},
	{
		"SentByKubelet", inEither, (*diagnosis).isKubeletsOwnValue,
		say("The runtime was asked for this value when the container was created, at the size that the pod still has."),
		then(NoKnownRemedy),
	},
	{changedAtEveryStart, inContainer, (*diagnosis).isWrongAtEveryStart, say("The container gets this value each time it starts."), then(StopWriter)},
	{
		"ClassedBestEffort", inPod, (*diagnosis).isClassedBestEffort,
		say("The pod was classed BestEffort, as Kubernetes 1.34 to 1.36 go by spec.resources alone, even if that is empty. It has the least weight, whatever its containers ask for."),
		then(RemoveEmptyResources),
	},
	{
		"RestartInMidResize", inPod, (*diagnosis).hasRestartedInMidResize,
		say("A container restarted while its memory was being lowered. It came back at the new size, kubelet called the resize done, and the pod's cgroup kept the old size."),
		(*diagnosis).mildestRepair,
	},
	{
		kubelet.CrashLoopResize, inPod, (*diagnosis).hitsCrashLoopBug,
		func(d *diagnosis) string {
			return "A bug in kubelet " + d.pod.Node.Kubelet.String() + ": a container that is resized while it is not running starts with its new size, " +
				"under a pod cgroup that keeps the old one. No condition says so."
		},
		then(RecreateAndUpgrade),
	},
	{"ResizeNeverApplied", inEither, (*diagnosis).hasMissedAResize, (*diagnosis).missedResize, (*diagnosis).mildestRepair},
	{
		"ResizeNeverApplied", of(actuals.RuntimeMismatch), func(d *diagnosis) bool { return d.hasValueOfCreation() && d.mayBeResizedSinceStart(d.run) },
		say("The container still has the value that it was created with. The runtime shows no update of it, though kubelet calls the resize done."),
		(*diagnosis).mildestRepair,
	},
	{
		"StaleRuntimeRecord", of(actuals.StatusMismatch), func(d *diagnosis) bool { return d.run.RecordMayBeOld && d.Disagrees == report.InRuntime },
		say("The kernel is right. CRI-O's record goes back to the values of the container's creation when CRI-O restarts, and status repeats the record."),
		then(AwaitRestart),
	},
	{
		kubelet.VolumeSizedAtCreation, of(actuals.VolumeNotResized), always,
		say(`kubelet sizes a memory-backed emptyDir when the pod is created. Writes beyond that fail with "No space left on device".`),
		then(RecreateForVolume),
	},
}

func (d *diagnosis) wasResized() bool { return kubelet.CanBeResized(d.object()) }

// hasCrunsQuota recognises https://github.com/containers/crun/issues/1794: the least quota on the scope, none on the leaf.
func (d *diagnosis) hasCrunsQuota() bool {
	const leastQuota cgroup.Microseconds = 1000
	scope := d.run.Cgroup
	if d.Field != report.CPULimit || scope == nil || scope.Leaf == nil || d.run.Runtime == nil || d.run.Runtime.Record == nil {
		return false
	}
	return d.run.Runtime.Record.Quota < 0 && scope.CPUMax.Quota == cgroup.Number(leastQuota) && scope.Leaf.CPUMax.Quota.IsMax()
}

// hasLostHugePages recognises https://github.com/kubernetes/kubernetes/issues/141991.
func (d *diagnosis) hasLostHugePages() bool {
	return isHugePages(d.Field) && d.pod.Node.Kubelet.Has(kubelet.HugePagesBug) && d.wasResized() && d.Values.Actual.Memory == actuals.Of[actuals.Bytes](0)
}

// hasStaleMemoryHigh is for a resize after which kubelet's rule gives no memory.high: the request equals the limit, or
// kubelet no longer has a factor.
func (d *diagnosis) hasStaleMemoryHigh() bool {
	if d.Field != report.MemoryHigh || !d.wasResized() {
		return false
	}
	shouldHaveNone := d.Values.Expected.Memory.IsUnlimited()
	if d.container == nil {
		return shouldHaveNone && d.object().Spec.Resources != nil
	}
	allocated := d.container.Allocated
	hasNoRoomForOne := shouldHaveNone && allocated.Requests.Memory == allocated.Limits.Memory
	// The node's other containers can be from before the factor was removed, and then still suggest one.
	wasLeftByResize := d.hasValueOfCreation() && d.mayBeResizedSinceStart(d.run)
	return d.Disagrees == report.InRuntime && (hasNoRoomForOne || wasLeftByResize)
}

// clearMemoryHigh raises the limit only where kubelet will then send a value. For a pod that has to be the limit, as a
// resize of the request alone leaves its cgroup as it is.
func (d *diagnosis) clearMemoryHigh() Step {
	allocated := d.pod.Allocated
	if d.container != nil {
		allocated = d.container.Allocated
	}
	canRaiseLimitAlone := d.object().Status.QOSClass != corev1.PodQOSGuaranteed
	if allocated.Requests.Memory == allocated.Limits.Memory && canRaiseLimitAlone {
		return RaiseLimitAboveRequest
	}
	return d.restartOrRecreate()
}

func (d *diagnosis) hasStaleProtection() bool {
	hasBug := d.pod.Node.Kubelet.Has(kubelet.MemoryRequestBug)
	hasOldRequest := d.Field == report.MemoryRequest && d.wasResized() && kubelet.IsLimit(d.Values.Actual.Memory)
	return hasBug && (hasOldRequest || d.Detail == verify.OfEarlierRequest)
}

// wasEditedAtCreation rests on containerd, whose record leaves out what is changed at creation while its OCI spec does not.
func (d *diagnosis) wasEditedAtCreation() bool {
	known := d.run.Runtime
	if known == nil || known.Record == nil || d.Disagrees != report.InRuntime {
		return false
	}
	return d.couldBeHeldFor(d.ValueIn(known.Spec)) && !d.couldBeHeldFor(d.ValueIn(known.Record))
}

func (d *diagnosis) hasValueOfCreation() bool {
	return d.run.Runtime != nil && d.couldBeHeldFor(d.ValueIn(d.run.Runtime.Creation))
}

// mayBeResizedSinceStart is false only where the Pod shows that the run began after the last resize.
func (d *diagnosis) mayBeResizedSinceStart(run *verify.Run) bool {
	resizedAt := kubelet.LastResize(d.object())
	running := run.Status.State.Running
	startedLater := running != nil && !resizedAt.IsZero() && running.StartedAt.After(resizedAt)
	return d.wasResized() && !kubelet.WasNeverResized(d.object()) && !startedLater
}

// isKubeletsOwnValue is for a wrong value that kubelet worked out for the present size. That of the pod's cgroup is one if
// that of a container is, as kubelet sums the same figures.
func (d *diagnosis) isKubeletsOwnValue() bool {
	if d.run != nil {
		return d.Reason == actuals.RuntimeMismatch && d.hasValueOfCreation() && !d.mayBeResizedSinceStart(d.run)
	}
	return slices.ContainsFunc(d.pod.Candidates, func(other *verify.Candidate) bool {
		isAlike := other.Reason == actuals.RuntimeMismatch && other.Field == d.Field && other.IsShortfall() == d.IsShortfall()
		return isAlike && about(other, d.pod, nil).isKubeletsOwnValue()
	})
}

// hasLostExclusiveCPUs is for a container that kubelet has put on more CPUs than its own, or for the pod of one. That pod
// still lacks a quota, which kubelet leaves out only for exclusive CPUs.
func (d *diagnosis) hasLostExclusiveCPUs() bool {
	isOnSharedCPUs := func(i int) bool {
		const oneCPU = 1000
		request := int(d.pod.Containers[i].Allocated.Requests.Amounts().CPU)
		group := d.pod.Runs[i].Group
		return group != nil && group.CPUs != nil && request > 0 && request%oneCPU == 0 && group.CPUs.Size() > request/oneCPU
	}
	lacksPodQuota := d.run == nil && d.Field == report.CPULimit && d.Values.Actual.CPU.IsUnlimited()
	wasGivenOtherCPUs := d.Reason == actuals.RuntimeMismatch && d.Detail == verify.WrongCPUCount
	for i := range d.pod.Runs {
		if isOnSharedCPUs(i) && (lacksPodQuota || (wasGivenOtherCPUs && d.run == &d.pod.Runs[i])) {
			return d.object().Status.QOSClass == corev1.PodQOSGuaranteed
		}
	}
	return false
}

func (d *diagnosis) isWrongAtEveryStart() bool {
	// A run that was killed within the second that it started in left no time for a later change.
	exit := d.run.LastExit()
	diedAtOnce := d.run.IsDown && exit != nil && exit.FinishedAt.Sub(exit.StartedAt.Time) <= time.Second && d.run.Status.RestartCount > 0
	return diedAtOnce || d.wasWrongInAnEarlierRun()
}

func (d *diagnosis) isClassedBestEffort() bool {
	pod := d.object()
	return d.Field == report.CPURequest && pod.Status.QOSClass == corev1.PodQOSBestEffort && pod.Spec.Resources != nil && d.IsShortfall()
}

// hasStartedAtNewSize reports whether the pod was resized, and a container got its new size by starting, or is about to.
func (d *diagnosis) hasStartedAtNewSize() bool {
	resizedAt := kubelet.LastResize(d.object())
	return d.object().Generation > 1 && slices.ContainsFunc(d.pod.Runs, func(run verify.Run) bool {
		running := run.Status.State.Running
		if running != nil && !resizedAt.IsZero() {
			return !running.StartedAt.Time.Before(resizedAt)
		}
		return run.Status.RestartCount > 0 && (run.StartedAtAllocation || run.IsDown)
	})
}

func (d *diagnosis) hasRestartedInMidResize() bool {
	hasRestarted := slices.ContainsFunc(d.pod.Runs, func(run verify.Run) bool { return run.Status.RestartCount > 0 })
	return d.Field == report.MemoryLimit && !d.IsShortfall() && hasRestarted && d.hasStartedAtNewSize()
}

func (d *diagnosis) hitsCrashLoopBug() bool {
	setting, _ := observation.SettingOf(d.Field)
	return setting.InPod && d.pod.Node.Kubelet.Has(kubelet.CrashLoopBug) && d.hasStartedAtNewSize()
}
