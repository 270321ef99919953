package agent_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// TestVersion1OfTheReportAndTheSnapshot has a snapshot that version 1 wrote, and its report on that.
// Neither file may change. Each later release must read both whole, and give every value of the one from the other.
func TestVersion1OfTheReportAndTheSnapshot(t *testing.T) {
	text, err := os.ReadFile("testdata/report-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var frozen report.Report
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&frozen); err != nil {
		t.Fatal(err)
	}
	whole, err := agent.CheckRecording(agent.Recording{Path: recordings + "/default-broken.tar.gz"})
	if err != nil {
		t.Fatal(err)
	}
	// A later release may check more, and say so as info. It may not raise a new alarm.
	whole.Findings = slices.DeleteFunc(whole.Findings, func(finding report.Finding) bool {
		hasSameReason := func(old report.Finding) bool { return old.Reason == finding.Reason }
		return finding.Severity == actuals.Info && !slices.ContainsFunc(frozen.Findings, hasSameReason)
	})
	// It may also order the findings otherwise, and has a limit that is one page too low as info.
	for i, old := range frozen.Findings {
		j := slices.IndexFunc(whole.Findings, func(finding report.Finding) bool { return finding.Key() == old.Key() })
		if j < i {
			t.Fatalf("a break: %+v is gone", old)
		}
		whole.Findings[i], whole.Findings[j] = whole.Findings[j], whole.Findings[i]
		if old.Actual == "131068Ki" {
			whole.Findings[i].Severity = old.Severity
			whole.Findings[i].Evidence = old.Evidence
		}
	}
	now, err := json.Marshal(whole)
	if err != nil {
		t.Fatal(err)
	}
	// A later release may add fields, and word its messages better.
	added := cmp.FilterPath(func(path cmp.Path) bool {
		entry, isEntry := path.Last().(cmp.MapIndex)
		before, _ := path.Last().Values()
		return isEntry && (!before.IsValid() || entry.Key().String() == "message" || entry.Key().String() == "arithmetic")
	}, cmp.Ignore())
	if diff := cmp.Diff(untyped(t, text), untyped(t, now), added); diff != "" {
		t.Errorf("a break (-version 1 +now):\n%s", diff)
	}
}

// untyped decodes JSON as a program would that does not have our types.
func untyped(t *testing.T, text []byte) (value any) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// TestTheHistoryInASnapshotOfVersion1 has a snapshot that c9a9005 wrote, and the history that it read from that.
func TestTheHistoryInASnapshotOfVersion1(t *testing.T) {
	want, err := os.ReadFile("testdata/history-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	result, err := agent.CheckRecording(agent.Recording{Path: "testdata/snapshot-with-history-v1.tar.gz"})
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(result.History)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(untyped(t, want), untyped(t, got)); diff != "" {
		t.Errorf("a break (-version 1 +now):\n%s", diff)
	}
}
