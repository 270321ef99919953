package main

import (
	"flag"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"
)

var update = flag.Bool("update", false, "rewrite the golden output in testdata")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"actuary": main, "kubectl-actuary": main})
}

// TestScripts runs the real program on the recordings, and on bad input.
func TestScripts(t *testing.T) {
	recordings, err := filepath.Abs("../../agent/testdata/recordings")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *update, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("RECORDINGS", recordings)
			// The race detector otherwise waits for a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits runs `exits STATUS PROGRAM ARG...`. It also checks that text fits 100 columns and has no escape codes.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if exit, failed := ts.Exec(args[1], args[2:]...).(*exec.ExitError); failed { //nolint:errorlint // Exec does not wrap.
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
	stdout := ts.ReadFile("stdout")
	// A list of pods has one line for each, however long.
	isTable := (args[2] == "verify" || args[2] == "explain") && !strings.HasPrefix(stdout, "POD ") && !strings.Contains(strings.Join(args, " "), " -o ")
	for line := range strings.Lines(stdout) {
		if isTable && utf8.RuneCountInString(line) > 101 {
			ts.Fatalf("wider than 100 columns: %s", line)
		}
	}
	if strings.ContainsAny(stdout+ts.ReadFile("stderr"), "\x1b\x07\u009b\u202e") {
		ts.Fatalf("a control character reached the terminal")
	}
}
