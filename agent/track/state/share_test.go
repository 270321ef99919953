//go:build unix

package state_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-actuary/actuary/agent/track/state"
)

func modeOf(t *testing.T, path ...string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return info.Mode().Perm()
}

func TestShareOpensTheDirectoryToTheGroupAloneAndKeepsTheFiles(t *testing.T) {
	_, dir, _ := open(t, version1)
	for range 2 {
		if err := state.Share(dir); err != nil {
			t.Fatal(err)
		}
	}
	got, err := state.Read(dir)
	if modeOf(t, dir) != 0o770 || modeOf(t, dir, "state.json") != 0o644 || err != nil || len(got.Created) != 1 {
		t.Errorf("the modes are %s and %s; read %+v and %v", modeOf(t, dir), modeOf(t, dir, "state.json"), got, err)
	}
}

func TestShareLeavesAloneWhatIsNotTheAgents(t *testing.T) {
	_, dir, _ := open(t, version1)
	_, elsewhere, _ := open(t, version1)
	if err := os.Symlink(filepath.Join(elsewhere, "state.json"), filepath.Join(dir, "history.jsonl")); err != nil {
		t.Fatal(err)
	}
	if err := state.Share(dir); err != nil || modeOf(t, elsewhere, "state.json") != 0o600 {
		t.Errorf("a link gives %v, and its target has the mode %s", err, modeOf(t, elsewhere, "state.json"))
	}

	if err := os.Mkdir(filepath.Join(elsewhere, "kubelet"), 0o700); err != nil {
		t.Fatal(err)
	}
	before := modeOf(t, elsewhere)
	if err := state.Share(elsewhere); err == nil || modeOf(t, elsewhere) != before {
		t.Errorf("a directory that others use gives %v, and has the mode %s", err, modeOf(t, elsewhere))
	}
}
