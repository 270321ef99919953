package integration

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// valueSchema is the part of values.schema.json that says where text goes.
type valueSchema struct {
	Type       json.RawMessage        `json:"type"`
	Pattern    string                 `json:"pattern"`
	Properties map[string]valueSchema `json:"properties"`
	Items      *valueSchema           `json:"items"`
}

// textValues returns the keys, as --set takes them, of the values that accept a text.
func (s valueSchema) textValues(key, text string) []string {
	if string(s.Type) == `"string"` && regexp.MustCompile(s.Pattern).MatchString(text) {
		return []string{key}
	}
	if s.Items != nil {
		return s.Items.textValues(key+"[0]", text)
	}
	var keys []string
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		keys = append(keys, s.Properties[name].textValues(strings.TrimPrefix(key+"."+name, "."), text)...)
	}
	return keys
}

// Every value that accepts a text which YAML could misread must give the same objects as with a plain word in its place.
func TestTextInAValueStaysText(t *testing.T) {
	t.Parallel()
	var schema valueSchema
	data, _ := os.ReadFile(filepath.Join(checkout, "deploy", "chart", "values.schema.json"))
	if err := json.Unmarshal(data, &schema); err != nil {
		t.Fatal(err)
	}
	for text, plain := range map[string]string{"7654321": "qqqq", "yes": "qqqq", `/a: "b" #`: "/qqqq", "system-a, b]": "system-qqqq"} {
		// The token is encoded and the writers are hashed, so neither stands in the objects as it was given.
		keys := slices.DeleteFunc(schema.textValues("", text), func(key string) bool {
			return key == "metrics.token" || strings.HasPrefix(key, "knownWriters")
		})
		renderWith := func(value string) string {
			args := []string{"--set", everything, "--set", "metrics.token="}
			for _, key := range keys {
				args = append(args, "--set-literal", key+"="+value)
			}
			_, objects := renderObjects(t, args...)
			// Backslashes differ with how many times a text is quoted.
			return strings.ReplaceAll(asJSON(objects), `\`, "")
		}
		if diff := cmp.Diff(strings.ReplaceAll(renderWith(plain), plain, text), renderWith(text)); diff != "" || len(keys) == 0 {
			t.Errorf("%q in %v (-want +got):\n%s", text, keys, diff)
		}
	}
}
