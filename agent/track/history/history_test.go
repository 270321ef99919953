package history_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/history"
)

// version1 is frozen: every later release must read it whole.
const version1 = `{"version":1,"pods":1}
{"namespace":"shop","name":"web","uid":"a","dropped":2,"changes":[` +
	`{"at":"2026-12-25T18:35:16.25Z","kind":"ValueChanged","container":"app","field":"memory.limit","stage":"kernel","from":{"memory":"128Mi"},"to":{"memory":"24Mi"},"noResize":true,"writer":{"program":"sh","unit":"tune.service"}},` +
	`{"at":"2026-12-25T18:35:17Z","kind":"FindingStarted","container":"app","field":"cpuset","from":{"cpus":"0-3"},"to":{"cpus":"1"},"reason":"KernelMismatch","severity":"critical","since":"2026-12-25T18:35:16Z"},` +
	`{"at":"2026-12-25T18:35:18Z","kind":"ValueChanged","field":"cpu.limit","stage":"kernel","from":{"cpu":"unlimited"},"to":{"cpu":"250m"},"writer":{"program":"koordlet","pod":"system/koordlet"}},` +
	`{"at":"2026-12-25T18:35:26Z","kind":"OOMKilled","container":"app","field":"memory.limit","to":{"memory":"24Mi"},"writer":{"unknown":"it ended"},"imposedBy":"container","limitWasLower":true},` +
	`{"at":"2026-12-25T18:40:00Z","kind":"PodDeleted","unwatched":true}]}
`

const mebibyte = 1 << 20

var evening = time.Date(2026, 12, 25, 19, 0, 0, 0, time.UTC)

func open(t testing.TB, content string) (file *history.File, path string, log *bytes.Buffer) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "history.jsonl")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	log = &bytes.Buffer{}
	return history.Open(filepath.Dir(path), slog.New(slog.NewTextHandler(log, nil))), path, log
}

func contentOf(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

// resize returns the nth of a series of changes to a pod that all have different values.
func resize(pod string, n int) report.Change {
	return report.Change{
		At: evening.Add(time.Duration(n) * time.Millisecond), Kind: report.ValueChanged, Namespace: "shop", Pod: pod, UID: types.UID(pod),
		Container: "app-of-" + pod, Field: report.MemoryLimit, Stage: report.InSpec,
		From: report.Value{Memory: actuals.Of(actuals.Bytes(n) * mebibyte)}, To: report.Value{Memory: actuals.Of(actuals.Bytes(n+1) * mebibyte)},
	}
}

func deletion(pod string, n int) report.Change {
	return report.Change{At: evening.Add(time.Duration(n) * time.Millisecond), Kind: report.PodDeleted, Namespace: "shop", Pod: pod, UID: types.UID(pod)}
}

func TestVersion1OfTheHistoryIsReadWholeAndKept(t *testing.T) {
	file, path, log := open(t, version1)
	want := report.Change{
		At: time.Date(2026, 12, 25, 18, 35, 16, 250e6, time.UTC), Kind: report.ValueChanged, Namespace: "shop", Pod: "web", UID: "a",
		Container: "app", Field: report.MemoryLimit, Stage: report.InKernel, NoResize: true, Writer: report.Writer{Program: "sh", Unit: "tune.service"},
		From: report.Value{Memory: actuals.Of[actuals.Bytes](128 * mebibyte)}, To: report.Value{Memory: actuals.Of[actuals.Bytes](24 * mebibyte)},
	}
	if diff := cmp.Diff(want, file.Of("a")[0]); diff != "" || log.Len() > 0 {
		t.Errorf("logged %s; (-want +got):\n%s", log, diff)
	}
	file.Add(deletion("other", 0))
	file.Save(evening, nil)
	file.Flush()
	_, podLine, _ := strings.Cut(version1, "\n")
	if got := contentOf(path); !strings.Contains(got, podLine) || !strings.Contains(got, `"other"`) {
		t.Errorf("it wrote %s", got)
	}
}

func TestAHistoryThatCannotBeUsedIsSetAside(t *testing.T) {
	for content, want := range map[string]string{
		version1[:200]:                 "pod 1 of 1: unexpected EOF",
		`{"version":1,"pods":3}`:       "pod 1 of 3",
		`{"version":2,"pods":[]}`:      "version 2 is unknown",
		"":                             "line 1",
		"null":                         "version 0",
		strings.Repeat("\x00", 10_000): "line 1",
	} {
		file, path, log := open(t, content)
		if contentOf(path+".damaged") != content || len(file.UIDs()) > 0 || !strings.Contains(log.String(), want) {
			t.Errorf("%.40q: logged %s", content, log)
		}
	}
}

func TestAnIdleAgentWritesNoHistory(t *testing.T) {
	file, path, _ := open(t, version1)
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	for turn := range 25 * 12 {
		file.Save(evening.Add(time.Duration(turn)*5*time.Minute), nil)
	}
	file.Flush()
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) > 0 || len(file.UIDs()) > 0 {
		t.Errorf("it wrote %v, and kept %v", entries, file.UIDs())
	}
}

