package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

// format is the value of --output. Besides these it can be one of kubectl's templates, such as jsonpath={.state}.
type format string

const (
	tableFormat format = "table"
	wideFormat  format = "wide"
	nameFormat  format = "name"
	jsonFormat  format = "json"
	yamlFormat  format = "yaml"
)

// outputFlags says how a command prints its result. What it prints is no object of the API, so of kubectl's printers
// only the templates can take it.
type outputFlags struct {
	format    format
	noHeaders bool
	// template is nil unless the format is one.
	template printers.ResourcePrinter
}

func (f *outputFlags) register(cmd *cobra.Command) {
	f.format = tableFormat
	cmd.Flags().VarP(f, "output", "o", "table, wide, name, json, yaml, jsonpath=TEMPLATE or go-template=TEMPLATE")
	formats := []string{"table", "wide", "name", "json", "yaml", "jsonpath=", "go-template="}
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

// registerList is register for a command that prints a list.
func (f *outputFlags) registerList(cmd *cobra.Command) {
	f.register(cmd)
	cmd.Flags().BoolVar(&f.noHeaders, "no-headers", false, "print only the rows of the table")
}

func (f *outputFlags) String() string { return string(f.format) }
func (*outputFlags) Type() string     { return "format" }

func (f *outputFlags) Set(text string) (err error) {
	f.format = format(text)
	f.template = nil
	if slices.Contains([]format{tableFormat, wideFormat, nameFormat, jsonFormat, yamlFormat}, f.format) {
		return nil
	}
	f.template, err = genericclioptions.NewKubeTemplatePrintFlags().ToPrinter(text)
	if genericclioptions.IsNoCompatiblePrinterError(err) {
		return errors.New("use table, wide, name, json, yaml, jsonpath=TEMPLATE or go-template=TEMPLATE")
	}
	return err
}

func (f *outputFlags) isForPeople() bool { return f.format == tableFormat || f.format == wideFormat }

// printData prints a result for a program. names is what it is about, as TYPE/NAME.
func printData[T any](out io.Writer, f *outputFlags, result T, names []string) error {
	var text bytes.Buffer
	switch {
	case f.format == nameFormat:
		for _, name := range slices.Compact(names) {
			fmt.Fprintln(&text, name)
		}
	case f.template != nil:
		object, err := asObject(result)
		if err == nil {
			err = f.template.PrintObj(object, &text)
		}
		if err != nil {
			return err
		}
	default:
		return encode(out, f.format, result)
	}
	_, err := io.WriteString(out, strings.Map(safeInLines, text.String()))
	return err
}

// printList is printData for a result that is a list. A template finds it under items, as with kubectl.
func printList[T any](out io.Writer, f *outputFlags, items []T, names []string) error {
	if f.format == jsonFormat || f.format == yamlFormat {
		return encodeList(out, f.format, slices.Values(items))
	}
	return printData(out, f, map[string][]T{"items": items}, names)
}

// printNext is printData for each further result of something that is followed.
func printNext[T any](out io.Writer, f *outputFlags, result T, names []string) error {
	if f.format == yamlFormat {
		if _, err := fmt.Fprintln(out, "---"); err != nil {
			return err
		}
	}
	return printData(out, f, result, names)
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

func safeInLines(r rune) rune {
	if r == '\n' || r == '\t' {
		return r
	}
	return []rune(render.Safe(string(r)))[0]
}

func asObject[T any](result T) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	var object unstructured.Unstructured
	return &object, kubejson.Unmarshal(data, &object.Object)
}

// warnUnreadable says on standard error what a report lacks, for when standard output goes to a program.
func (a *app) warnUnreadable(r *report.Report) {
	for _, finding := range r.Findings {
		if finding.Layer != "" && finding.UID == "" {
			a.warn(finding.Message)
		}
	}
}
