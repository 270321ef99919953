package agent_test

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

const recordings = "testdata/recordings"

// table returns the rows of a TSV file that are about one recording, without that first column.
func table(t *testing.T, file, recording string) [][]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(recordings, file))
	if err != nil {
		t.Fatal(err)
	}
	reader := csv.NewReader(strings.NewReader(string(text)))
	reader.Comma = '\t'
	all, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var rows [][]string
	for _, row := range all {
		if row[0] == recording {
			rows = append(rows, row[1:])
		}
	}
	return rows
}

// same compares quantities by value, and takes * for anything.
func same(want, got string) bool {
	wanted, err := resource.ParseQuantity(want)
	found, foundErr := resource.ParseQuantity(got)
	return want == "*" || want == got || (err == nil && foundErr == nil && wanted.Cmp(found) == 0)
}

func matches(row []string, f report.Finding) bool {
	return slices.EqualFunc(row, []string{f.Pod, f.Container, string(f.Reason), string(f.Severity), string(f.Field), f.Expected, f.Actual}, same)
}

func TestRecordingsOfRealNodes(t *testing.T) {
	files, _ := filepath.Glob(recordings + "/*.tar.gz")
	if len(files) == 0 {
		t.Fatal("no recordings")
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".tar.gz")
		t.Run(name, func(t *testing.T) {
			result, err := agent.CheckRecording(agent.Recording{Path: file})
			if err != nil {
				t.Fatal(err)
			}
			assertFindings(t, result, table(t, "expected.tsv", name))
			totals := result.Totals
			got := []string{string(result.State), totals.Scheduler.CPU.String(), totals.Scheduler.Memory.String()}
			if want := table(t, "totals.tsv", name); len(want) != 1 || !slices.EqualFunc(want[0], got, same) {
				t.Errorf("the state and the scheduler's totals are %v, want %v", got, want)
			}
			if totals.Corrected != totals.Corrected.Max(totals.Scheduler).Max(totals.Actual) {
				t.Errorf("corrected is not the largest: %+v", totals)
			}
			if len(result.Unreadable) > 0 || result.Coverage.Checked != result.Coverage.Running {
				t.Errorf("unreadable %v, coverage %+v", result.Unreadable, result.Coverage)
			}
		})
	}
}

func assertFindings(t *testing.T, result *report.Report, expected [][]string) {
	t.Helper()
	for _, row := range expected {
		if !slices.ContainsFunc(result.Findings, func(f report.Finding) bool { return matches(row, f) }) {
			t.Errorf("missed %v", row)
		}
	}
	for _, f := range result.Findings {
		if f.Severity.Exceeds(actuals.Info) && !slices.ContainsFunc(expected, func(row []string) bool { return row[0] == f.Pod && row[2] == string(f.Reason) }) {
			t.Errorf("false alarm %+v", f)
		}
	}
}

func TestAnOrphanRaisesCorrected(t *testing.T) {
	result, err := agent.CheckRecording(agent.Recording{Path: recordings + "/jobs-1.37-lingering.tar.gz"})
	if err != nil {
		t.Fatal(err)
	}
	// The force-deleted pod asked for 100m, and has a limit of 64Mi.
	if want := result.Totals.Scheduler.Add(actuals.Amounts{CPU: 100, Memory: 64 << 20}); result.Totals.Corrected != want {
		t.Errorf("corrected is %v, want %v", result.Totals.Corrected, want)
	}
}

// That pod was killed at 32Mi, and has since been resized to 256Mi.
func TestAKillBeforeAResizeIsNotGivenThePresentLimit(t *testing.T) {
	result, err := agent.CheckRecording(agent.Recording{Path: recordings + "/broken-1.37-systemd-runc1.4.tar.gz"})
	if err != nil {
		t.Fatal(err)
	}
	i := slices.IndexFunc(result.Findings, func(f report.Finding) bool { return f.Reason == actuals.OutOfMemory })
	if i < 0 || result.Findings[i].Actual == "256Mi" || result.Findings[i].Expected == "256Mi" || result.Findings[i].Next != "WatchNewLimit" {
		t.Errorf("the finding at %d of %+v", i, result.Findings)
	}
}
