package main

import (
	"encoding"
	"reflect"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/plugin/fleet"
	"github.com/kube-actuary/actuary/agent/plugin/resize"
	"github.com/kube-actuary/actuary/agent/plugin/top"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// jsonOf lists the JSON of a type, as "PATH KIND" for each value in it. It names an object once, where it first occurs.
func jsonOf(path string, t reflect.Type, seen map[reflect.Type]bool) []string {
	switch {
	case t.Kind() == reflect.Pointer:
		return jsonOf(path, t.Elem(), seen)
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{path + " string"}
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return jsonOf(path+map[reflect.Kind]string{reflect.Slice: "[]", reflect.Map: "{}"}[t.Kind()], t.Elem(), seen)
	case t.Kind() != reflect.Struct:
		return []string{path + " " + strings.TrimRight(t.Kind().String(), "0123456789")}
	case seen[t]:
		return []string{path + " object"}
	}
	seen[t] = true
	fields := []string{path + " object"}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, jsonOf(path+"."+name, field.Type, seen)...)
		}
	}
	return fields
}

// The fields of nodes include those of the annotation.
func TestNoJSONFieldIsLost(t *testing.T) {
	var fields []string
	for command, output := range map[string]reflect.Type{
		"verify":   reflect.TypeFor[report.Report](),
		"explain":  reflect.TypeFor[verdict.Result](),
		"nodes":    reflect.TypeFor[[]fleet.Node](),
		"reassert": reflect.TypeFor[[]resize.Repair](),
		"resize":   reflect.TypeFor[resize.Plan](),
		"top":      reflect.TypeFor[top.Top](),
	} {
		// The report is listed once, under verify.
		seen := map[reflect.Type]bool{reflect.TypeFor[report.Report](): command != "verify"}
		fields = append(fields, jsonOf(command, output, seen)...)
	}
	assertKept(t, "json.txt", fields)
}
