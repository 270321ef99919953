package resize

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

type edit = func(*proposal)

// proposed returns the proposal to raise the CPU limit of a Ready pod under a live agent, after some edits.
func proposed(edits ...edit) *proposal {
	pod := runningPod(func(pod *corev1.Pod) {
		pod.Generation = 1
		pod.Spec.NodeName = "node"
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	})
	asked := pod.DeepCopy()
	setLimit(asked, corev1.ResourceCPU, "600m")
	p := &proposal{
		evidence: verdict.Evidence{Pod: pod, Node: verdict.NodeStatus{Liveness: actuals.Checked}}, asked: asked, hasBudgets: true,
		Input: predict.Input{Before: pod, After: asked.DeepCopy(), IsTried: true},
	}
	for _, edit := range edits {
		edit(p)
	}
	p.prediction = predict.Of(p.Input)
	return p
}

func setLimit(pod *corev1.Pod, name corev1.ResourceName, amount string) {
	pod.Spec.Containers[0].Resources.Limits[name] = resource.MustParse(amount)
}

func asks(name corev1.ResourceName, amount string) edit {
	return func(p *proposal) {
		setLimit(p.asked, name, amount)
		setLimit(p.After, name, amount)
	}
}

func denied(message string) edit {
	return func(p *proposal) {
		p.Before.Status.Conditions = append(p.Before.Status.Conditions, corev1.PodCondition{
			Type: actuals.EnforcedCondition, Status: corev1.ConditionFalse, Reason: string(actuals.KernelMismatch), Message: message, ObservedGeneration: 1,
		})
	}
}

func differs(value actuals.Difference) edit {
	return denied(actuals.WithDifferences("", []actuals.Difference{value}, 1000))
}

func uses(amount actuals.Bytes) edit {
	return func(p *proposal) { p.Report = withUsage(actuals.Difference{}, amount) }
}

func restarts(p *proposal) { restartsFor(corev1.ResourceCPU, corev1.ResourceMemory)(p.Before) }

func budget(allowed int32) edit {
	return func(p *proposal) {
		p.budgets = append(p.budgets, &policyv1.PodDisruptionBudget{
			Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}, Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
		})
	}
}

// evicts makes it an eviction that is known to help.
func evicts(p *proposal) {
	p.kind = evicting
	p.owners.Chain = []*cluster.Workload{{Kind: appsv1.SchemeGroupVersion.WithKind("ReplicaSet").GroupKind(), Template: &corev1.PodTemplateSpec{}}}
	p.replacement = replacement{failures: object(kubelet.NodeLacksRoom, ""), pod: p.asked, hasPlace: true}
}

