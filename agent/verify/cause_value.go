package verify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file has the causes of a wrong value in a container's or a pod's cgroup.

const recreatePod = "Resize the pod again, or re-create it. Restarting a container does not help."

func (q *inquiry) knownWriter() (explanation, advice string, isShown bool) {
	return q.finding.KnownWriter + " is declared as a known writer of this field.",
		"Nothing is needed. To be alarmed by it again, remove it from the known writers.",
		q.finding.KnownWriter != ""
}

// crunQuota recognises https://github.com/containers/crun/issues/1794: the least quota on the scope, none on the leaf.
func (q *inquiry) crunQuota() (explanation, advice string, isShown bool) {
	const leastQuota cgroup.Microseconds = 1000
	c := q.container
	if q.finding.Field != report.CPULimit || c.cgroup == nil || c.cgroup.Leaf == nil || c.record() == nil {
		return "", "", false
	}
	scopeHasLeast := c.cgroup.CPUMax.Quota == cgroup.Number(leastQuota)
	return "kubelet asked for no CPU quota, and a bug in some releases of crun turns that into 10m. It does so at every start.",
		"Upgrade crun, or run the pod with runc. A restart alone brings the fault straight back.",
		c.record().Quota < 0 && scopeHasLeast && c.cgroup.Leaf.CPUMax.Quota.IsMax()
}

// staleMemoryHigh is for a resize after which kubelet's rule gives no memory.high. For the pod's cgroup, kubelet also
// leaves it after a resize of the request alone.
// The advice changes the limit, because a resize of the request alone leaves the pod's protection stale.
func (q *inquiry) staleMemoryHigh() (explanation, advice string, isShown bool) {
	if q.finding.Field != report.MemoryHigh || !q.check.wasResized() || q.finding.Actual.Memory.IsUnlimited() {
		return "", "", false
	}
	explanation = "kubelet sends no memory.high when a resize makes the request equal to the limit, and so the old value stays. The kernel throttles the workload there."
	if q.container == nil {
		hasNone := q.finding.Expected.Memory.IsUnlimited()
		return explanation, "Raise the pod's memory limit a little above its request, or re-create it. Restarting a container does not help.",
			hasNone && q.check.pod.Spec.Resources != nil
	}
	allocated := q.container.entry.Allocated
	return explanation, "Raise the container's memory limit a little above its request. A restart of the container also clears the value.",
		q.finding.Disagrees == report.InRuntime && allocated.Requests.Memory == allocated.Limits.Memory
}

func (q *inquiry) stalePodProtection() (explanation, advice string, isShown bool) {
	return "A resize has changed the memory request, and kubelet has left the pod's cgroup with the old one. The containers are protected only up to that.",
		"Re-create the pod. On kubelet 1.37, a resize that also changes the pod's memory limit updates it too.",
		q.finding.Field == report.MemoryRequest && q.check.wasResized() && kubelet.IsLimit(q.finding.Actual.Memory)
}

func (q *inquiry) classedBestEffort() (explanation, advice string, isShown bool) {
	pod := q.check.pod
	return "The pod was classed BestEffort, as Kubernetes 1.34 to 1.36 go by spec.resources alone, even if that is empty. It has the least weight, whatever its containers ask for.",
		"Remove the empty spec.resources from the pod's template, and re-create the pod. Its class cannot change.",
		q.finding.Field == report.CPURequest && pod.Status.QOSClass == corev1.PodQOSBestEffort && pod.Spec.Resources != nil && q.finding.isShortfall()
}

// hasRestartedAtNewSize reports whether the pod was resized, and a container got its new size by starting again.
func (q *inquiry) hasRestartedAtNewSize() bool {
	pod := q.check.pod
	return pod.Generation > 1 && slices.ContainsFunc(q.check.containers, func(c *containerCheck) bool {
		if c.Status.RestartCount == 0 {
			return false
		}
		if c.creation() != nil {
			return c.wasCreatedAtAllocation() || c.isDown()
		}
		running := c.Status.State.Running
		return running == nil || !running.StartedAt.Time.Before(kubelet.LastResize(pod))
	})
}

