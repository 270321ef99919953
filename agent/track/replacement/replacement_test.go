package replacement_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
	"github.com/kube-actuary/actuary/agent/track/replacement"
	"github.com/kube-actuary/actuary/agent/verify"
)

func pod(generation int64, cpu, owner string, marks ...string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a", Generation: generation}}
	p.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}}}}
	if owner != "" {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: owner, Controller: new(true)}}
	}
	for _, mark := range marks {
		key, value, _ := strings.Cut(mark, "=")
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value)
	}
	return allowlist.Pod(p)
}

func started(p *corev1.Pod) *corev1.Pod {
	p.Status.StartTime = &metav1.Time{}
	return p
}

func TestWhatAReplacementWouldAskFor(t *testing.T) {
	const (
		vpa        = "vpaObservedContainers"
		sized      = "vpaUpdates=Pod resources updated by web: container 0: cpu request, memory request"
		memoryOnly = "vpaUpdates=Pod resources updated by web: container 0: memory request, cpu limit"
		boosted    = "vpaCpuStartupBoost/app"
		resized    = "vpaInPlaceUpdated"
	)
	underVPA := func(generation int64, cpu string, marks ...string) *corev1.Pod {
		return pod(generation, cpu, "ReplicaSet", append(marks, vpa)...)
	}
	estimated := verify.Replacement{Requests: actuals.Amounts{CPU: 6000}, IsUnknown: true}
	known := verify.Replacement{Requests: actuals.Amounts{CPU: 6000}}
	unknown := verify.Replacement{IsUnknown: true}
	var leftOut verify.Replacement
	for name, c := range map[string]struct {
		first, shrunk *corev1.Pod
		want          verify.Replacement
	}{
		"seen as created":            {pod(1, "6", "ReplicaSet"), pod(2, "1", "ReplicaSet"), known},
		"first seen after a change":  {pod(2, "6", "ReplicaSet"), pod(3, "1", "ReplicaSet"), unknown},
		"no generation, not started": {pod(0, "6", "Job"), started(pod(0, "1", "Job")), known},
		"no generation, started":     {started(pod(0, "6", "Job")), started(pod(0, "1", "Job")), unknown},
		"no controller":              {pod(1, "6", ""), pod(2, "1", ""), leftOut},
		"a DaemonSet's":              {pod(1, "6", "DaemonSet"), pod(2, "1", "DaemonSet"), leftOut},

		"VPA's, resized by it":         {underVPA(1, "6", sized), underVPA(2, "1", sized, resized), leftOut},
		"VPA's, resized by hand":       {underVPA(1, "6", sized), underVPA(2, "1", sized), known},
		"VPA's, boosted":               {underVPA(1, "6", sized, boosted), underVPA(2, "1", sized, resized), estimated},
		"VPA's, first seen unboosted":  {underVPA(2, "1", sized, resized), underVPA(2, "1", sized, resized), unknown},
		"VPA's for memory only":        {underVPA(1, "6", memoryOnly), underVPA(3, "1", memoryOnly, resized), known},
		"VPA's, no recommendation yet": {underVPA(1, "6"), underVPA(2, "1"), estimated},
		"VPA's, a late recommendation": {underVPA(1, "6"), underVPA(2, "1", resized), unknown},
		"VPA's, untouched":             {underVPA(1, "6"), underVPA(1, "6"), known},
	} {
		sizes := replacement.Sizes{}
		sizes.Learn(c.first)
		sizes.Learn(c.shrunk)
		if got := sizes.Of(c.shrunk); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
		if sizes.KeepOnly(func(types.UID) bool { return false }); len(sizes) > 0 {
			t.Errorf("%s: a pod that is gone is remembered", name)
		}
	}
}
