package kube

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
)

// These orders of a direct read and the watch cannot be forced on a real API server.

func podAt(uid types.UID, version string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: uid, ResourceVersion: version}}
}

func TestADirectReadRacesTheWatch(t *testing.T) {
	cached := []*corev1.Pod{podAt("a", "9")}
	for name, c := range map[string]struct {
		race func(s *store[*corev1.Pod]) error
		want []string
	}{
		"it is ahead, and the watch does not undo it": {func(s *store[*corev1.Pod]) error {
			s.correct(cached, []*corev1.Pod{podAt("a", "12")})
			return s.Update(podAt("a", "11"))
		}, []string{"a@12"}},
		"it is overtaken by an update": {func(s *store[*corev1.Pod]) error {
			defer s.correct(cached, []*corev1.Pod{podAt("a", "11")})
			return s.Update(podAt("a", "12"))
		}, []string{"a@12"}},
		"it is overtaken by a deletion": {func(s *store[*corev1.Pod]) error {
			defer s.correct(cached, []*corev1.Pod{podAt("a", "11")})
			return s.Delete(podAt("a", "12"))
		}, nil},
		"it finds nothing, and is overtaken by a new pod of that name": {func(s *store[*corev1.Pod]) error {
			defer s.correct(cached, nil)
			return errors.Join(s.Delete(podAt("a", "11")), s.Add(podAt("b", "12")))
		}, []string{"b@12"}},
		"it finds nothing": {func(s *store[*corev1.Pod]) error { s.correct(cached, nil); return nil }, nil},
	} {
		s := &store[*corev1.Pod]{trim: allowlist.Pod, groupOf: kubelet.UID, changed: func(_, _ *corev1.Pod) {}}
		if err := errors.Join(s.Replace([]any{cached[0]}, "10"), c.race(s)); err != nil {
			t.Fatal(err)
		}
		pods, err := s.list()
		var got []string
		for _, pod := range pods {
			got = append(got, string(pod.UID)+"@"+pod.ResourceVersion)
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
		if grouped := slices.Concat(s.listGroup("a"), s.listGroup("b")); !slices.Equal(grouped, pods) || len(s.groups) != len(pods) {
			t.Errorf("%s: the groups are %v", name, s.groups)
		}
	}
}
