package resize

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// action is what a write is for.
type action int

const (
	resizing action = iota
	// nudging is the first half of a repair, and takingBack the second.
	nudging
	takingBack
	evicting
)

// proposal is one write to one pod, with all that the guard needs to judge it.
type proposal struct {
	kind     action
	evidence verdict.Evidence
	// asked is the pod with only the changes that were named. Input.After is what the API server makes of that.
	asked *corev1.Pod
	predict.Input
	prediction predict.Prediction
	owners     cluster.Owners

	// earlier is set while a plan is made, and planned when its turn has come.
	earlier earlierSteps
	planned *proposal

	// These are read only if the write takes the pod down. hasBudgets is false if the user may not list them.
	replicas   cluster.Replicas
	budgets    []*policyv1.PodDisruptionBudget
	hasBudgets bool
	// replacement is only for an eviction.
	replacement replacement
}

// guard returns all that speaks against a write. Nothing is written that has not just passed it. It does no I/O.
func guard(p *proposal) []Objection {
	var objections []Objection
	for _, check := range []func(*proposal) []Objection{
		checkPrediction,
		checkAdmission,
		checkPlan,
		checkSight,
		checkMemory,
		checkKnownWriters,
		checkUnchanged,
		checkRepair,
		checkReplicas,
		checkBudgets,
		checkEviction,
	} {
		objections = append(objections, check(p)...)
	}
	return objections
}

// changesPod reports whether the write changes the spec, or lets a pending resize go on.
func (p *proposal) changesPod() bool {
	return p.kind != evicting && p.Refusal == "" && p.prediction.Outcome != predict.Unchanged
}

// checkPrediction objects to what the API server or kubelet will not do, or will do wrongly.
func checkPrediction(p *proposal) []Objection {
	prediction := p.prediction
	if p.kind == evicting || (p.kind == takingBack && p.Refusal == "") {
		return nil
	}
	var objections []Objection
	switch {
	case prediction.Outcome == predict.Evicts:
		objections = object(EvictsOthers, "%s; likely %s", prediction.Why.Message, strings.Join(prediction.Victims, ", "))
	case prediction.Fails():
		objections = object(prediction.Why.Code, "%s", prediction.Why.Message)
	case prediction.MayEvict():
		objections = object(EvictsOthers, "if the node lacks room, pods of lower priority are evicted for this one")
	}
	for _, fault := range prediction.Faults {
		objections = append(objections, object(fault.Code, "%s", fault.Message)...)
	}
	return objections
}

// checkAdmission objects if the API server would store something that was not named. A repair names all that it may change.
func checkAdmission(p *proposal) []Objection {
	if p.kind == evicting {
		return nil
	}
	named := map[string][]corev1.ResourceName{}
	for _, change := range changesOf(p.Before, p.asked) {
		named[change.Container] = resourcesIn(change.set())
	}
	var objections []Objection
	for _, added := range changesOf(p.asked, p.After) {
		isUnnamed := func(name corev1.ResourceName) bool { return !slices.Contains(named[added.Container], name) }
		// A new limit brings an equal request, which is no surprise.
		isDefaulting := has(added.To, added.From) && !slices.ContainsFunc(resourcesIn(added.set()), isUnnamed)
		what := fmt.Sprintf("admission, such as a LimitRange, would also set %s for %s", strings.Join(flagsFor(added.set()), " "), describe(added.Container))
		switch {
		case p.kind != resizing:
			objections = append(objections, object(WouldNotRestore, "%s", what)...)
		case !isDefaulting:
			objections = append(objections, object(AdmissionAdds, "%s", what)...)
		}
	}
	return objections
}

// checkPlan objects if the write would now do something that the plan did not show.
func checkPlan(p *proposal) []Objection {
	if p.planned == nil || !p.changesPod() {
		return nil
	}
	isUnplanned := func(name string) bool { return !slices.Contains(p.planned.prediction.Restarts, name) }
	switch {
	case predict.ChangesSpec(p.planned.After, p.After):
		return object(PlanOutdated, "the API server would now store another size than the plan showed")
	case cluster.IsReady(p.Before) && slices.ContainsFunc(p.prediction.Restarts, isUnplanned):
		return object(PlanOutdated, "it would now restart a container, which the plan did not show")
	case p.prediction.MayEvict() && !p.planned.prediction.MayEvict():
		return object(PlanOutdated, "it would now evict other pods, which the plan did not show")
	default:
		return nil
	}
}

// checkUnchanged objects to a pod that has the size in its spec, and not in the kernel.
func checkUnchanged(p *proposal) []Objection {
	said := verdict.Of(p.evidence)
	if p.kind != resizing || p.prediction.Outcome != predict.Unchanged || said.Answer != verdict.NotEnforced {
		return nil
	}
	return object(KernelDiffers, "its spec has the size, but the kernel does not enforce that: %s", strings.Join(said.FindingLines(), "; "))
}

// checkRepair objects to a small resize that restarts anything, or that cannot be taken back.
func checkRepair(p *proposal) []Objection {
	switch {
	case p.kind != nudging:
		return nil
	case len(p.prediction.Restarts) > 0:
		return object(WouldRestart, "the resizePolicy of container %s restarts it", p.prediction.Restarts[0])
	case !kubelet.ResizeOf(p.Before).IsSettled():
		return object(BeingResized, "the pod is being resized")
	default:
		return nil
	}
}

func describe(container string) string {
	if container == "" {
		return "the pod"
	}
	return "container " + container
}
