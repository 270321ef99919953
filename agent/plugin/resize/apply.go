package resize

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// Result is what came of one pod's turn.
type Result string

// The results.
const (
	// Enforced means that an agent has seen the new size in the kernel.
	Enforced Result = "Enforced"
	// NotAsked means that kubelet calls the resize done, and that there is no agent to ask the kernel.
	NotAsked Result = "NotAsked"
	// Unverified is the same where Actuary is installed, and its agent gave no verdict.
	Unverified Result = "Unverified"
	// Replaced means that the pod was evicted, and that a pod of the wanted size is ready in its place.
	Replaced Result = "Replaced"
	// Skipped is a pod that had the size already.
	Skipped Result = "Skipped"
	Failed  Result = "Failed"
)

// Resizer makes resizes, one at a time.
type Resizer struct {
	Cluster *cluster.Cluster
	// Timeout is for each step of each pod.
	Timeout time.Duration
	// Progress learns what is being waited for.
	Progress func(string)

	// hasNoAgent says that an earlier pod got no sign of an agent, so that a later one need not wait for one.
	hasNoAgent bool
}

// Apply resizes the pods of a plan in their order, and tells done of each. It stops at the first that fails.
func (r *Resizer) Apply(ctx context.Context, plan *Plan, done func(*Pod)) {
	for _, pod := range plan.Pods {
		pod.Result, pod.Message = r.apply(ctx, pod)
		done(pod)
		if pod.Result == Failed {
			return
		}
	}
}

func (r *Resizer) apply(ctx context.Context, pod *Pod) (Result, string) {
	if pod.Outcome == predict.Unchanged {
		return Skipped, "it has that size already"
	}
	if pod.WillEvict() {
		return r.replace(ctx, pod)
	}
	before := pod.input.Before
	resized, err := r.write(ctx, before, pod.input.After)
	pod.IsChanged = len(pod.Changes) > 0 && (err == nil || errors.Is(err, errUncertain))
	if err == nil {
		if before.Status.Phase != corev1.PodRunning {
			return NotAsked, "it is not running yet, and will start at the new size"
		}
		err = r.awaitKubelet(ctx, resized, restartedIn(before, pod.Restarts))
	}
	_, isKubeletsAnswer := errors.AsType[*refusal](err)
	switch {
	case isKubeletsAnswer && pod.CanEvict:
		return r.replace(ctx, pod)
	case err != nil:
		return Failed, err.Error()
	default:
		return r.prove(ctx, resized)
	}
}

// errUncertain means that a write got no answer, and that the pod could not be read afterwards.
var errUncertain = errors.New("it is not known whether the API server has stored the change")

// write gives a pod the sizes of wanted, unless someone else has changed its spec since it was read as before.
func (r *Resizer) write(ctx context.Context, before, wanted *corev1.Pod) (resized *corev1.Pod, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// An interrupt must not leave it unknown whether the pod was changed.
	ctx = context.WithoutCancel(ctx)
	wanted = wanted.DeepCopy()
	isUncertain := false
	tries := wait.Backoff{Steps: 6, Duration: 100 * time.Millisecond, Factor: 2}
	err = retry.OnError(tries, mayPass, func() error {
		current, err := r.reread(ctx, before)
		if isUncertain && errors.Is(err, errOvertaken) {
			// The last try may have been stored after all.
			resized, err = r.reread(ctx, wanted)
			return err
		}
		if err != nil {
			return err
		}
		wanted.ResourceVersion = current.ResourceVersion
		resized, err = r.Cluster.Resize(ctx, wanted, false)
		isUncertain = err != nil && mayPass(err) && !apierrors.IsConflict(err)
		return err
	})
	if err != nil && isUncertain && !errors.Is(err, errOvertaken) {
		return nil, fmt.Errorf("%w: %w", errUncertain, err)
	}
	return resized, err
}

// mayPass reports whether a failure is no refusal, so that trying again may cure it.
func mayPass(err error) bool {
	return !errors.Is(err, errOvertaken) && !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) && !apierrors.IsBadRequest(err)
}

