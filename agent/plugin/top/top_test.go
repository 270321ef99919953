package top

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/cgroup"
)

const (
	healthy = "recordings/default-healthy"
	faulty  = "field/field-1.34-faults"
)

func recorded(t *testing.T, name, pod string) (*observation.Reading, *observation.PodLayers) {
	t.Helper()
	node, err := snapshot.Open("../../testdata/"+name+".tar.gz", "")
	if err != nil {
		t.Fatal(err)
	}
	pods := node.Observation.Pods
	return node.Observation, pods[slices.IndexFunc(pods, func(layers *observation.PodLayers) bool { return layers.Ref().Name == pod })]
}

func TestOnlyWhatSomethingEnforcesIsShown(t *testing.T) {
	inGVisor := func(_ *observation.Reading, pod *observation.PodLayers) { pod.Runtime.Sandboxes[0].Handler = "runsc" }
	lowerKubepods := func(node *observation.Reading, _ *observation.PodLayers) {
		node.Cgroups.Node[0].MemoryMax = cgroup.Number[cgroup.Bytes](1 << 30)
	}
	for name, c := range map[string]struct {
		recording, pod string
		change         func(*observation.Reading, *observation.PodLayers)
		want           string
	}{
		"its own limit":                     {healthy, "one-unlimited", nil, "64Mi"},
		"no limit":                          {healthy, "best-effort", nil, "unlimited"},
		"no limit, on a node that is short": {healthy, "best-effort", lowerKubepods, "1Gi"},
		"gVisor, in a pod with no limit":    {healthy, "one-unlimited", inGVisor, "unlimited"},
		"gVisor, in a pod with overhead":    {healthy, "overhead", inGVisor, "84Mi"},
		"outside its pod's cgroup":          {faulty, "escaped", nil, ""},
	} {
		node, pod := recorded(t, c.recording, c.pod)
		if c.change != nil {
			c.change(node, pod)
		}
		rows := OfReport(track.Recorded(node, track.Options{}), query.Filter{Args: []string{c.pod}}).Containers
		app := rows[slices.IndexFunc(rows, func(row Usage) bool { return row.Container == "app" })]
		if got := app.Enforced.Limits.Memory.String(); got != c.want {
			t.Errorf("%s: the memory limit is %q, want %q", name, got, c.want)
		}
	}
}

func TestATenantSeesWhatTheConditionLists(t *testing.T) {
	listing := func(container, field, actual string) string {
		return actuals.WithDifferences("", []actuals.Difference{{Container: container, Field: field, Actual: actual}}, 1000)
	}
	for name, c := range map[string]struct {
		reason        actuals.Reason
		message, want string
	}{
		"the pod's is lower":      {actuals.PodCgroupMismatch, listing("", "memory.limit", "48Mi"), "48Mi"},
		"the pod's is higher":     {actuals.PodCgroupMismatch, listing("", "memory.limit", "1Gi"), "64Mi"},
		"its own is gone":         {actuals.KernelMismatch, listing("app", "memory.limit", "unlimited"), "unlimited"},
		"another container's":     {actuals.KernelMismatch, listing("log", "memory.limit", "8Mi"), "64Mi"},
		"another field":           {actuals.KernelMismatch, listing("app", "cpu.limit", "1"), "64Mi"},
		"an older agent's":        {actuals.KernelMismatch, "no list", ""},
		"outside the pod's group": {actuals.OutsidePodCgroup, actuals.WithDifferences("", nil, 1000), ""},
	} {
		_, layers := recorded(t, healthy, "one-unlimited")
		pod := layers.Object
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: actuals.EnforcedCondition, Status: corev1.ConditionFalse, Reason: string(c.reason), Message: c.message, ObservedGeneration: pod.Generation,
		}}
		if got := usagesOf(&verdict.Evidence{Pod: pod})[0].Enforced.Limits.Memory.String(); got != c.want {
			t.Errorf("%s: the memory limit is %q, want %q", name, got, c.want)
		}
	}
}
