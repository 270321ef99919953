package resize

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// replace evicts a pod that some failures keep from being resized. It waits until a new one is Ready in its place, and proves that.
func (r *Resizer) replace(ctx context.Context, step *Step, failures []Objection) (Result, error) {
	planned := step.planned
	var siblings cluster.Replicas
	eviction := &write{resizer: r, pod: planned.Before}
	eviction.propose = func(ctx context.Context, facts *facts, known verdict.Evidence) (*proposal, error) {
		pod := known.Pod
		if predict.ChangesSpec(planned.Before, pod) && predict.ChangesSpec(planned.After, pod) {
			return nil, final{errOvertaken}
		}
		owners, err := r.Cluster.OwnersOf(ctx, pod)
		if err != nil {
			return nil, err
		}
		if siblings, err = r.siblingsOf(ctx, pod, owners); err != nil {
			return nil, err
		}
		input := predict.Input{Before: pod, After: planned.asked, Report: known.Reading.Report}
		return facts.evictionFor(ctx, &proposal{evidence: known, asked: planned.asked, Input: input, owners: owners, planned: planned}, failures)
	}
	switch err := eviction.run(ctx); {
	case errors.Is(err, errUncertain):
		step.IsEvicted = true
		return Failed, fmt.Errorf("it may have been evicted: %w", err)
	case err != nil:
		return Failed, fmt.Errorf("it was not evicted: %w", err)
	}
	step.IsChanged = false
	step.IsEvicted = true
	next, err := r.awaitReplacement(ctx, eviction.sent, siblings.Pods)
	if err != nil {
		return Failed, fmt.Errorf("it was evicted, but %w", err)
	}
	step.goal = goal{before: next, pod: next}
	if result, err := r.prove(ctx, &step.goal); err != nil {
		return result, fmt.Errorf("it was evicted, and for its replacement %s, %w", next.Name, err)
	}
	step.Replacement = next.Name
	return Replaced, nil
}

// siblingsOf returns the pods of a pod's own controller. During a rollout, a new pod of another ReplicaSet is no replacement.
func (r *Resizer) siblingsOf(ctx context.Context, pod *corev1.Pod, owners cluster.Owners) (cluster.Replicas, error) {
	return r.Cluster.ReplicasOf(ctx, pod, owners.Nearest())
}

// awaitReplacement returns a Ready sibling that is not among some earlier ones.
func (r *Resizer) awaitReplacement(ctx context.Context, eviction *proposal, earlier []*corev1.Pod) (next *corev1.Pod, err error) {
	isNewAndReady := func(pod *corev1.Pod) bool {
		return isAvailable(pod) && !slices.ContainsFunc(earlier, func(old *corev1.Pod) bool { return old.UID == pod.UID })
	}
	err = r.poll(ctx, eviction.Before.Name, func(ctx context.Context) error {
		now, err := r.siblingsOf(ctx, eviction.Before, eviction.owners)
		i := slices.IndexFunc(now.Pods, isNewAndReady)
		switch {
		case err != nil:
			return err
		case i < 0:
			return errors.New("no replacement is Ready")
		case !hasSizes(now.Pods[i], eviction.asked):
			return final{fmt.Errorf("its replacement %s has another size", now.Pods[i].Name)}
		default:
			next = now.Pods[i]
			return nil
		}
	})
	return next, err
}
