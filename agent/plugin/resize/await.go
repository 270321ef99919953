package resize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// awaitKubelet waits until kubelet calls a resize done. A pod that was Ready and is restarted must also be Ready again.
func (r *Resizer) awaitKubelet(ctx context.Context, g *goal) error {
	if predict.ChangesSpec(g.planned, g.pod) {
		return errors.New("the pod now has another size than the plan showed, as admission or another writer has changed it")
	}
	return r.poll(ctx, g.pod.Name, func(ctx context.Context) error {
		pod, err := r.rereadAtSize(ctx, g.pod)
		if err != nil || pod.Spec.NodeName == "" {
			return err
		}
		return cmp.Or(g.checkResize(pod, r.Cluster.Now()), g.checkReadyAgain(pod))
	})
}

// kubeletRefused is kubelet's word that it cannot make a resize, at least for now.
type kubeletRefused struct {
	said     verdict.Verdict
	obstacle kubelet.Code
}

func (k kubeletRefused) Error() string { return fmt.Sprintf("%s: %s", k.said.Reason, k.said.Message) }

func (g *goal) checkResize(pod *corev1.Pod, now time.Time) error {
	state := kubelet.ResizeOf(pod)
	said, _ := verdict.Resizing(pod, now)
	isPreempting := g.mayPreempt && state.Pending != nil && state.Pending.Reason == corev1.PodReasonDeferred
	hasRefused := (state.Pending != nil || said.State == actuals.Drift) && verdict.HasAnswered(pod)
	refusal := kubeletRefused{said: said, obstacle: cmp.Or(state.Pending, state.InProgress).Obstacle()}
	switch {
	case hasRefused && isPreempting:
		return refusal
	case hasRefused:
		return final{refusal}
	case !state.IsSettled():
		return errors.New(cmp.Or(said.FindingLines()[0], "kubelet has not finished the resize"))
	case pod.Status.ObservedGeneration == 0 && kubelet.SpecAhead(pod):
		// Up to 1.33 only the sizes show whether kubelet has seen the spec.
		return errors.New("kubelet has not yet reported on the new spec")
	default:
		return nil
	}
}

func (g *goal) checkReadyAgain(pod *corev1.Pod) error {
	if len(g.restarts) == 0 || !cluster.IsReady(g.before) {
		return nil
	}
	for _, name := range g.restarts {
		if now := containerNamed(pod, name); !now.IsRunning() || now.ID() == containerNamed(g.before, name).ID() {
			return fmt.Errorf("container %s has not started again", name)
		}
	}
	if !cluster.IsReady(pod) {
		return errors.New("it is not Ready again")
	}
	return nil
}

func containerNamed(pod *corev1.Pod, name string) kubelet.Container {
	for _, container := range kubelet.Containers(pod) {
		if container.Name == name {
			return container
		}
	}
	return kubelet.Container{}
}
