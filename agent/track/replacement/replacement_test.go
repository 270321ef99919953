package replacement_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
	"github.com/kube-actuary/actuary/agent/track/replacement"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cri"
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

func writtenBy(p *corev1.Pod, manager string) *corev1.Pod {
	p.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager}}
	return allowlist.Pod(allowlist.Pod(p))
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
		"its gate was lifted":        {writtenBy(pod(2, "6", "Job"), "kueue"), pod(3, "1", "Job"), known},
		"too many writers to tell":   {writtenBy(pod(2, "6", "Job"), "ancient-changes"), pod(3, "1", "Job"), unknown},
		"no controller":              {pod(1, "6", ""), pod(2, "1", ""), leftOut},
		"a DaemonSet's":              {pod(1, "6", "DaemonSet"), pod(2, "1", "DaemonSet"), leftOut},

		"VPA's, resized by it":         {underVPA(1, "6", sized), underVPA(2, "1", sized, resized), leftOut},
		"VPA's, resized by hand":       {underVPA(1, "6", sized), underVPA(2, "1", sized), known},
		"VPA's, boosted":               {underVPA(1, "6", sized, boosted), underVPA(2, "1", sized, resized), known},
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

func TestABoostFollowsTheRecommendation(t *testing.T) {
	marks := []string{"vpaObservedContainers", "vpaUpdates=cpu request"}
	sizes := replacement.Sizes{}
	sizes.Learn(pod(1, "3", "ReplicaSet", append(marks, "vpaCpuStartupBoost/app")...))
	marks = append(marks, "vpaInPlaceUpdated")
	sizes.Learn(pod(2, "1", "ReplicaSet", marks...))
	for recommended, want := range map[string]actuals.Millicores{"1": 3000, "2": 6000, "500m": 2500} {
		if got := sizes.Of(pod(3, recommended, "ReplicaSet", marks...)); got != (verify.Replacement{Requests: actuals.Amounts{CPU: want}}) {
			t.Errorf("at %s: got %+v, want %s", recommended, got, want)
		}
	}
}

func TestTheRuntimeShowsTheSizeOfAPodThatWasShrunkBeforeTheInstall(t *testing.T) {
	const (
		mi      = 1 << 20
		cpuOnly = `{"f:resources":{"f:limits":{"f:memory":{}},"f:requests":{"f:cpu":{}}}}`
		both    = `{"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}}}`
	)
	created := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	size := func(cpu actuals.Millicores, memory actuals.Bytes, isUnknown bool) verify.Replacement {
		return verify.Replacement{Requests: actuals.Amounts{CPU: cpu, Memory: memory * mi}, IsUnknown: isUnknown}
	}
	byVPA := func(p *corev1.Pod) {
		p.Annotations = map[string]string{"vpaObservedContainers": "", "vpaUpdates": "cpu request", "vpaInPlaceUpdated": ""}
	}
	for name, c := range map[string]struct {
		fields string
		record *cri.Resources
		edit   func(*corev1.Pod)
		want   verify.Replacement
	}{
		"only the CPU request":     {cpuOnly, &cri.Resources{Shares: 6144, MemoryLimit: 1024 * mi}, func(*corev1.Pod) {}, size(6000, 64, false)},
		"memory with its limit":    {both, &cri.Resources{Shares: 6144, MemoryLimit: 1024 * mi}, func(*corev1.Pod) {}, size(6000, 512, false)},
		"memory without its limit": {both, &cri.Resources{Shares: 6144, MemoryLimit: 128 * mi}, func(*corev1.Pod) {}, size(6000, 64, true)},
		"no record":                {cpuOnly, nil, func(*corev1.Pod) {}, size(0, 0, true)},
		"restarted since": {cpuOnly, &cri.Resources{Shares: 256}, func(p *corev1.Pod) {
			p.Status.ContainerStatuses[0].State.Running.StartedAt.Time = created.Add(time.Hour)
		}, size(250, 64, true)},
		"VPA ended a boost": {cpuOnly, &cri.Resources{Shares: 6144}, byVPA, size(6000, 64, false)},
		"VPA shrank it a day later": {cpuOnly, &cri.Resources{Shares: 6144}, func(p *corev1.Pod) {
			byVPA(p)
			p.ManagedFields[0].Time.Time = created.AddDate(0, 0, 1)
		}, size(0, 64, false)},
	} {
		p := pod(2, "250m", "ReplicaSet")
		p.CreationTimestamp.Time = created
		p.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "resize", Time: &metav1.Time{Time: created.Add(time.Minute)}, FieldsV1: metav1.NewFieldsV1(c.fields)}}
		p.Spec.Containers[0].Resources.Requests["memory"] = resource.MustParse("64Mi")
		p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("128Mi")}
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{ContainerID: "containerd://a", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		c.edit(p)
		p = allowlist.Pod(allowlist.Pod(p))
		sizes := replacement.Sizes{}
		sizes.Infer(p, []cri.Container{{ID: "a", Creation: c.record}})
		if got := sizes.Of(p); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