func TestAReaderLeavesOutWhatHasExpired(t *testing.T) {
	_, path, _ := open(t, version1)
	read, err := history.Read(filepath.Dir(path), time.Date(2026, 12, 26, 18, 35, 20, 0, time.UTC))
	if got := read.Of("a"); err != nil || len(got) != 2 || got[0].Kind != report.OOMKilled {
		t.Errorf("read %+v and %v", got, err)
	}
}

func TestAFailedWriteOfTheHistoryCostsOneWarningAndIsRepeated(t *testing.T) {
	file, path, log := open(t, version1)
	if err := os.RemoveAll(filepath.Dir(path)); err != nil {
		t.Fatal(err)
	}
	file.Add(deletion("other", 0))
	file.Save(evening, nil)
	file.Flush()
	file.Save(evening, nil)
	file.Flush()
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	file.Save(evening, nil)
	file.Flush()
	if !strings.Contains(contentOf(path), `"other"`) || strings.Count(log.String(), "cannot write") != 1 {
		t.Errorf("it wrote %q, and logged %s", contentOf(path), log)
	}
}

func TestAClockThatIsWrongForAWhileLosesNothing(t *testing.T) {
	for _, wrongBy := range []time.Duration{25 * time.Hour, -25 * time.Hour, 400 * 24 * time.Hour} {
		for _, rightTurnsBefore := range []int{0, 100} {
			file, path, _ := open(t, version1)
			want := file.Of("a")
			for turn := range rightTurnsBefore + 50 {
				now := evening.Add(time.Duration(turn) * time.Minute)
				if turn >= rightTurnsBefore {
					now = now.Add(wrongBy)
				}
				file.Add(resize("other", turn))
				file.Save(now, nil)
			}
			file.Flush()
			read, err := history.Read(filepath.Dir(path), evening)
			if diff := cmp.Diff(want, read.Of("a")); err != nil || diff != "" {
				t.Errorf("wrong by %s after %d turns: error %v; (-want +got):\n%s", wrongBy, rightTurnsBefore, err, diff)
			}
		}
	}
}

func podIn(phase corev1.PodPhase, uid string) *observation.PodLayers {
	return &observation.PodLayers{Object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid)}, Status: corev1.PodStatus{Phase: phase}}}
}

func finding(kind report.ChangeKind, pod string, n int) report.Change {
	change := deletion(pod, n)
	change.Kind = kind
	change.Reason = actuals.KernelMismatch
	change.Severity = actuals.Critical
	return change
}

