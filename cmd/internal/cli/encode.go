package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"slices"
	"unicode"

	"sigs.k8s.io/yaml"

	"github.com/kube-actuary/actuary/cmd/internal/program"
)

func encode[T any](out io.Writer, as format, value T) error {
	data, err := marshal(as, value)
	if err == nil {
		_, err = out.Write(data)
	}
	return err
}

// encodeList writes a list one item at a time. Converting a whole list to YAML takes many times its size in memory.
func encodeList[T any](out io.Writer, as format, items iter.Seq[T]) error {
	const opening = "[\n"
	const closing = "\n]\n"
	buffered := bufio.NewWriter(out)
	separator := opening
	end := "[]\n"
	for item := range items {
		data, err := marshal(as, []T{item})
		if err != nil {
			return err
		}
		// YAML lists of one item join into one list. JSON lists must lose their brackets.
		end = ""
		if as == jsonFormat {
			data = slices.Concat([]byte(separator), data[len(opening):len(data)-len(closing)])
			separator = ",\n"
			end = closing
		}
		if _, err := buffered.Write(data); err != nil {
			return err
		}
	}
	_, err := buffered.WriteString(end)
	return errors.Join(err, buffered.Flush())
}

func marshal[T any](as format, value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	data := program.EscapeControls(text.Bytes())
	if as == yamlFormat {
		var err error
		if data, err = yaml.JSONToYAML(data); err != nil {
			return nil, err
		}
		// The YAML library escapes controls, but not what hides or reorders text.
		data = bytes.Map(func(r rune) rune {
			if unicode.Is(unicode.Cf, r) {
				return unicode.ReplacementChar
			}
			return r
		}, data)
	}
	return data, nil
}
