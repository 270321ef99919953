// Package writers has the operator's list of what may change cgroups besides kubelet.
package writers

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
)

// writer is something, such as an NRI plugin, that changes some fields of some pods on purpose.
type writer struct {
	name   string
	fields []report.Field
	// namespaces is empty for any.
	namespaces []string
	selector   labels.Selector
}

// entry is a writer as the file has it. The two keys that narrow it are nodes, to tell an empty value from no key.
type entry struct {
	Name       string         `yaml:"name"`
	Fields     []report.Field `yaml:"fields"`
	Namespaces yaml.Node      `yaml:"namespaces"`
	Selector   yaml.Node      `yaml:"selector"`
}

// Known is a list of writers. The zero Known is empty.
type Known struct{ writers []writer }

// Parse reads a YAML list of writers. It is strict: a slip would widen a writer to every pod, and silence real faults.
func Parse(data []byte) (*Known, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	var entries []*entry
	if err := decoder.Decode(&entries); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := refuseMoreDocuments(decoder); err != nil {
		return nil, err
	}
	known := &Known{}
	for i, entry := range entries {
		writer, err := entry.writer()
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		known.writers = append(known.writers, writer)
	}
	return known, nil
}

// refuseMoreDocuments lets a file end in a bare "---", which starts a document with nothing in it.
func refuseMoreDocuments(decoder *yaml.Decoder) error {
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case len(document.Content) > 0 && !isNull(document.Content[0]):
			return fmt.Errorf("line %d starts a second YAML document: remove the ---, so that all writers are in one list", document.Line)
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func (e *entry) writer() (writer, error) {
	if e == nil || e.Name == "" || len(e.Fields) == 0 {
		return writer{}, errors.New("it needs a name and fields")
	}
	for _, field := range e.Fields {
		if _, isKnown := observation.SettingOf(field); !isKnown {
			return writer{}, fmt.Errorf("%q is not one of the fields %v", field, allFields())
		}
	}
	namespaces, err := e.namespaces()
	if err != nil {
		return writer{}, fmt.Errorf("namespaces: %w", err)
	}
	selector, err := e.selector()
	if err != nil {
		return writer{}, fmt.Errorf("selector: %w", err)
	}
	return writer{name: e.Name, fields: e.Fields, namespaces: namespaces, selector: selector}, nil
}

func allFields() []report.Field {
	var fields []report.Field
	for _, setting := range observation.Settings() {
		fields = append(fields, setting.Field)
	}
	return fields
}

var errEmpty = errors.New("it is empty, which would cover every pod: give a value, or remove the key if that is meant")

func (e *entry) namespaces() ([]string, error) {
	if e.Namespaces.IsZero() {
		return nil, nil
	}
	var namespaces []string
	if err := e.Namespaces.Decode(&namespaces); err != nil {
		return nil, err
	}
	if len(namespaces) == 0 {
		return nil, errEmpty
	}
	return namespaces, nil
}

func (e *entry) selector() (labels.Selector, error) {
	if e.Selector.IsZero() {
		return labels.Everything(), nil
	}
	if tag := e.Selector.ShortTag(); !strings.HasPrefix(tag, "!!") {
		return nil, fmt.Errorf("YAML takes %s for a tag, and not for text: put the selector in quotes", tag)
	}
	var text string
	if err := e.Selector.Decode(&text); err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, errEmpty
	}
	return labels.Parse(text)
}

// Of returns the name of a writer that may change a field of a pod, or "".
func (k *Known) Of(pod *corev1.Pod, field report.Field) string {
	for _, w := range k.writers {
		coversNamespace := len(w.namespaces) == 0 || slices.Contains(w.namespaces, pod.Namespace)
		coversField := slices.ContainsFunc(w.fields, func(pattern report.Field) bool { return observation.FieldMatches(pattern, field) })
		if coversField && coversNamespace && w.selector.Matches(labels.Set(pod.Labels)) {
			return w.name
		}
	}
	return ""
}
