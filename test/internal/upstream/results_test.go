package upstream

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func TestResultsResume(t *testing.T) {
	const blocked Spec = "decrease memory limit below usage"
	specs := []Spec{"failed", "quiet", blocked, "late alarm", "cut short", "mended", "not started"}
	dir := t.TempDir()
	first, err := OpenResults(dir, specs)
	if err != nil {
		t.Fatal(err)
	}
	alarm := func(spec Spec, wantOnPurpose bool) error {
		onPurpose, err := first.AddAlarm(Alarm{Reason: actuals.ResizeFailed, Namespace: spec.Namespace()})
		if onPurpose != wantOnPurpose {
			t.Errorf("ResizeFailed in %q is on purpose: %t", spec, onPurpose)
		}
		return err
	}
	err = errors.Join(
		first.End("failed", "failed"),
		first.End("quiet", Passed),
		alarm(blocked, true), first.End(blocked, Passed),
		first.End("late alarm", Passed), alarm("late alarm", false),
		first.Start("cut short"),
		alarm("mended", false), first.Start("mended"), first.End("mended", Passed),
		alarm("no spec", false),
	)
	if err != nil {
		t.Fatal(err)
	}

	second, err := OpenResults(dir, specs)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]Spec{"late alarm", "cut short", "not started", "failed"}, second.Summary().Pending()); diff != "" {
		t.Errorf("the pending specs differ (-want +got):\n%s", diff)
	}
}