func (q *inquiry) restartInMidResize() (explanation, advice string, isShown bool) {
	isStillLarger := q.finding.Field == report.MemoryLimit && !q.finding.isShortfall()
	return "A container restarted while its memory was being lowered. It came back at the new size, kubelet called the resize done, and the pod's cgroup kept the old size.",
		recreatePod, isStillLarger && q.hasRestartedAtNewSize()
}

func (q *inquiry) crashLoopResize() (explanation, advice string, isShown bool) {
	setting, _ := observation.SettingOf(q.finding.Field)
	return "A bug in kubelet 1.33 to 1.36: a container that is resized while it crash-loops restarts with its new size, " +
			"under a pod cgroup that keeps the old one. No condition says so.",
		"Re-create the pod at the new size. kubelet 1.37 does not have the bug.",
		setting.InPod && q.facts.kubelet.HasCrashLoopBug() && q.hasRestartedAtNewSize()
}

// changedAtEveryStart is for a value that the container was given before it ran, or has had in two runs.
func (q *inquiry) changedAtEveryStart() (explanation, advice string, isShown bool) {
	c := q.container
	// containerd's record leaves out what an NRI plugin changes at creation, and its OCI spec does not.
	wasEditedAtCreation := false
	if c.record() != nil && c.runtime.Spec != nil && q.finding.Disagrees == report.InRuntime {
		wasEditedAtCreation = kubelet.FromRecord(*c.record()) != kubelet.FromRecord(*c.runtime.Spec)
	}
	// A run that was killed within the second that it started in left no time for a later change.
	exit := c.LastExit()
	diedAtOnce := c.isDown() && exit != nil && exit.FinishedAt.Sub(exit.StartedAt.Time) <= time.Second && c.Status.RestartCount > 0
	return "Something changes this value each time the container starts, such as an NRI plugin or an OCI hook.",
		"List the node's NRI plugins and OCI hooks. If the change is meant, declare a known writer. A restart brings the fault straight back.",
		wasEditedAtCreation || diedAtOnce || q.wasWrongInAnEarlierRun()
}

// repairAdvice says how to get the allocated value back into a container's cgroup.
func (q *inquiry) repairAdvice() string {
	switch {
	case q.container == nil:
		return recreatePod
	case q.result.RepairObjection(q.result.Container(q.container.Name)) == "":
		return fmt.Sprintf("To repair it without a restart, run `actuary reassert %s/%s --yes` on the node.", q.result.Namespace, q.result.Name)
	default:
		return "Unless something changes it again, the container has the allocated value after its next restart."
	}
}

func (q *inquiry) wrongCgroupDriver() (explanation, advice string, isShown bool) {
	// containerd gives the path in systemd's form, SLICE:PREFIX:ID. Without SystemdCgroup, runc takes that for a name.
	isForSystemd := strings.Count(q.container.cgroupsPath(), ":") == 2
	handler := "The default runtime handler"
	if name := q.check.handler(); name != "" {
		handler = fmt.Sprintf("The runtime handler %q", name)
	}
	return handler + " does not use kubelet's cgroup driver, which is systemd. It runs the pod under system.slice, where neither the pod's limits nor the node's allocatable hold it.",
		"Set SystemdCgroup = true in the handler's options in containerd's configuration, restart containerd, and then re-create the pod.",
		isForSystemd && q.check.cgroup.Occupancy == cgroup.Empty
}

func (q *inquiry) staleRuntimeRecord() (explanation, advice string, isShown bool) {
	return "The kernel is right. CRI-O's record goes back to the values of the container's creation when CRI-O restarts, and status repeats the record.",
		"The workload is fine, but autoscalers read the old figure until the container's next resize or restart.",
		q.container.recordMayBeFromCreation()
}

func (q *inquiry) volumeSizedAtCreation() (explanation, advice string, isShown bool) {
	return `kubelet sizes a memory-backed emptyDir when the pod is created. Writes beyond that fail with "No space left on device".`,
		"Re-create the pod at its new size if it needs the room. This does not apply if the alpha gate InPlacePodVerticalScalingMemoryBackedVolumes has resized the volume.",
		true
}