func TestTheGuard(t *testing.T) {
	raised := differs(actuals.Difference{Container: "app", Field: "memory.limit", Expected: "128Mi", Actual: "256Mi"})
	podRaised := differs(actuals.Difference{Field: "memory.limit", Expected: "128Mi", Actual: "256Mi"})
	admissionAdds := func(p *proposal) { setLimit(p.After, corev1.ResourceMemory, "512Mi") }
	isTurn := func(p *proposal) { p.planned = proposed() }
	for name, c := range map[string]struct {
		edits []edit
		want  kubelet.Code
	}{
		"a plain resize":             {nil, ""},
		"the API server says no":     {[]edit{func(p *proposal) { p.Refusal = "no" }}, predict.ByTheAPI},
		"another resource is set":    {[]edit{admissionAdds}, AdmissionAdds},
		"the named one is changed":   {[]edit{func(p *proposal) { setLimit(p.After, corev1.ResourceCPU, "550m") }}, AdmissionAdds},
		"in a repair":                {[]edit{admissionAdds, func(p *proposal) { p.kind = nudging }}, WouldNotRestore},
		"a restart that is new":      {[]edit{isTurn, restarts}, PlanOutdated},
		"a silent agent":             {[]edit{func(p *proposal) { p.evidence.Node.Problem = "silent" }}, KernelUnseen},
		"a condition with no list":   {[]edit{denied("it differs")}, FaultUnseen},
		"or one that was cut":        {[]edit{denied(actuals.WithDifferences("", make([]actuals.Difference, 3), 100))}, FaultUnseen},
		"only the spec has the size": {[]edit{asks(corev1.ResourceCPU, "500m"), raised}, KernelDiffers},
		"a known writer":             {[]edit{differs(actuals.Difference{Container: "app", Field: "cpu.limit", KnownWriter: "tuner"})}, KnownWriter},
		"of another container":       {[]edit{differs(actuals.Difference{Container: "proxy", Field: "cpu.limit", KnownWriter: "tuner"})}, ""},

		"a raised limit":                 {[]edit{raised}, CouldKill},
		"which a larger spec is below":   {[]edit{raised, asks(corev1.ResourceMemory, "192Mi")}, CouldKill},
		"or reaches":                     {[]edit{raised, asks(corev1.ResourceMemory, "256Mi")}, ""},
		"with little in use":             {[]edit{raised, uses(20 << 20)}, ""},
		"by an old figure":               {[]edit{raised, uses(20 << 20), isTurn, measuredLongAgo}, NoFreshUsage},
		"with no answer from the node":   {[]edit{raised, func(p *proposal) { p.evidence.Reading.Failure = os.ErrDeadlineExceeded }}, NoFreshUsage},
		"a raised limit of the pod":      {[]edit{podRaised}, CouldKill},
		"which a spec only reaches":      {[]edit{podRaised, asks(corev1.ResourceMemory, "256Mi")}, CouldKill},
		"or passes":                      {[]edit{podRaised, asks(corev1.ResourceMemory, "257Mi")}, ""},
		"a shrink that kubelet checks":   {[]edit{asks(corev1.ResourceMemory, "100Mi")}, ""},
		"close to usage":                 {[]edit{asks(corev1.ResourceMemory, "100Mi"), uses(92 << 20)}, predict.UsageTooClose},
		"a restart below usage":          {[]edit{asks(corev1.ResourceMemory, "100Mi"), uses(120 << 20), restarts}, predict.UsageTooClose},
		"a shrink of the pod's own size": {[]edit{shrinksPod}, CouldKill},

		"a restart":                 {[]edit{restarts, budget(1)}, ""},
		"with a replica missing":    {[]edit{restarts, func(p *proposal) { p.replicas.Wanted = 2 }}, WorkloadNotReady},
		"against a budget":          {[]edit{restarts, budget(0)}, BudgetForbids},
		"against one that is stale": {[]edit{restarts, budget(1), func(p *proposal) { p.budgets[0].Generation = 2 }}, BudgetForbids},
		"with budgets unseen":       {[]edit{restarts, func(p *proposal) { p.hasBudgets = false }}, BudgetUnseen},
		"of a pod that is down":     {[]edit{restarts, budget(0), func(p *proposal) { p.Before.Status.Conditions = nil }}, ""},

		"an eviction":           {[]edit{evicts}, ""},
		"under two budgets":     {[]edit{evicts, budget(1), budget(1)}, SeveralBudgets},
		"for high usage":        {[]edit{evicts, func(p *proposal) { p.replacement.failures = object(kubelet.UsageAboveLimit, "") }}, EvictionWouldNotHelp},
		"for an unknown reason": {[]edit{evicts, func(p *proposal) { p.replacement.failures = object("Later", "") }}, EvictionWouldNotHelp},
		"of a Job's pod":        {[]edit{evicts, func(p *proposal) { p.owners.Chain[0].Kind.Kind = "Job" }}, NoReplacement},
		"under a full quota":    {[]edit{evicts, func(p *proposal) { p.replacement.refusal = "exceeded quota" }}, NoReplacement},
		"for the old size":      {[]edit{evicts, func(p *proposal) { p.replacement.pod = p.Before }}, ReplacementDiffers},
		"with nowhere to go":    {[]edit{evicts, func(p *proposal) { p.replacement.hasPlace = false }}, NotFreeToMove},
	} {
		t.Run(name, func(t *testing.T) {
			var codes []string
			for _, objection := range guard(proposed(c.edits...)) {
				codes = append(codes, string(objection.Code))
			}
			if got := strings.Join(codes, " "); got != string(c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func measuredLongAgo(p *proposal) {
	p.Report.ObservedAt = time.Now()
	p.Report.Pods[0].Cgroup.Evidence.CPU.At = p.Report.ObservedAt.Add(-time.Minute)
}

func shrinksPod(p *proposal) {
	for pod, limit := range map[*corev1.Pod]string{p.Before: "512Mi", p.asked: "256Mi", p.After: "256Mi"} {
		pod.Spec.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)}}
	}
}

func TestTheManualHasEachRefusalInTheRightTable(t *testing.T) {
	page, err := os.ReadFile("../../../docs/resizing.md")
	if err != nil {
		t.Fatal(err)
	}
	tables := strings.Split(string(page), "| Code | Why the write is refused |")
	if len(tables) != 3 {
		t.Fatalf("the page has %d tables of refusals", len(tables)-1)
	}
	for code, row := range refusals {
		table := slices.IndexFunc(tables[1:], func(table string) bool { return strings.Contains(table, "`"+string(code)+"`") })
		if table < 0 || (table == 0) != row.yieldsToForce || row.remedy == "" {
			t.Errorf("%s is in table %d, and has the row %+v", code, table, row)
		}
	}
}
