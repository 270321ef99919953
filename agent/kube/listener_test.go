package kube

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// heard has the calls that a Listener got.
type heard []string

func (h *heard) PodChanged(uid string)    { *h = append(*h, "changed "+uid) }
func (h *heard) PodRelabelled(uid string) { *h = append(*h, "relabelled "+uid) }
func (h *heard) NodeChanged()             { *h = append(*h, "node") }

func TestOnlyLabelsAndUnusedFieldsCountAsRelabelling(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		want   heard
	}{
		"a label":              {func(pod *corev1.Pod) { pod.Labels = map[string]string{"tier": "low"} }, heard{"relabelled a"}},
		"a foreign annotation": {func(pod *corev1.Pod) { pod.Annotations = map[string]string{"team": "shop"} }, heard{"relabelled a"}},
		"the generation":       {func(pod *corev1.Pod) { pod.Generation++ }, heard{"changed a"}},
		"the status":           {func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }, heard{"changed a"}},
		"another pod":          {func(pod *corev1.Pod) { pod.UID = "b" }, heard{"changed a", "changed b"}},
	} {
		var got heard
		pods := NewWatch(nil, &got).pods
		err := pods.Replace([]any{podAt("a", "9")}, "9")
		got = nil
		changed := podAt("a", "10")
		c.change(changed)
		if err := errors.Join(err, pods.Update(changed)); err != nil {
			t.Fatal(err)
		}
		if got = slices.Compact(got); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
