package verify

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// checkVolumes notes each memory-backed emptyDir that has not grown with the pod. kubelet sizes one when it mounts it:
// to the pod's memory limit, or to its sizeLimit if that is lower. The volumes are never looked at.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/volume/emptydir/empty_dir.go
func (p *Check) checkVolumes() {
	if len(p.pod.Spec.Volumes) == 0 || !p.wasResized() || !p.resize.IsSettled() || p.node.Kubelet.Has(kubelet.ResizesMemoryVolumes) {
		return
	}
	first := p.firstMemoryLimit()
	var names []string
	for _, volume := range p.pod.Spec.Volumes {
		if volume.EmptyDir == nil || volume.EmptyDir.Medium != corev1.StorageMediumMemory {
			continue
		}
		sizeIfNew := p.entry.Allocated.Limits.Memory
		if sizeLimit := volume.EmptyDir.SizeLimit; sizeLimit != nil && !sizeLimit.IsZero() {
			sizeIfNew = sizeIfNew.Lower(actuals.Of(actuals.FromQuantity[actuals.Bytes](*sizeLimit)))
		}
		if first.Less(sizeIfNew) {
			names = append(names, volume.Name)
		}
	}
	if len(names) > 0 {
		finding := candidate(actuals.VolumeNotResized, actuals.Info, SmallVolume).about("", ofMemory(p.entry.Allocated.Limits.Memory), ofMemory(first))
		finding.Quote = strings.Join(names, ", ")
		p.add(finding)
	}
}

// firstMemoryLimit returns the limit that the pod was created with. It is absent if nothing shows that.
func (p *Check) firstMemoryLimit() memoryValue {
	if !p.past.FirstMemoryLimit.IsAbsent() {
		return p.past.FirstMemoryLimit
	}
	podLevelLimit := kubelet.PodLevel(p.pod).Limits.Memory
	for _, c := range p.containers {
		isFirstRun := c.creation() != nil && c.Status.RestartCount == 0
		switch {
		case c.Kind == report.Ephemeral:
			// It has no part in the pod's limit.
		case !isFirstRun:
			return memoryValue{}
		case inherits(c.entry.Spec.Limits.Memory, podLevelLimit):
			return kubelet.FromRecord(*c.creation()).Limits.Memory
		}
	}
	if kubelet.IsLimit(podLevelLimit) {
		return memoryValue{}
	}
	return p.size((*containerCheck).atCreation).Pod.Limits.Memory
}

func (c *containerCheck) atCreation() corev1.ResourceRequirements {
	if c.creation() == nil {
		return c.Spec
	}
	return kubelet.RequirementsOf(kubelet.FromRecord(*c.creation()))
}
