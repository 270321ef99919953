package replacement_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/internal/allowlist"
	"github.com/kube-actuary/actuary/agent/internal/replacement"
)

func pod(generation int64, cpu, owner string, marks ...string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a", Generation: generation}}
	p.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}}}}
	if owner != "" {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: owner, Controller: new(true)}}
	}
	for _, mark := range marks {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, mark, "x")
	}
	return allowlist.Pod(p)
}

func started(p *corev1.Pod) *corev1.Pod {
	p.Status.StartTime = &metav1.Time{}
	return p
}

func TestWhatAReplacementWouldAskFor(t *testing.T) {
	const vpa = "vpaObservedContainers"
	for name, c := range map[string]struct {
		first, shrunk *corev1.Pod
		want          replacement.Knowledge
	}{
		"seen as created":            {pod(1, "6", "ReplicaSet"), pod(2, "1", "ReplicaSet"), replacement.Known},
		"first seen after a change":  {pod(2, "6", "ReplicaSet"), pod(3, "1", "ReplicaSet"), replacement.Unknown},
		"no generation, not started": {pod(0, "6", "Job"), started(pod(0, "1", "Job")), replacement.Known},
		"no generation, started":     {started(pod(0, "6", "Job")), started(pod(0, "1", "Job")), replacement.Unknown},
		"no controller":              {pod(1, "6", ""), pod(2, "1", ""), replacement.LeftOut},
		"a DaemonSet's":              {pod(1, "6", "DaemonSet"), pod(2, "1", "DaemonSet"), replacement.LeftOut},
		"VPA's":                      {pod(1, "6", "ReplicaSet", vpa), pod(2, "1", "ReplicaSet", vpa), replacement.LeftOut},
		"VPA's, boosted":             {pod(1, "6", "ReplicaSet", vpa, "vpaCPUStartupBoost/app"), pod(2, "1", "ReplicaSet", vpa), replacement.Known},
	} {
		sizes := replacement.Sizes{}
		sizes.Learn([]*corev1.Pod{c.first}, true)
		sizes.Learn([]*corev1.Pod{c.shrunk}, true)
		sizes.Learn(nil, false)
		if size, got := sizes.Of(c.shrunk); got != c.want || (size.CPU == 6000) != (got == replacement.Known) {
			t.Errorf("%s: got %v and %v, want %v", name, size, got, c.want)
		}
		if sizes.Learn(nil, true); len(sizes) > 0 {
			t.Errorf("%s: a pod that is gone is remembered", name)
		}
	}
}
