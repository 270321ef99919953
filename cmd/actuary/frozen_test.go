package main

import (
	"fmt"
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