// errOvertaken means that the pod is no longer the one that a step was planned for.
var errOvertaken = errors.New("something else has resized or deleted the pod meanwhile")

// reread returns a pod as it is now, if it still has the same size in its spec.
func (r *Resizer) reread(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	current, err := r.Cluster.Pod(ctx, pod.Namespace, pod.Name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, errOvertaken
	case err != nil:
		return nil, err
	case current.UID != pod.UID || current.DeletionTimestamp != nil || len(changesOf(pod, current)) > 0:
		return nil, errOvertaken
	default:
		return current, nil
	}
}

// refusal is kubelet's word that it cannot make a resize, at least for now.
type refusal struct{ verdict verdict.Verdict }

func (r *refusal) Error() string { return fmt.Sprintf("%s: %s", r.verdict.Reason, r.verdict.Message) }

// restartedIn returns the IDs that the named containers have before they restart.
func restartedIn(pod *corev1.Pod, names []string) []string {
	var ids []string
	for _, container := range kubelet.Containers(pod) {
		if slices.Contains(names, container.Name) {
			ids = append(ids, container.ID())
		}
	}
	return ids
}

// awaitKubelet waits until kubelet calls a resize done, and the containers with some IDs run anew.
func (r *Resizer) awaitKubelet(ctx context.Context, resized *corev1.Pod, oldIDs []string) error {
	wasRestarted := map[string]bool{}
	for _, container := range kubelet.Containers(resized) {
		wasRestarted[container.Name] = slices.Contains(oldIDs, container.ID())
	}
	return r.poll(ctx, r.Timeout, resized, func(pod *corev1.Pod) (waitingFor string, err error) {
		said, isResizing := verdict.Resizing(pod, r.Cluster.Now())
		switch {
		case isResizing && said.Reason != actuals.ResizeInProgress && verdict.HasAnswered(pod):
			return "", &refusal{said}
		case isResizing:
			return said.FindingLines()[0], nil
		case pod.Status.ObservedGeneration == 0 && kubelet.SpecAhead(pod):
			// Up to 1.33 only the sizes show whether kubelet has seen the spec.
			return "kubelet has not yet reported on the new spec", nil
		}
		for _, container := range kubelet.Containers(pod) {
			if wasRestarted[container.Name] && (!container.IsRunning() || slices.Contains(oldIDs, container.ID())) {
				return "container " + container.Name + " has not started again", nil
			}
		}
		return "", nil
	})
}

// timeout is a wait that has run out, with what it was waiting for.
type timeout struct {
	after      time.Duration
	waitingFor string
}

func (t *timeout) Error() string { return fmt.Sprintf("after %s, %s", t.after, t.waitingFor) }

// poll reads a pod until check has nothing to wait for.
func (r *Resizer) poll(ctx context.Context, patience time.Duration, pod *corev1.Pod, check func(*corev1.Pod) (waitingFor string, err error)) error {
	return r.until(ctx, patience, pod.Name, func() (string, error) {
		current, err := r.reread(ctx, pod)
		switch {
		case errors.Is(err, errOvertaken):
			return "", err
		case err != nil:
			// The API server may be back in a moment.
			return err.Error(), nil //nolint:nilerr // It is what the wait is for.
		default:
			return check(current)
		}
	})
}

// until calls check, ever less often, until that has nothing to wait for.
func (r *Resizer) until(ctx context.Context, patience time.Duration, subject string, check func() (waitingFor string, err error)) error {
	const firstPause = 100 * time.Millisecond
	deadline := time.Now().Add(patience)
	for pause := firstPause; ; pause = min(2*pause, time.Second) {
		waitingFor, err := check()
		if err != nil || waitingFor == "" {
			return err
		}
		if time.Now().After(deadline) {
			return &timeout{after: patience, waitingFor: waitingFor}
		}
		r.Progress(subject + ": " + waitingFor)
		select {
		case <-ctx.Done():
			return errors.New("interrupted while " + waitingFor)
		case <-time.After(pause):
		}
	}
}