func TestNoFloodPushesOutAPodThatRunsOrHasAnOpenFinding(t *testing.T) {
	for name, flood := range map[string]func(n int) report.Change{
		"one noisy pod":   func(n int) report.Change { return resize("job-0", n) },
		"many noisy pods": func(n int) report.Change { return resize(fmt.Sprint("job-", n%100), n) },
		"short jobs":      func(n int) report.Change { return deletion(fmt.Sprint("job-", n), n) },
		"failing jobs":    func(n int) report.Change { return resize(fmt.Sprint("job-", n/3), n) },
		"jobs whose findings end": func(n int) report.Change {
			return finding([]report.ChangeKind{report.FindingStarted, report.FindingEnded}[n%2], fmt.Sprint("job-", n/2), n)
		},
	} {
		t.Run(name, func(t *testing.T) {
			// Pod a has an open finding.
			file, path, _ := open(t, version1)
			for n := range 100 {
				file.Add(resize("runs", n))
			}
			want := append(file.Of("a"), file.Of("runs")...)
			pods := []*observation.PodLayers{podIn(corev1.PodRunning, "runs"), podIn(corev1.PodFailed, "job-0")}
			const changes = 12_000
			for n := range changes {
				file.Add(flood(n))
				if n%1000 == 999 {
					file.Save(evening, pods)
				}
			}
			file.Flush()
			read, err := history.Read(filepath.Dir(path), evening)
			if diff := cmp.Diff(want, append(read.Of("a"), read.Of("runs")...)); err != nil || diff != "" {
				t.Errorf("error %v; (-want +got):\n%s", err, diff)
			}
			if len(read.Of(flood(changes-1).UID)) == 0 || len(read.UIDs()) > 1000 || len(contentOf(path)) > 3*mebibyte/2 {
				t.Errorf("%d bytes have %d pods, or lack the latest", len(contentOf(path)), len(read.UIDs()))
			}
		})
	}
}

func TestANoisyPodKeepsTheStartOfItsOpenFinding(t *testing.T) {
	kept := &history.History{}
	kept.Add(finding(report.FindingStarted, "noisy", 0))
	for n := range 600 {
		kept.Add(resize("noisy", n))
	}
	got := kept.Released()[0]
	if got.Changes[0].Kind != report.FindingStarted || len(got.Changes) != 500 || got.Dropped != 101 {
		t.Errorf("%d changes start with %s, and %d were dropped", len(got.Changes), got.Changes[0].Kind, got.Dropped)
	}
}

func TestPodsThatAllHaveLittleAreForgottenOldestFirst(t *testing.T) {
	file := history.Open("", nil)
	for n := range 9600 {
		file.Add(resize(fmt.Sprint("pod-", n/16), n))
	}
	file.Save(evening, nil)
	if file.Of("pod-99") != nil || len(file.Of("pod-100")) != 16 {
		t.Errorf("%d pods are left", len(file.UIDs()))
	}
}

// BenchmarkAFullHistory reports the memory that is live once the history is at its bounds.
func BenchmarkAFullHistory(b *testing.B) {
	liveBytes := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, pods := range []int{110, 1000} {
		b.Run(fmt.Sprint(pods, " pods"), func(b *testing.B) {
			var full *history.File
			before := liveBytes()
			for b.Loop() {
				full = history.Open("", nil)
				for n := range 12_000 {
					full.Add(resize(fmt.Sprint("pod-", n%pods), n))
				}
				full.Save(evening, nil)
			}
			b.ReportMetric((liveBytes()-before)/1024, "KiB")
			runtime.KeepAlive(full)
		})
	}
}

func FuzzHistory(f *testing.F) {
	f.Add(version1)
	f.Fuzz(func(t *testing.T, content string) {
		file, path, _ := open(t, content)
		file.Add(deletion("new", 0))
		file.Save(evening, nil)
		file.Flush()
		if got, err := history.Read(filepath.Dir(path), evening); err != nil || len(got.UIDs()) != len(file.UIDs()) {
			t.Errorf("saved %v, and read %v and %v", file.UIDs(), got.UIDs(), err)
		}
	})
}
