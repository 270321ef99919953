package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// assertKept fails if a line of a frozen list is gone. -update adds the new lines to it, and removes none.
func assertKept(t *testing.T, name string, now []string) {
	t.Helper()
	file := filepath.Join("testdata", "frozen", name)
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	frozen := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	for _, line := range frozen {
		if !slices.Contains(now, line) {
			t.Errorf("a break: %q was released, and is gone or changed", line)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(frozen, now))))
	if *update {
		err = os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o600)
	} else if len(all) > len(frozen) {
		err = fmt.Errorf("%s lacks %d new lines: run with -update, if they are meant as promises", file, len(all)-len(frozen))
	}
	if err != nil {
		t.Error(err)
	}
}

func TestNoFlagIsLost(t *testing.T) {
	help := func(args ...string) string {
		out, err := exec.CommandContext(t.Context(), "actuary", append(args, "--help")...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	_, commands, _ := strings.Cut(help(), "Available Commands:")
	var flags []string
	for _, command := range regexp.MustCompile(`(?m)^  (\w+) `).FindAllStringSubmatch(commands, -1) {
		for _, flag := range regexp.MustCompile(`(?m)^ +((?:-\w, )?--[\w-]+(?: \w+)?)  `).FindAllStringSubmatch(help(command[1]), -1) {
			flags = append(flags, command[1]+" "+flag[1])
		}
	}
	assertKept(t, "flags.txt", flags)
}

func TestNoExportedNameIsLost(t *testing.T) {
	var names []string
	for _, dir := range []string{"agent", "agent/actuals", "agent/report", "cgroup", "cri"} {
		files, _ := filepath.Glob(filepath.Join("../..", dir, "*.go"))
		for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			ast.FileExports(file)
			ast.Inspect(file, func(node ast.Node) bool {
				declared := declarations(node)
				for _, line := range declared {
					names = append(names, strings.TrimSpace(dir+" "+line))
				}
				_, isFunc := node.(*ast.FuncDecl)
				return declared == nil && !isFunc
			})
		}
	}
	assertKept(t, "go-names.txt", names)
}

// declarations describes what a node declares, without the names of parameters.
func declarations(node ast.Node) (lines []string) {
	switch node := node.(type) {
	case *ast.FuncDecl:
		if receiver := strings.TrimPrefix(typesOf(node.Recv), "*"); receiver == "" || token.IsExported(receiver) {
			lines = append(lines, fmt.Sprintf("func (%s) %s(%s) %s", typesOf(node.Recv), node.Name, typesOf(node.Type.Params), typesOf(node.Type.Results)))
		}
	case *ast.ValueSpec:
		for i, name := range node.Names {
			lines = append(lines, "value "+name.Name)
			if i < len(node.Values) {
				if literal, ok := node.Values[i].(*ast.BasicLit); ok {
					lines[i] += " = " + literal.Value
				}
			}
		}
	case *ast.TypeSpec:
		structure, ok := node.Type.(*ast.StructType)
		if !ok {
			return []string{"type " + node.Name.Name + " " + types.ExprString(node.Type)}
		}
		lines = append(lines, "type "+node.Name.Name+" struct")
		for _, field := range structure.Fields.List {
			lines = append(lines, fieldsOf(node.Name.Name, field)...)
		}
	}
	return lines
}

func fieldsOf(owner string, field *ast.Field) (lines []string) {
	rest := types.ExprString(field.Type)
	if field.Tag != nil {
		rest += " " + field.Tag.Value
	}
	if field.Names == nil {
		return []string{fmt.Sprintf("field %s %s", owner, rest)}
	}
	for _, name := range field.Names {
		lines = append(lines, fmt.Sprintf("field %s.%s %s", owner, name, rest))
	}
	return lines
}

func typesOf(fields *ast.FieldList) string {
	if fields == nil {
		return ""
	}
	var all []string
	for _, field := range fields.List {
		all = append(all, slices.Repeat([]string{types.ExprString(field.Type)}, max(len(field.Names), 1))...)
	}
	return strings.Join(all, ", ")
}
