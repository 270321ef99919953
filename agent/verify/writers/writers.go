// Package writers has the operator's list of what may change cgroups besides kubelet.
package writers

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
)

// writer is something, such as an NRI plugin, that changes some fields on purpose.
type writer struct {
	name   string
	fields []report.Field
	// ofNode says that it changes the cgroups above the pods, and those of no pod.
	ofNode bool
	// namespaces has patterns, in which a * stands for any text.
	namespaces []string
	selector   labels.Selector
}

// Known is a list of writers. The zero Known is empty.
type Known struct{ writers []writer }

// Of returns the name of a writer that may change a field of a pod, or "". A nil pod stands for the node's own cgroups.
func (k *Known) Of(pod *corev1.Pod, field report.Field) string {
	for _, w := range k.writers {
		coversField := slices.ContainsFunc(w.fields, func(pattern report.Field) bool { return observation.FieldMatches(pattern, field) })
		if coversField && w.covers(pod) {
			return w.name
		}
	}
	return ""
}

func (w writer) covers(pod *corev1.Pod) bool {
	if pod == nil || w.ofNode {
		return pod == nil && w.ofNode
	}
	coversNamespace := slices.ContainsFunc(w.namespaces, func(pattern string) bool {
		matches, _ := path.Match(pattern, pod.Namespace)
		return matches
	})
	return coversNamespace && w.selector.Matches(labels.Set(pod.Labels))
}
