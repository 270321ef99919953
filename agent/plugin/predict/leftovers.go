package predict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/vpa"
)

// leftovers names variables and flags, and never shows a value: those can be secrets.
func (r *resize) leftovers() []Note {
	var notes []Note
	for _, spec := range slices.Concat(r.Before.Spec.InitContainers, r.Before.Spec.Containers) {
		if c := r.container(spec.Name); c.IsRunning() {
			notes = slices.Concat(notes, r.staleVariables(spec, c), fixedSizes(spec, c))
		}
	}
	notes = append(notes, r.staleVolumes()...)
	if r.Template != nil && !Matches(r.After, r.Template) {
		notes = append(notes, Note{TemplateDiffers, "the template of " + r.Owner + " has another size, which each new pod gets"})
	}
	if vpa.Manages(r.Before) {
		notes = append(notes, Note{ManagedByVPA, "a VerticalPodAutoscaler manages the pod, and may resize or evict it again"})
	}
	return notes
}

func (r *resize) container(name string) container {
	if i := slices.IndexFunc(r.containers, func(c container) bool { return c.Name == name }); i >= 0 {
		return r.containers[i]
	}
	return container{}
}

func (r *resize) staleVariables(spec corev1.Container, holder container) []Note {
	var notes []Note
	for _, variable := range spec.Env {
		if holder.restarts || variable.ValueFrom == nil || variable.ValueFrom.ResourceFieldRef == nil {
			continue
		}
		reference := variable.ValueFrom.ResourceFieldRef
		c := r.container(cmp.Or(reference.ContainerName, spec.Name))
		isStale := map[string]bool{
			"requests.cpu": c.was.Requests.CPU != c.will.Requests.CPU, "requests.memory": c.was.Requests.Memory != c.will.Requests.Memory,
			"limits.cpu": c.was.Limits.CPU != c.will.Limits.CPU, "limits.memory": c.was.Limits.Memory != c.will.Limits.Memory,
		}
		if isStale[reference.Resource] {
			notes = append(notes, Note{StaleVariable, fmt.Sprintf("$%s of container %s keeps the old %s until the container restarts", variable.Name, spec.Name, reference.Resource)})
		}
	}
	return notes
}

// fixedSizes finds the settings by which a program sizes itself.
func fixedSizes(spec corev1.Container, c container) []Note {
	texts := slices.Concat(spec.Command, spec.Args)
	for _, variable := range spec.Env {
		if variable.ValueFrom == nil || variable.ValueFrom.ResourceFieldRef == nil {
			texts = append(texts, variable.Name+"="+variable.Value)
		}
	}
	changesMemory := c.was.Limits.Memory != c.will.Limits.Memory
	var notes []Note
	for _, setting := range []struct {
		name    string
		isStale bool
	}{
		{"-Xmx", changesMemory},
		// The JVM applies the percentage to the limit that it finds at its start.
		{"MaxRAMPercentage", changesMemory && !c.restarts},
		{"GOMEMLIMIT", changesMemory},
		{"--max-old-space-size", changesMemory},
		{"GOMAXPROCS", c.was.Limits.CPU != c.will.Limits.CPU},
	} {
		if setting.isStale && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, setting.name) }) {
			notes = append(notes, Note{FixedSize, fmt.Sprintf("container %s sets %s, which does not follow the new limit", spec.Name, setting.name)})
		}
	}
	return notes
}

// staleVolumes finds the memory-backed emptyDirs that the pod's old limit has capped.
func (r *resize) staleVolumes() []Note {
	was := r.podLimits(r.was).Memory
	version := r.version()
	if !version.IsKnown() {
		version = r.ServerVersion
	}
	if version.Has(kubelet.ResizesMemoryVolumes) || !was.Less(r.podLimits(r.will).Memory) {
		return nil
	}
	var notes []Note
	for _, volume := range r.Before.Spec.Volumes {
		dir := volume.EmptyDir
		if dir == nil || dir.Medium != corev1.StorageMediumMemory {
			continue
		}
		if dir.SizeLimit == nil || was.Less(actuals.Of(actuals.FromQuantity[actuals.Bytes](*dir.SizeLimit))) {
			notes = append(notes, Note{kubelet.VolumeSizedAtCreation, fmt.Sprintf("the memory-backed emptyDir %s keeps the size of the pod's first limit", volume.Name)})
		}
	}
	return notes
}
