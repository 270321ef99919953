package state_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/track/state"
)

// version1 is frozen: every later release must read it whole.
const version1 = `{"version":1,"created":{"a":{"requests":{"cpu":"6","memory":"1Gi"},"boosted":true}},"holdSince":"2026-12-25T03:50:00Z"}`

func open(t *testing.T, content string) (file *state.File, dir string, log *bytes.Buffer) {
	t.Helper()
	dir = t.TempDir()
	log = &bytes.Buffer{}
	if err := os.WriteFile(filepath.Join(dir, "state.json"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return state.Open(dir, slog.New(slog.NewTextHandler(log, nil))), dir, log
}

func TestVersion1IsReadWholeAndKept(t *testing.T) {
	file, dir, log := open(t, version1)
	file.Created["b"] = state.Creation{Requests: actuals.Amounts{CPU: 1}}
	file.Save(true)
	file.Flush()
	got, err := state.Read(dir)
	want := state.Creation{Requests: actuals.Amounts{CPU: 6000, Memory: 1 << 30}, Boosted: true}
	if err != nil || got.Created["a"] != want || got.Created["b"].Requests.CPU != 1 || got.HoldSince.Minute() != 50 || log.Len() > 0 {
		t.Errorf("read %+v and %v; logged %s", got, err, log)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("left %v", entries)
	}
}

func TestAFileThatCannotBeUsedIsSetAside(t *testing.T) {
	for content, want := range map[string]string{version1[:40]: "unexpected end", `{"version":2,"created":[]}`: "version 2 is unknown", "null": "version 0"} {
		file, dir, log := open(t, content)
		if kept, _ := os.ReadFile(filepath.Join(dir, "state.json.damaged")); string(kept) != content || len(file.Created) > 0 || !strings.Contains(log.String(), want) {
			t.Errorf("%s: kept %q, logged %s", content, kept, log)
		}
	}
}

func TestADiskThatCannotBeWrittenCostsOneWarning(t *testing.T) {
	file, dir, log := open(t, version1)
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	file.Created["b"] = state.Creation{}
	file.Save(true)
	file.Flush()
	file.Save(false)
	file.Flush()
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	file.Save(false)
	file.Flush()
	if got, err := state.Read(dir); err != nil || len(got.Created) != 2 || strings.Count(log.String(), "cannot write") != 1 {
		t.Errorf("read %+v and %v; logged %s", got, err, log)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(version1)
	f.Fuzz(func(t *testing.T, content string) {
		file, dir, _ := open(t, content)
		file.Created["new"] = state.Creation{}
		file.Save(true)
		file.Flush()
		if got, err := state.Read(dir); err != nil || len(got.Created) != len(file.Created) {
			t.Errorf("saved %+v, and read %+v and %v", file.State, got, err)
		}
	})
}
