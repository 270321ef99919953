package resize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

const (
	// signOfLife is how long an agent that nothing else shows is given to write a condition.
	signOfLife = 5 * time.Second
	// unwatchedPatience lets a silent agent come back.
	unwatchedPatience = 15 * time.Second
	// faultLasts lets a finding from before the resize end.
	faultLasts = 5 * time.Second
	// crashedLately is how soon after a crash a container is expected to crash again.
	crashedLately = time.Minute
)

// goal is what a write should lead to.
type goal struct {
	// before is the pod just before the write, and pod has the spec that was stored.
	before, pod *corev1.Pod
	// planned has the size that the plan showed.
	planned *corev1.Pod
	// restarts names the containers that may restart.
	restarts []string
	// mayPreempt says that a deferral is the scheduler's turn to make room, and no failure.
	mayPreempt bool
	// mayStayDown says that the pod was not Ready before the write, so that its proof can wait while it does not run.
	mayStayDown bool
	// wasResized says that this command has made the pod's generation.
	wasResized bool
	// since is when the proof began.
	since time.Time
}

func goalOf(sent *proposal, stored *corev1.Pod) goal {
	// A user who cannot see the node does not know of pods there with a negative priority.
	mayPreempt := sent.prediction.MayEvict() || (sent.Node == nil && sent.ServerVersion.Has(kubelet.SchedulerPreempts))
	return goal{
		before: sent.Before, pod: stored, planned: sent.After, restarts: predict.RestartsOf(sent.Before, sent.After), mayPreempt: mayPreempt,
		mayStayDown: !cluster.IsReady(sent.Before), wasResized: predict.ChangesSpec(sent.Before, stored),
	}
}

// checkNoOtherRestart fails if a container has ended that ran well before the write, and that the plan did not restart.
func (g *goal) checkNoOtherRestart(pod *corev1.Pod, now time.Time) error {
	for _, was := range kubelet.Containers(g.before) {
		if !was.RunsThroughout() || !was.IsRunning() || slices.Contains(g.restarts, was.Name) {
			continue
		}
		lastExit := was.LastExit()
		wasCrashing := lastExit != nil && lastExit.ExitCode != 0 && now.Sub(was.Status.State.Running.StartedAt.Time) < crashedLately
		is := containerNamed(pod, was.Name)
		exit := is.Status.State.Terminated
		hasSucceeded := exit != nil && exit.ExitCode == 0 && is.ID() == was.ID()
		if hasEnded := is.ID() != was.ID() || !is.IsRunning(); hasEnded && !wasCrashing && !hasSucceeded {
			return final{fmt.Errorf("container %s has ended or restarted, which the plan did not show", was.Name)}
		}
	}
	return nil
}

func isRunning(pod *corev1.Pod) bool {
	isDown := func(container kubelet.Container) bool { return container.RunsThroughout() && !container.IsRunning() }
	return pod.Status.Phase == corev1.PodRunning && !slices.ContainsFunc(kubelet.Containers(pod), isDown)
}

// prove waits for the verdict that `wait` goes by. The error says why the result is not a good one.
func (r *Resizer) prove(ctx context.Context, g *goal) (Result, error) {
	g.since = cmp.Or(g.since, time.Now())
	result := Unverified
	faultSince := time.Now()
	err := r.poll(ctx, g.pod.Name, func(ctx context.Context) error {
		known, err := r.evidenceFor(ctx, g)
		if err != nil {
			return err
		}
		if err := g.checkNoOtherRestart(known.Pod, known.Now); err != nil {
			result = Failed
			return err
		}
		said := verdict.Of(known).Verdict
		if said.Answer != verdict.NotEnforced {
			faultSince = time.Now()
		}
		result, err = g.judge(known, said)
		if time.Since(faultSince) >= faultLasts {
			return final{err}
		}
		return err
	})
	if errors.Is(err, errGone) || errors.Is(err, errOvertaken) || errors.Is(err, errInterrupted) {
		result = Failed
	}
	return result, err
}

// evidenceFor asks the node only where the API server has no good news, as `wait` does.
func (r *Resizer) evidenceFor(ctx context.Context, g *goal) (verdict.Evidence, error) {
	pod, err := r.rereadAtSize(ctx, g.pod)
	if err != nil {
		return verdict.Evidence{}, err
	}
	gatherer := evidence.NewGatherer(r.Cluster)
	known, err := gatherer.FromAPI(ctx, pod)
	known.IsJustResized = g.wasResized
	if err == nil && verdict.Of(known).Answer != verdict.Enforced {
		// The evidence says if the node gave no answer.
		_ = gatherer.AskNodes(ctx, []*verdict.Evidence{&known})
	}
	return known, err
}

// judge returns the result that a verdict gives now. The error is nil if that is one to stop waiting at.
func (g *goal) judge(known verdict.Evidence, said verdict.Verdict) (Result, error) {
	pod := known.Pod
	// A user who may look for the agent's pod need not wait for a sign of one.
	hasNoAgent := known.NothingCanAsk() && (known.Reading.NoAgent != nil || time.Since(g.since) >= signOfLife)
	hasKubeletsWord := pod.Spec.NodeName != "" && kubelet.ResizeOf(pod).IsSettled()
	switch {
	case said.Answer == verdict.Enforced:
		return Enforced, nil
	case said.Answer != verdict.CannotTell && said.Reason != verdict.NotRunning:
		return Failed, fmt.Errorf("the kernel does not enforce the size: %s: %s", cmp.Or(said.Reason, actuals.KernelMismatch), said.Message)
	case hasNoAgent && hasKubeletsWord:
		return NotAsked, nil
	case g.mayStayDown && !isRunning(pod):
		return NotRunning, nil
	}
	err := fmt.Errorf("the new size has not been seen in the kernel: %s", cmp.Or(said.Message, "the pod has not been checked"))
	if known.IsUnwatched() && time.Since(g.since) >= unwatchedPatience {
		return Unverified, final{err}
	}
	return Unverified, err
}
