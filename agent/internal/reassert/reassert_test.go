package reassert_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/reassert"
	"github.com/kube-actuary/actuary/agent/report"
)

// edited is a container that should have 100 bytes and has 200.
func edited() *report.Report {
	container := report.Container{Name: "app", ID: "id", Checked: true, RecordAgrees: true, Cgroup: &report.Cgroup{Evidence: &report.Evidence{MemoryUsage: 90}}}
	container.Runtime.Limits.Memory, container.Kernel.Limits.Memory = actuals.Of[actuals.Bytes](100), actuals.Of[actuals.Bytes](200)
	return &report.Report{
		NodeInfo: report.NodeInfo{Runtime: "containerd v2.4.2"},
		Pods:     []report.Pod{{UID: "a", Containers: []report.Container{container}}},
		Findings: []report.Finding{{UID: "a", Container: "app", Reason: actuals.KernelMismatch}},
	}
}

func TestWhatIsRefused(t *testing.T) {
	also := func(finding report.Finding) func(*report.Report) {
		return func(r *report.Report) { r.Findings = append(r.Findings, finding) }
	}
	for want, change := range map[string]func(*report.Report){
		"":                       also(report.Finding{UID: "other", Reason: actuals.ResizeInProgress}),
		"being resized":          also(report.Finding{UID: "a", Reason: actuals.ResizeDeferred}),
		"known writer nri":       also(report.Finding{UID: "a", Container: "app", Reason: actuals.RuntimeMismatch, KnownWriter: "nri"}),
		"wrong too":              also(report.Finding{UID: "a", Container: "app", Reason: actuals.StatusMismatch}),
		"is not the allocation":  func(r *report.Report) { r.Pods[0].Containers[0].RecordAgrees = false },
		"the container uses 91":  func(r *report.Report) { r.Pods[0].Containers[0].Cgroup.Evidence.MemoryUsage = 91 },
		"the usage is not known": func(r *report.Report) { r.Pods[0].Containers[0].Cgroup.Evidence = nil },
		`"containerd 1.7.24"`:    func(r *report.Report) { r.NodeInfo.Runtime = "containerd 1.7.24" },
		`"cri-o 2.9.0"`:          func(r *report.Report) { r.NodeInfo.Runtime = "cri-o 2.9.0" },
		"both the API":           func(r *report.Report) { r.Unreadable = []actuals.Layer{actuals.LayerAPI} },
	} {
		r := edited()
		change(r)
		if got := reassert.Plan(r); len(got) != 1 || (got[0].Outcome == report.Refused) != (want != "") || !strings.Contains(got[0].Message, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

// deaf is a runtime that accepts updates, and makes none.
type deaf struct{ calls []time.Time }

func (d *deaf) Reapply(context.Context, string) error {
	d.calls = append(d.calls, time.Now())
	return nil
}

func TestTriesBackOffAndEnd(t *testing.T) {
	for dryRun, want := range map[bool][]report.Outcome{false: {report.Failed, report.Failed, report.Failed, report.Refused}, true: {report.Planned}} {
		synctest.Test(t, func(t *testing.T) {
			var outcomes []report.Outcome
			runtime := &deaf{}
			auto := reassert.Auto{Runtime: runtime, DryRun: dryRun, Announce: func(repair report.Repair) { outcomes = append(outcomes, repair.Outcome) }}
			for range 1000 {
				auto.Update(t.Context(), edited())
				time.Sleep(10 * time.Second)
			}
			if !slices.Equal(outcomes, want) || len(runtime.calls) != len(want)-1 || !dryRun && runtime.calls[2].Sub(runtime.calls[0]) != 90*time.Second {
				t.Errorf("outcomes %v from calls at %v", outcomes, runtime.calls)
			}
		})
	}
}
