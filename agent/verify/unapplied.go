package verify

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// kubelet applies a container's size when the container starts, or is resized while it runs. Only then does it work out
// the pod's cgroup again. So the pod's cgroup can count a container that does not run at any size that it ever had, and
// that is no fault while the containers that do run have room. This holds for 1.33 to 1.37: see computePodResizeAction in
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/kuberuntime/kuberuntime_manager.go

// mayLag reports whether kubelet has yet to bring a value of the pod's cgroup up to date. A pod-level value is a sum
// of no containers, and waits only for the pod to be initialised.
func (p *Check) mayLag(hasPodLevelValue bool) bool {
	switch {
	case !p.wasResized() || p.pod.Status.QOSClass == corev1.PodQOSBestEffort || p.isBetweenUnknownSizes():
		return false
	case hasPodLevelValue:
		return slices.ContainsFunc(p.containers, (*containerCheck).isStarting)
	default:
		return slices.ContainsFunc(p.containers, (*containerCheck).mayBeUnapplied)
	}
}

// mayBeUnapplied reports whether the container may have a size that kubelet has not had to apply.
func (c *containerCheck) mayBeUnapplied() bool {
	hasOwnSize := len(c.Spec.Requests) > 0 || len(c.Spec.Limits) > 0
	canBeResized := hasOwnSize && (c.Kind != report.Init || c.pod.node.Kubelet.Has(kubelet.ResizesInitContainers))
	switch {
	case c.runs() || !canBeResized:
		return false
	case c.hasFinished():
		// After two resizes, the last may have taken back one that the pod's cgroup has.
		return c.pod.pod.Generation > 2 || !c.lastRunHadItsSpec()
	case c.isDown() && c.Status.RestartCount > 0 && c.pod.node.Kubelet.Has(kubelet.CrashLoopBug):
		// This kubelet will not update the pod's cgroup at the next start either.
		return false
	default:
		return !c.lastRunHadItsSpec()
	}
}

func (c *containerCheck) lastRunHadItsSpec() bool {
	record := c.record()
	if record == nil {
		return c.startedAtAllocation()
	}
	spec := c.pod.expected.spec.Containers[c.Name]
	sameShares := spec.Requests.CPU.IsAbsent() || slices.Contains(sharesOf(spec.Requests.CPU), record.Shares)
	sameQuota := c.quotaExemption() != nil || kubelet.CPULimit{}.IsRightRecord(spec.Limits.CPU, *record)
	sameMemory := kubelet.MemoryLimit{}.IsRightRecord(spec.Limits.Memory, *record)
	sameRequest := !slices.ContainsFunc(protectionFiles(), func(file memoryFile) bool {
		protected := recordedIn(*record, file)
		return kubelet.IsLimit(protected) && protected != spec.Requests.Memory
	})
	return sameShares && sameQuota && sameMemory && sameRequest
}

// runningSize returns the least that the pod's cgroup must give: the sums over the containers that run now.
func (p *Check) runningSize() actuals.Resources {
	var requests, limits actuals.Amounts
	for _, c := range p.containers {
		if c.runs() && c.Kind != report.Ephemeral {
			own := kubelet.ResourcesOf(&c.Spec)
			if !p.resize.IsAdmitted() {
				own = kubelet.ResourcesOf(new(c.lastAdmitted()))
			}
			requests = requests.Add(own.Requests.Amounts())
			limits = limits.Add(own.Limits.Amounts())
		}
	}
	valuesOf := func(sum actuals.Amounts) actuals.Values {
		return actuals.Values{CPU: actuals.Of(sum.CPU), Memory: actuals.Of(sum.Memory)}
	}
	return actuals.Resources{Requests: valuesOf(requests), Limits: valuesOf(limits)}
}
