// Package resize changes the size of pods with the user's own rights. It also repairs a pod's cgroups, by a small resize and back.
//
// Every write takes one way: plan, guard, apply, verdict. The guard is asked when the plan is made, and again just before the write.
package resize

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/cpu"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// Plan is a resize of some pods, as `actuary resize -o json` prints it.
type Plan struct {
	// Pods is in the order in which they are resized.
	Pods []*Step `json:"pods"`

	request Request
	// missingRight is set if the user may not resize.
	missingRight error
}

// Step is one pod's part in a Plan.
type Step struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Node      string    `json:"node,omitempty"`
	// Changes is what the API server will store, with all that admission adds.
	Changes []Change `json:"changes,omitempty"`
	predict.Prediction
	// Shares has the part of the node that each container is sure of under contention, before and after.
	Shares []cpu.ShareChange `json:"shares,omitempty"`
	// Objections has what speaks against the resize.
	Objections []Objection `json:"objections,omitempty"`
	// CanEvict says that the request allows eviction, and that nothing speaks against it. Otherwise NotEvicted may say why.
	CanEvict   bool        `json:"canEvict,omitempty"`
	NotEvicted []Objection `json:"notEvicted,omitempty"`
	// Result is empty until the pod has had its turn. Message says more about it.
	Result  Result `json:"result,omitempty"`
	Message string `json:"message,omitempty"`
	// IsChanged says that the pod has or may have the new spec, whatever came of that.
	IsChanged bool `json:"changed,omitempty"`
	// IsEvicted says that the pod was or may have been evicted, and Replacement names the pod that was proved in its place.
	IsEvicted   bool   `json:"evicted,omitempty"`
	Replacement string `json:"replacement,omitempty"`

	planned *proposal
	// goal is what its turn has left to be proved.
	goal goal
}

// WillEvict reports whether the pod is to be evicted without trying a resize.
func (s *Step) WillEvict() bool { return s.CanEvict && len(s.Objections) > 0 }

// IsRefused reports whether the guard stops the step.
func (s *Step) IsRefused(force bool) bool {
	return !s.CanEvict && len(standing(s.Objections, force)) > 0
}

// Refused returns the steps for which the plan must not be applied.
func (p *Plan) Refused(force bool) []*Step {
	return slices.DeleteFunc(slices.Clone(p.Pods), func(step *Step) bool { return !step.IsRefused(force) })
}

// MissingRight returns an error that names the right to resize, if the user lacks it.
func (p *Plan) MissingRight() error { return p.missingRight }

// PlanFor predicts a resize of the selected pods, and asks the guard about each. It changes nothing.
func PlanFor(ctx context.Context, source *cluster.Selected, request Request) (*Plan, error) {
	pods, err := gatherSelected(ctx, source)
	if err != nil {
		return nil, err
	}
	// Mending the pods that are down is the usual job, and it costs the workload nothing.
	slices.SortStableFunc(pods, func(a, b *verdict.Evidence) int { return compareAvailability(a.Pod, b.Pod) })
	facts := newFacts(source.Cluster)
	facts.sendsNoWrite = request.IsClientDryRun
	proposals := make([]*proposal, len(pods))
	asking, askingCtx := errgroup.WithContext(ctx)
	asking.SetLimit(cluster.MostAtOnce)
	for i, known := range pods {
		asking.Go(func() (err error) {
			proposals[i], err = request.propose(askingCtx, facts, *known)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	plan := &Plan{request: request, missingRight: facts.missingRight()}
	earlier := earlierSteps{}
	for _, proposed := range proposals {
		step, err := request.stepFor(ctx, facts, proposed, earlier)
		if err != nil {
			return nil, err
		}
		plan.Pods = append(plan.Pods, step)
	}
	return plan, nil
}

// gatherSelected returns the evidence on the selected pods that have not ended.
func gatherSelected(ctx context.Context, source *cluster.Selected) ([]*verdict.Evidence, error) {
	gatherer := evidence.NewGatherer(source)
	pods, err := gatherer.Selected(ctx, source)
	pods = slices.DeleteFunc(pods, func(known *verdict.Evidence) bool { return verdict.IsEnding(known.Pod) })
	if err != nil || len(pods) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("%w for %s that has not ended", ErrNoPods, source))
	}
	// Each pod's evidence says if its node gave no answer, and the guard goes by that.
	_ = gatherer.AskWholeNodes(ctx, pods)
	return pods, nil
}

func compareAvailability(a, b *corev1.Pod) int {
	switch {
	case isAvailable(a) == isAvailable(b):
		return 0
	case isAvailable(a):
		return 1
	default:
		return -1
	}
}

// earlierSteps has, for each pod that a plan has changed so far, what it will then be.
type earlierSteps map[types.UID]*corev1.Pod

// stepFor judges a proposal as it will stand when the earlier steps are done, and adds it to those.
func (r Request) stepFor(ctx context.Context, facts *facts, proposed *proposal, earlier earlierSteps) (*Step, error) {
	pod := proposed.Before
	proposed.earlier = earlier
	if err := facts.predict(ctx, proposed); err != nil {
		return nil, err
	}
	step := &Step{
		Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName,
		Changes: changesOf(pod, proposed.After), Prediction: proposed.prediction, Objections: guard(proposed), planned: proposed,
	}
	if proposed.Report != nil && !step.Fails() {
		step.Shares = cpu.SharesAfter(proposed.Report, proposed.After)
	}
	if r.OrEvict && step.Outcome != predict.Unchanged {
		eviction, err := facts.evictionFor(ctx, proposed, step.Objections)
		if err != nil {
			return nil, err
		}
		step.NotEvicted = guard(eviction)
		step.CanEvict = len(step.NotEvicted) == 0
	}
	if step.Outcome != predict.Unchanged && (!step.Fails() || step.CanEvict) {
		// With no status, its allocation is its spec.
		earlier[pod.UID] = &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: proposed.After.Spec}
	}
	return step, nil
}
