package hold

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestCauses(t *testing.T) {
	config := Config{Against: Autoscalers(), Selector: labels.SelectorFromSet(labels.Set{"hold": "yes"}), Threshold: actuals.Amounts{CPU: 500}}
	for name, c := range map[string]struct {
		corrected, replacement actuals.Millicores
		reason                 actuals.Reason
		label                  string
		held                   bool
	}{
		"shrunk by more than the threshold": {100, 601, actuals.Shrunk, "yes", true},
		"shrunk by the threshold":           {100, 600, actuals.Shrunk, "yes", false},
		"not selected":                      {100, 6000, actuals.Shrunk, "no", false},
		"deferred":                          {100, 6000, actuals.ResizeDeferred, "yes", false},
		"an orphan":                         {101, 101, actuals.Orphan, "yes", false},
		"only just finished":                {200, 200, actuals.Rounded, "yes", false},
	} {
		totals := actuals.Totals{Scheduler: actuals.Amounts{CPU: 100}, Corrected: actuals.Amounts{CPU: c.corrected}, Replacement: actuals.Amounts{CPU: c.replacement}}
		finding := &report.Finding{Reason: c.reason, Severity: actuals.Info}
		if c.reason == actuals.Orphan {
			finding.Severity = actuals.Warning
		}
		r := &track.Result{Pods: []*track.JudgedPod{{
			Pod: report.Pod{UID: "a", Labels: map[string]string{"hold": c.label}, Totals: totals}, Findings: []*report.Finding{finding},
		}}}
		if got := config.causeOf(config.shrunkIn(r)); (got != nil) != c.held {
			t.Errorf("%s: got %v, want a cause: %t", name, got, c.held)
		}
	}
}

func TestKarpentersHoldCountsFromThePodsStart(t *testing.T) {
	const key = actuals.KarpenterHoldKey
	held := mark{Reason: Shrunk, Until: now.Add(time.Hour)}
	ending := mark{Reason: Shrunk, Until: now.Add(time.Minute)}
	for name, c := range map[string]struct {
		value string
		want  mark
		patch kube.Annotations
	}{
		"a new hold":                {"", held, kube.Annotations{key: new("1h10m0s")}},
		"half the lease is left":    {"1h5m0s", held, nil},
		"less is left":              {"1h4m59s", held, kube.Annotations{key: new("1h10m0s")}},
		"the longest hold is near":  {"1h0m10s", ending, kube.Annotations{key: new("1h1m0s")}},
		"it ends with the longest":  {"1h1m0s", ending, nil},
		"the clock has jumped back": {"9h", held, kube.Annotations{key: new("1h10m0s")}},
		"a release":                 {"1h5m0s", mark{}, kube.Annotations{key: nil}},
		"someone else's stays":      {"true", mark{}, nil},
		"and is not taken over":     {"true", held, nil},
	} {
		self := &corev1.Pod{Status: corev1.PodStatus{StartTime: new(metav1.NewTime(now.Add(-time.Hour)))}}
		if c.value != "" {
			self.Annotations = map[string]string{key: c.value}
		}
		if diff := cmp.Diff(c.patch, karpenterPatch(self, c.want, 10*time.Minute, now)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestClusterAutoscalersKeyIsOursOnlyBesideOurOwn(t *testing.T) {
	const ours, theirs = actuals.HoldKey, actuals.AutoscalerHoldKey
	const text = `{"reason":"Shrunk","since":"2026-01-01T12:00:00Z","until":"2026-01-01T13:00:00Z"}`
	held := mark{Reason: Shrunk, Since: now, Until: now.Add(time.Hour)}
	both := kube.Annotations{ours: new(text), theirs: new("true")}
	for name, c := range map[string]struct {
		on    map[string]string
		want  mark
		patch kube.Annotations
	}{
		"a new hold":             {nil, held, both},
		"a hold in place":        {map[string]string{ours: text, theirs: "true"}, held, nil},
		"a later end":            {map[string]string{ours: strings.Replace(text, "T13:00", "T12:30", 1), theirs: "true"}, held, both},
		"half of it was removed": {map[string]string{ours: text}, held, both},
		"a release":              {map[string]string{ours: text, theirs: "true"}, mark{}, kube.Annotations{ours: nil, theirs: nil}},
		"someone else's stays":   {map[string]string{theirs: "true"}, mark{}, nil},
		"and is not taken over":  {map[string]string{theirs: "false"}, held, nil},
		"someone overrules ours": {map[string]string{ours: text, theirs: "false"}, held, kube.Annotations{ours: nil}},
	} {
		if diff := cmp.Diff(c.patch, autoscalerPatch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: c.on}}, c.want)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
