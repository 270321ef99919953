package agent_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// withoutHeader returns a recording as a .tar in which snapshot.json has another name.
func withoutHeader(t *testing.T, file string) *bytes.Buffer {
	t.Helper()
	packed, _ := os.ReadFile(file)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	from := tar.NewReader(unpacked)
	to := tar.NewWriter(&out)
	for header, err := from.Next(); err == nil; header, err = from.Next() {
		if path.Base(header.Name) == "snapshot.json" {
			header.Name = "other"
		}
		var content bytes.Buffer
		_, _ = content.ReadFrom(from)
		_ = to.WriteHeader(header)
		_, _ = content.WriteTo(to)
	}
	if err := to.Close(); err != nil {
		t.Fatal(err)
	}
	return &out
}

func TestNoAlarmVanishesUnsaidFromASnapshotWithNoTime(t *testing.T) {
	for _, name := range []string{"jobs-1.37-lingering", "broken-1.37-systemd-runc1.4", "healthy-1.37-systemd-runc1.4"} {
		file := path.Join(recordings, name+".tar.gz")
		dated, datedErr := agent.CheckRecording(agent.Recording{Path: file})
		undated, err := agent.CheckRecording(agent.Recording{Archive: withoutHeader(t, file)})
		if err != nil || datedErr != nil {
			t.Fatal(err, datedErr)
		}
		for _, want := range dated.Findings {
			isSaid := slices.ContainsFunc(undated.Findings, func(got report.Finding) bool {
				return got.UID == want.UID && got.Severity.Exceeds(actuals.Info) && (got.Reason == want.Reason || got.Reason == actuals.Unverifiable)
			})
			if want.Severity.Exceeds(actuals.Info) && !isSaid {
				t.Errorf("%s: nothing is said of %s on %s", name, want.Reason, want.Pod)
			}
		}
		if undated.State != dated.State {
			t.Errorf("%s is %s, and with its time %s", name, undated.State, dated.State)
		}
	}
}
