package resize

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
)

// Result is what came of one pod's turn.
type Result string

// The results.
const (
	// Enforced means that the new size was seen in the kernel, and Skipped that the pod had it there already.
	Enforced Result = "Enforced"
	Skipped  Result = "Skipped"
	// NotAsked means that kubelet calls the resize done, and that there is nothing to ask the kernel with.
	NotAsked Result = "NotAsked"
	// Replaced means that the pod was evicted, and that a pod of the wanted size is Ready in its place.
	Replaced Result = "Replaced"
	// NotRunning is a pod that has the new spec, and no cgroup to prove it in yet. It gets another result after the last turn.
	NotRunning Result = "NotRunning"
	// Unverified means that there is an agent or should be one, and that it gave no verdict.
	Unverified Result = "Unverified"
	Failed     Result = "Failed"
)

// IsProved reports whether the pod is known to have the size, as well as it can be known.
func (r Result) IsProved() bool {
	return r == Enforced || r == Skipped || r == NotAsked || r == Replaced
}

// Resizer makes writes, one at a time.
type Resizer struct {
	Cluster *cluster.Cluster
	// Timeout is for each wait of each pod.
	Timeout time.Duration
	// Progress learns what is being waited for.
	Progress func(string)
}

// Apply gives each pod of a plan its turn, and tells done of each new result. It stops at the first that is not proved.
func (r *Resizer) Apply(ctx context.Context, plan *Plan, done func(*Step)) {
	stopsRun := func(step *Step) bool {
		return step.Result == Failed || (step.Result == Unverified && !plan.request.Force)
	}
	for _, step := range plan.Pods {
		result, err := r.takeTurn(ctx, step, plan.request.Force)
		plan.conclude(step, result, err)
		done(step)
		if stopsRun(step) {
			return
		}
	}
	// The pods that were down have had time to start, and the early ones time to go wrong.
	for _, step := range plan.Pods {
		wasJustProved := step == plan.Pods[len(plan.Pods)-1] && step.Result != NotRunning
		hasNothingToProve := step.goal.pod == nil || step.Result == Unverified
		if wasJustProved || hasNothingToProve {
			continue
		}
		step.goal.mayStayDown = false
		if result, err := r.prove(ctx, &step.goal); !result.IsProved() || step.Result == NotRunning {
			plan.conclude(step, result, err)
			done(step)
		}
		if stopsRun(step) {
			return
		}
	}
}

// takeTurn returns a pod's result. The error says why that is not a good one.
func (r *Resizer) takeTurn(ctx context.Context, step *Step, force bool) (Result, error) {
	if step.WillEvict() {
		return r.replace(ctx, step, step.Objections)
	}
	resize := &write{resizer: r, pod: step.planned.Before, force: force, propose: again(step.planned)}
	err := resize.run(ctx)
	step.IsChanged = len(step.Changes) > 0 && (err == nil || errors.Is(err, errUncertain))
	if err == nil {
		step.goal = goalOf(resize.sent, resize.stored)
		err = r.awaitKubelet(ctx, &step.goal)
	}
	switch failures := failuresIn(err); {
	case err == nil:
		return r.prove(ctx, &step.goal)
	case len(failures) == 0 || !step.CanEvict:
		return Failed, err
	default:
		result, evictErr := r.replace(ctx, step, failures)
		if evictErr != nil {
			return result, errors.Join(err, evictErr)
		}
		return result, nil
	}
}

// failuresIn returns why the guard or kubelet has refused a resize, or nil for any other error.
func failuresIn(err error) []Objection {
	if refusal, isKubelets := errors.AsType[kubeletRefused](err); isKubelets {
		return object(cmp.Or(refusal.obstacle, kubelet.Code(refusal.said.Reason)), "%s", refusal.said.Message)
	}
	objections, _ := errors.AsType[refused](err)
	return objections
}

// conclude gives a step its result, and the words for that.
func (p *Plan) conclude(step *Step, result Result, err error) {
	step.Result = result
	switch {
	case errors.Is(err, errGone) && p.request.IgnoreNotFound:
		step.Result = Skipped
		step.Message = err.Error()
	case err != nil:
		step.Message = err.Error()
	case result == Enforced && step.Outcome == predict.Unchanged:
		step.Result = Skipped
		step.Message = "it has that size already, and the kernel enforces it"
	default:
		step.Message = map[Result]string{
			Enforced:   "the kernel enforces the new size",
			NotAsked:   "kubelet calls it done; the kernel was not asked, as there is no agent",
			NotRunning: "it has the new spec, and is proved after the others, once it runs",
			Replaced:   "it was evicted, and " + step.Replacement + " is ready at the new size",
		}[result]
	}
}
