package actuals_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func nodeWith(annotation string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-1", Annotations: map[string]string{actuals.ActualsKey: annotation}}}
}

// frozen is an annotation of version 1. Every later release must read it whole.
func frozen(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var observedAt = time.Date(2026, 12, 25, 3, 50, 14, 0, time.UTC)

func TestVersion1IsReadWhole(t *testing.T) {
	published, err := actuals.Read(nodeWith(frozen(t)), observedAt)
	if err != nil {
		t.Fatal(err)
	}
	pod, listed := published.Pod("8e5e3228-c4a6-4489-9194-e15f47b00a2d")
	if limit, _ := pod.Containers[0].Actual.Limits.Memory.Get(); !listed || limit != 32<<20 || published.State != actuals.Drift {
		t.Errorf("state %s, and oom-loop is %+v", published.State, pod)
	}
	var want, got map[string]json.RawMessage
	again, err := json.Marshal(published)
	if err := errors.Join(err, json.Unmarshal(again, &got), json.Unmarshal([]byte(frozen(t)), &want)); err != nil {
		t.Fatal(err)
	}
	for key := range want {
		if diff := cmp.Diff(string(want[key]), string(got[key])); diff != "" {
			t.Errorf("%s is lost or changed (-frozen +now):\n%s", key, diff)
		}
	}
}

func TestAnExpiredValueIsUnknown(t *testing.T) {
	for age, want := range map[time.Duration]actuals.State{25*time.Minute - time.Second: actuals.Drift, 25 * time.Minute: actuals.Unknown} {
		if published, err := actuals.Read(nodeWith(frozen(t)), observedAt.Add(age)); err != nil || published.State != want {
			t.Errorf("after %s: %+v, %v; want %s", age, published, err, want)
		}
	}
}

func TestBadAnnotations(t *testing.T) {
	if _, err := actuals.Read(&corev1.Node{}, observedAt); !errors.Is(err, actuals.ErrMissing) {
		t.Errorf("a missing annotation gives %v", err)
	}
	for text, want := range map[string]string{
		`{"version": 2, "totals": "another shape"}`:           "unknown version 2",
		`{"version": 1, "totals": {"spec": {"cpu": "lots"}}}`: `"lots" is not a quantity`,
		`{"version": 1, "rounding": {"cpu": "1e-999999999"}}`: "is not a quantity",
		`{"version": 1`: "unexpected end",
	} {
		if _, err := actuals.Read(nodeWith(text), observedAt); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "node-1") {
			t.Errorf("%s gives %v, want %q and the node's name", text, err, want)
		}
	}
	if _, err := actuals.Read(nodeWith(`{"version": 1, "fromALaterRelease": [1]}`), observedAt); err != nil {
		t.Errorf("an unknown field gives %v", err)
	}
}

func TestAbsentZeroAndUnlimitedDiffer(t *testing.T) {
	for want, values := range map[string]actuals.Values{
		`{}`:                               {},
		`{"cpu":"0","memory":"unlimited"}`: {CPU: actuals.Of[actuals.Millicores](0), Memory: actuals.Unlimited[actuals.Bytes]()},
		`{"cpu":"1504m","memory":"100M"}`:  {CPU: actuals.Of[actuals.Millicores](1504), Memory: actuals.Of[actuals.Bytes](100_000_000)},
		`{"cpu":"2","memory":"97656Ki"}`:   {CPU: actuals.Of[actuals.Millicores](2000), Memory: actuals.Of[actuals.Bytes](99_999_744)},
	} {
		var back actuals.Values
		text, err := json.Marshal(values)
		if err := errors.Join(err, json.Unmarshal(text, &back)); err != nil || string(text) != want || back != values {
			t.Errorf("%s reads back as %+v (%v), want %s", text, back, err, want)
		}
	}
}

// FuzzRead checks that what can be read can be written, and reads back the same.
func FuzzRead(f *testing.F) {
	f.Add(`{"version": 1, "totals": {"spec": {"cpu": "1.5", "memory": "1e9"}}, "pods": [{"actual": {"limits": {"cpu": "unlimited"}}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		first, err := actuals.Read(nodeWith(text), time.Time{})
		if err != nil {
			return
		}
		written, _ := json.Marshal(first)
		second, err := actuals.Read(nodeWith(string(written)), time.Time{})
		if err != nil || second.Totals != first.Totals || len(second.Pods) != len(first.Pods) {
			t.Errorf("%s reads back as %+v and %v", written, second, err)
		}
	})
}
