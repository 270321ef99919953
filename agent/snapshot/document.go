package snapshot

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Decoding can take hundreds of times a document's size in memory, so its parts are bounded as well.
const (
	maxYAML    = 8 << 20
	maxObjects = 200_000
	// maxObject is twice what etcd stores, to allow for indentation.
	maxObject = 3 << 20
	// maxParts bounds the objects in one, as each {} can decode to a struct of 500 bytes.
	maxParts = 20_000
)

// extensions has those under which a document is looked for.
func extensions() []string { return []string{".json", ".yaml", ".yml"} }

func isDocument(base string) bool {
	name := strings.TrimSuffix(base, path.Ext(base))
	return slices.Contains(extensions(), path.Ext(base)) && slices.ContainsFunc(
		[]string{podsFile, nodeFile, headerFile, historyFile, containersFile, sandboxesFile, versionFile},
		func(file string) bool { return path.Base(file) == name+".json" })
}

// toUTF8 undoes what Windows tools do to text, which they mark with a byte order mark.
func toUTF8(data []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return decoded, err
}

// document is a JSON or YAML file of a snapshot.
type document struct {
	name string
	data []byte
}

func (t *tree) document(name string) (document, bool) {
	for _, extension := range extensions() {
		candidate := strings.TrimSuffix(name, ".json") + extension
		if file, err := t.find(candidate); err == nil && !file.IsDir() {
			return document{name: candidate, data: file.data}, true
		}
	}
	return document{}, false
}

// eachObject calls visit with each object in a document, however they are wrapped: alone, one after another,
// in arrays, or as the items of a list.
func eachObject[T any](doc document, visit func(*T) error) error {
	count := 0
	err := eachValue(doc.data, func(value json.RawMessage) error {
		return unwrap(value, 0, func(raw json.RawMessage) error {
			if count++; count > maxObjects {
				return fmt.Errorf("it has more than %d objects", maxObjects)
			}
			if len(raw) > maxObject {
				return fmt.Errorf("object %d is larger than %d MiB", count, maxObject>>20)
			}
			if bytes.Count(raw, []byte("{")) > maxParts {
				return fmt.Errorf("object %d has more than %d objects in it", count, maxParts)
			}
			var object T
			if err := decodeObject(raw, &object); err != nil {
				return fmt.Errorf("object %d: %w", count, inPlainWords(err))
			}
			return visit(&object)
		})
	})
	if err != nil {
		return fmt.Errorf("%s: %w", doc.name, err)
	}
	return nil
}

// inPlainWords rewords the errors of decoding that speak of Go's types and layouts.
func inPlainWords(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %.40s", cmp.Or(wrong.Field, "a value"), wrong.Value)
	}
	if wrong, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%.40q is not a time such as 2026-12-25T04:17:13Z, which `date -u +%%FT%%TZ` prints", wrong.Value)
	}
	return err
}

// eachValue calls visit with each top-level value, as JSON.
func eachValue(data []byte, visit func(json.RawMessage) error) error {
	start := bytes.TrimSpace(data)
	if len(start) == 0 {
		return errors.New("it is empty")
	}
	if bytes.Contains(start, []byte{0}) {
		return errors.New("it is not text, or is UTF-16 with no byte order mark: save it as UTF-8")
	}
	if json.Valid(start) {
		return visit(start)
	}
	decode := json.NewDecoder(bytes.NewReader(data)).Decode
	if start[0] != '{' && start[0] != '[' {
		if err := checkYAMLSize(data); err != nil {
			return err
		}
		decode = yaml.NewYAMLToJSONDecoder(bytes.NewReader(data)).Decode
	}
	for {
		var value json.RawMessage
		err := decode(&value)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(syntax.Offset, int64(len(data)))], []byte("\n")), err)
		}
		if _, ok := errors.AsType[yaml.YAMLSyntaxError](err); ok {
			return fmt.Errorf("it starts with %.10q, so it is not JSON, and nor is it YAML: %w", start, err)
		}
		if err != nil {
			return cutShort(err)
		}
		if err := visit(value); err != nil {
			return err
		}
	}
}

func unwrap(value json.RawMessage, depth int, visit func(json.RawMessage) error) error {
	const maxWrappers = 4
	switch {
	case len(value) == 0 || string(value) == "null":
		return nil
	case depth > maxWrappers:
		return fmt.Errorf("its lists are nested more than %d deep", maxWrappers)
	case value[0] == '[':
		return eachElement(value, func(element json.RawMessage) error { return unwrap(element, depth+1, visit) })
	case value[0] != '{':
		return fmt.Errorf("%.40s is not an object: use `-o json`", value)
	case !bytes.Contains(value, []byte(`"items"`)):
		return visit(value)
	}
	var list struct {
		Items json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(value, &list); err != nil {
		return err
	}
	if list.Items == nil {
		return visit(value)
	}
	return unwrap(list.Items, depth+1, visit)
}

func eachElement(array json.RawMessage, visit func(json.RawMessage) error) error {
	elements := json.NewDecoder(bytes.NewReader(array))
	if _, err := elements.Token(); err != nil {
		return err
	}
	for elements.More() {
		var element json.RawMessage
		if err := elements.Decode(&element); err != nil {
			return err
		}
		if err := visit(element); err != nil {
			return err
		}
	}
	return nil
}
