package writers

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
)

// Parse reads a YAML list of writers. It is strict: a slip would either silence real faults, or cover nothing.
func Parse(data []byte) (*Known, error) {
	list, err := onlyDocument(data)
	if err != nil || list == nil {
		return &Known{}, err
	}
	if list.Kind != yaml.SequenceNode {
		return nil, fmt.Errorf("line %d: the file must be a list, in which each writer starts with `- name:`", list.Line)
	}
	known := &Known{}
	for i, entry := range list.Content {
		writer, err := parseWriter(entry)
		if err != nil {
			return nil, fmt.Errorf("entry %d, at line %d: %w", i+1, entry.Line, err)
		}
		known.writers = append(known.writers, writer)
	}
	return known, nil
}

// onlyDocument returns the one document that has something in it, or nil. A bare "---" starts one that has nothing.
func onlyDocument(data []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var found *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, err
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case found != nil:
			return nil, fmt.Errorf("line %d starts a second YAML document: remove the ---, so that all writers are in one list", document.Line)
		default:
			found = document.Content[0]
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func parseWriter(entry *yaml.Node) (writer, error) {
	var values map[string]yaml.Node
	if entry.Decode(&values) != nil {
		return writer{}, errors.New("it must have keys such as name and fields, and each of them once")
	}
	w := writer{namespaces: []string{"*"}, selector: labels.Everything()}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if err := w.set(key, new(values[key])); err != nil {
			return writer{}, fmt.Errorf("%s: %w", key, err)
		}
	}
	_, hasNamespaces := values["namespaces"]
	_, hasSelector := values["selector"]
	isAboutPods := hasNamespaces || hasSelector || slices.Contains(w.fields, report.CgroupPlace)
	switch {
	case w.name == "" || len(w.fields) == 0:
		return writer{}, errors.New("it needs a name and fields")
	case w.ofNode && isAboutPods:
		return writer{}, errors.New("`node: true` covers no pod, so it cannot go with namespaces, a selector or the field cgroup: make two entries")
	default:
		return w, nil
	}
}

func (w *writer) set(key string, value *yaml.Node) (err error) {
	switch key {
	case "name":
		err = decode(value, &w.name, "text")
	case "node":
		err = decode(value, &w.ofNode, "true or false")
	case "fields":
		w.fields, err = parseFields(value)
	case "namespaces":
		w.namespaces, err = parseNamespaces(value)
	case "selector":
		w.selector, err = parseSelector(value)
	default:
		err = errors.New("no such key; the keys are name, fields, node, namespaces and selector")
	}
	return err
}

// decode says what was expected, where the library would name a Go type.
func decode[T any](value *yaml.Node, into *T, expected string) error {
	if value.Decode(into) != nil {
		return fmt.Errorf("it must be %s", expected)
	}
	return nil
}

var (
	hugePagesField   = regexp.MustCompile(`^hugepages-([0-9]+[KMG]i|\*)$`)
	namespacePattern = regexp.MustCompile(`^[-a-z0-9*]+$`)
	errEmpty         = errors.New("it is empty, which would cover every pod: give a value, or remove the key if that is meant")
)

func parseFields(value *yaml.Node) ([]report.Field, error) {
	var fields []report.Field
	if err := decode(value, &fields, "a list, such as [cpu.request, cpuset]"); err != nil {
		return nil, err
	}
	all := []report.Field{report.CgroupPlace}
	for _, setting := range observation.Settings() {
		all = append(all, setting.Field)
	}
	for _, field := range fields {
		if !slices.Contains(all, field) && !hugePagesField.MatchString(string(field)) {
			return nil, fmt.Errorf("%q is not one of %v, where * may be a size such as 2Mi", field, all)
		}
	}
	return fields, nil
}

func parseNamespaces(value *yaml.Node) ([]string, error) {
	var patterns []string
	if err := decode(value, &patterns, `a list, such as [batch, "team-*"]`); err != nil {
		return nil, err
	}
	if len(patterns) == 0 {
		return nil, errEmpty
	}
	for _, pattern := range patterns {
		if !namespacePattern.MatchString(pattern) {
			return nil, fmt.Errorf("%q can match no namespace: use lower-case letters, digits, - and *", pattern)
		}
	}
	return patterns, nil
}

func parseSelector(value *yaml.Node) (labels.Selector, error) {
	if tag := value.ShortTag(); !strings.HasPrefix(tag, "!!") {
		return nil, fmt.Errorf("YAML takes %s for a tag, and not for text: put the selector in quotes", tag)
	}
	var text string
	if err := decode(value, &text, "text as kubectl's -l takes it, such as tier=low"); err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, errEmpty
	}
	return labels.Parse(text)
}
