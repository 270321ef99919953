package resize

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
)

// Change is the old and the new spec of a container, or with no name of the pod itself.
type Change struct {
	Container string            `json:"container,omitempty"`
	From      actuals.Resources `json:"from"`
	To        actuals.Resources `json:"to"`
}

// sizesOf returns the spec of each container, and under "" that of the pod itself.
func sizesOf(pod *corev1.Pod) map[string]actuals.Resources {
	sizes := map[string]actuals.Resources{"": kubelet.PodLevel(pod)}
	for _, container := range predict.Containers(pod) {
		sizes[container.Name] = kubelet.ResourcesOf(&container.Resources)
	}
	return sizes
}

func changesOf(before, after *corev1.Pod) []Change {
	sizes := sizesOf(after)
	changes := []Change{{From: kubelet.PodLevel(before), To: sizes[""]}}
	for _, container := range predict.Containers(before) {
		changes = append(changes, Change{Container: container.Name, From: kubelet.ResourcesOf(&container.Resources), To: sizes[container.Name]})
	}
	return slices.DeleteFunc(changes, func(change Change) bool { return change.From == change.To })
}

// old returns the old value of each request and limit that changes, and that had one.
func (c Change) old() actuals.Resources { return c.oldWhere(c.To) }

// oldWhere is old for only the values that a later size still has as the change left them.
func (c Change) oldWhere(later actuals.Resources) actuals.Resources {
	return actuals.Resources{
		Requests: oldValues(c.From.Requests, c.To.Requests, later.Requests),
		Limits:   oldValues(c.From.Limits, c.To.Limits, later.Limits),
	}
}

func oldValues(from, to, later actuals.Values) (old actuals.Values) {
	if from.CPU != to.CPU && later.CPU == to.CPU {
		old.CPU = from.CPU
	}
	if from.Memory != to.Memory && later.Memory == to.Memory {
		old.Memory = from.Memory
	}
	return old
}

// set returns the new value of each request and limit that changes.
func (c Change) set() actuals.Resources { return Change{From: c.To, To: c.From}.old() }

// adds reports whether the change sets a request or limit that was not there, which no resize can remove.
func (c Change) adds() bool {
	return c.From.Requests.Or(c.To.Requests) != c.From.Requests || c.From.Limits.Or(c.To.Limits) != c.From.Limits
}

// has reports whether a size has each value that another sets.
func has(size, values actuals.Resources) bool {
	return values.Requests.Or(size.Requests) == size.Requests && values.Limits.Or(size.Limits) == size.Limits
}

// resourcesIn returns the resources of which a size sets a request or a limit.
func resourcesIn(size actuals.Resources) []corev1.ResourceName {
	var names []corev1.ResourceName
	values := size.Requests.Or(size.Limits)
	if !values.CPU.IsAbsent() {
		names = append(names, corev1.ResourceCPU)
	}
	if !values.Memory.IsAbsent() {
		names = append(names, corev1.ResourceMemory)
	}
	return names
}
