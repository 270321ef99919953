package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"unicode"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/program"
	"github.com/kube-actuary/actuary/cmd/internal/workload"
)

// format is the value of --output.
type format string

const (
	tableFormat format = "table"
	jsonFormat  format = "json"
	yamlFormat  format = "yaml"
)

func formats() []string { return []string{string(tableFormat), string(jsonFormat), string(yamlFormat)} }

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(text string) error {
	if !slices.Contains(formats(), text) {
		return errors.New("use table, json or yaml")
	}
	*f = format(text)
	return nil
}

func (f *format) register(cmd *cobra.Command) {
	*f = tableFormat
	cmd.Flags().VarP(f, "output", "o", "table, json or yaml")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats(), cobra.ShellCompDirectiveNoFileComp))
}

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

// encodeResult writes the verdict on some pods, as one object whose last field lists them.
func encodeResult(out io.Writer, as format, result workload.Result) error {
	if as == jsonFormat || len(result.Pods) == 0 {
		return encode(out, as, result)
	}
	pods := result.Pods
	result.Pods = nil
	head, err := marshal(as, result)
	if err == nil {
		_, err = fmt.Fprintf(out, "%spods:\n", head)
	}
	if err != nil {
		return err
	}
	return encodeList(out, as, slices.Values(pods))
}

// warnUnreadable says on standard error what a report lacks, for when standard output goes to a program.
func (a *app) warnUnreadable(r *report.Report) {
	for _, finding := range r.Findings {
		if finding.Layer != "" && finding.UID == "" {
			a.warn(finding.Message)
		}
	}
}
