package resize

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// lastLookPatience is how long it may take, after an interrupt, to learn whether a write has landed.
const lastLookPatience = 3 * time.Second

var (
	// errGone and errOvertaken mean that the pod is no longer the one that a step was planned for.
	errGone      = errors.New("the pod has been deleted or has ended")
	errOvertaken = errors.New("something else has resized the pod meanwhile")
	// errUncertain means that a write got no answer, and can still land.
	errUncertain = errors.New("it is not known whether the API server has stored the change")
)

// write is the one way in which this package changes a pod.
type write struct {
	resizer *Resizer
	// pod is the pod as it was planned.
	pod   *corev1.Pod
	force bool
	// propose returns the write for the pod as it is now.
	propose func(ctx context.Context, facts *facts, known verdict.Evidence) (*proposal, error)

	// sent is the last proposal that has passed the guard. isOpen says that a request got no answer, and can still land.
	sent   *proposal
	isOpen bool
	// stored is the pod after the write.
	stored *corev1.Pod
}

// run gathers the facts anew, asks the guard, and sends the write. It does all that again after a failure that may pass.
func (w *write) run(ctx context.Context) error {
	err := w.resizer.poll(ctx, w.pod.Name, w.try)
	if err == nil || !w.isOpen {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLookPatience)
	defer cancel()
	if _, hasLanded, _ := w.look(ctx); hasLanded {
		return nil
	}
	if w.isOpen {
		return fmt.Errorf("%w: %w", errUncertain, err)
	}
	return err
}

// look reads the pod, and learns from it what has become of an earlier request.
func (w *write) look(ctx context.Context) (current *corev1.Pod, hasLanded bool, err error) {
	current, err = w.resizer.reread(ctx, w.pod)
	switch {
	case w.sent == nil:
		return current, false, err
	case w.sent.kind == evicting:
		return current, errors.Is(err, errGone), err
	case errors.Is(err, errGone):
		w.isOpen = false
		return nil, false, err
	case err != nil:
		return nil, false, err
	}
	// A resize names the version that it is for, so it cannot land on a later one.
	w.isOpen = w.isOpen && current.ResourceVersion == w.sent.Before.ResourceVersion
	w.stored = current
	return current, hasChanges(current, changesOf(w.sent.Before, w.sent.asked)), nil
}

func (w *write) try(ctx context.Context) error {
	current, hasLanded, err := w.look(ctx)
	if hasLanded {
		return nil
	}
	if err != nil {
		return err
	}
	proposed, err := w.gather(ctx, current)
	if err != nil {
		return err
	}
	switch objections := refused(standing(guard(proposed), w.force)); {
	case ctx.Err() != nil:
		// What an interrupt has cut short is no reason for a write, nor against one.
		return ctx.Err()
	case len(objections) == 0:
		return w.send(ctx, proposed)
	case objections.mayPass() || proposed.kind == takingBack:
		// The condition may still list a value that the small resize has mended.
		return objections
	default:
		return final{objections}
	}
}

func (w *write) gather(ctx context.Context, current *corev1.Pod) (*proposal, error) {
	source := w.resizer.Cluster
	source.ForgetOwners()
	gatherer := evidence.NewGatherer(source)
	known, readErr := gatherer.FromAPI(ctx, current)
	// The evidence says if the node gave no answer, and the guard goes by that.
	_ = gatherer.AskWholeNodes(ctx, []*verdict.Evidence{&known})
	facts := newFacts(source)
	proposed, err := w.propose(ctx, facts, known)
	if err != nil {
		return nil, err
	}
	if proposed.kind == takingBack {
		readErr = nil
	}
	if err := facts.missingRight(); err != nil {
		return nil, final{err}
	}
	return proposed, readErr
}

func (w *write) send(ctx context.Context, proposed *proposal) (err error) {
	w.sent = proposed
	switch {
	case proposed.kind == evicting:
		err = w.resizer.Cluster.Evict(ctx, proposed.Before)
	case predict.ChangesSpec(proposed.Before, proposed.asked):
		w.stored, err = w.resizer.Cluster.Resize(ctx, proposed.asked, false)
	default:
		w.stored = proposed.Before
	}
	switch {
	case err == nil:
		return nil
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		return fmt.Errorf("a PodDisruptionBudget does not allow its eviction: %w", err)
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), apierrors.IsTooManyRequests(err):
		// The next look shows what has happened to the pod.
		return err
	case isRefusal(err):
		return final{err}
	default:
		w.isOpen = true
		return err
	}
}

// hasChanges reports whether a pod has each value that some changes set.
func hasChanges(pod *corev1.Pod, changes []Change) bool {
	sizes := sizesOf(pod)
	for _, change := range changes {
		if !has(sizes[change.Container], change.set()) {
			return false
		}
	}
	return true
}

// reread returns a pod as it is now.
func (r *Resizer) reread(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	current, err := r.Cluster.Pod(ctx, pod.Namespace, pod.Name)
	if apierrors.IsNotFound(err) || (err == nil && (current.UID != pod.UID || verdict.IsEnding(current))) {
		return nil, final{errGone}
	}
	return current, err
}

// rereadAtSize is reread for a pod whose spec must still have the same size.
func (r *Resizer) rereadAtSize(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	current, err := r.reread(ctx, pod)
	if err == nil && predict.ChangesSpec(pod, current) {
		return nil, final{errOvertaken}
	}
	return current, err
}

// again returns a function that makes a planned proposal anew, for the pod as it is at its turn.
func again(planned *proposal) func(context.Context, *facts, verdict.Evidence) (*proposal, error) {
	return func(ctx context.Context, facts *facts, known verdict.Evidence) (*proposal, error) {
		if predict.ChangesSpec(planned.Before, known.Pod) {
			return nil, final{errOvertaken}
		}
		asked := planned.asked.DeepCopy()
		asked.ResourceVersion = known.Pod.ResourceVersion
		proposed, err := facts.propose(ctx, planned.kind, known, asked)
		if err != nil {
			return nil, err
		}
		proposed.planned = planned
		return proposed, facts.predict(ctx, proposed)
	}
}
