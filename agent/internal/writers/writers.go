// Package writers has the operator's list of what may change cgroups besides kubelet.
package writers

import (
	"errors"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/kube-actuary/actuary/agent/report"
)

// writer is something, such as an NRI plugin, that changes some fields of some pods on purpose.
type writer struct {
	Name   string         `json:"name"`
	Fields []report.Field `json:"fields"`
	// Namespaces and Selector narrow it to some pods. Empty means any.
	Namespaces []string `json:"namespaces"`
	Selector   string   `json:"selector"`

	selector labels.Selector
}

// Known is a list of writers. The zero Known is empty.
type Known struct{ writers []writer }

// Load reads a YAML list of writers. An empty path gives none.
func Load(path string) (Known, error) {
	if path == "" {
		return Known{}, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return Known{}, fmt.Errorf("known writers: %w", err)
	}
	known, err := Parse(data)
	if err != nil {
		return Known{}, fmt.Errorf("known writers in %s: %w", path, err)
	}
	return known, nil
}

// Parse is strict: a misspelt key would widen a writer to every pod, and silence real faults.
func Parse(data []byte) (Known, error) {
	var list []writer
	if err := yaml.UnmarshalStrict(data, &list); err != nil {
		return Known{}, err
	}
	for i := range list {
		if err := list[i].compile(); err != nil {
			return Known{}, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return Known{writers: list}, nil
}

func (w *writer) compile() (err error) {
	if w.Name == "" || len(w.Fields) == 0 {
		return errors.New("it needs a name and fields")
	}
	all := []report.Field{report.CPURequest, report.CPULimit, report.MemoryRequest, report.MemoryLimit, report.MemoryHigh, report.MemorySwap, report.CPUSet}
	for _, field := range w.Fields {
		if !slices.Contains(all, field) {
			return fmt.Errorf("%q is not one of the fields %v", field, all)
		}
	}
	if w.selector, err = labels.Parse(w.Selector); err != nil {
		return fmt.Errorf("selector: %w", err)
	}
	return nil
}

// Of returns the name of a writer that may change a field of a pod, or "".
func (k Known) Of(pod *corev1.Pod, field report.Field) string {
	for _, w := range k.writers {
		if slices.Contains(w.Fields, field) && (len(w.Namespaces) == 0 || slices.Contains(w.Namespaces, pod.Namespace)) && w.selector.Matches(labels.Set(pod.Labels)) {
			return w.Name
		}
	}
	return ""
}
