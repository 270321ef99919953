package resize

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

const (
	// signOfLife is how long an agent that nothing else shows is given to write a condition.
	signOfLife = 3 * time.Second
	// agentPatience outlasts the time that an agent takes to confirm a wrong value.
	agentPatience = 45 * time.Second
	// faultLasts lets a finding from before the resize end.
	faultLasts = 5 * time.Second
)

// prove waits for an agent's verdict on a resize that kubelet calls done. The generation is one that this command has
// just made, so a condition about it is fresh, whatever the watchdog says.
func (r *Resizer) prove(ctx context.Context, resized *corev1.Pod) (Result, string) {
	status, _ := r.Cluster.Status(ctx)
	isInstalled := status != nil
	isWatched := fleet.LivenessOf(status, resized.Spec.NodeName, r.Cluster.Now()) == actuals.Checked
	start := time.Now()
	var faultSince time.Time
	var last verdict.Verdict
	err := r.poll(ctx, min(r.Timeout, agentPatience), resized, func(pod *corev1.Pod) (string, error) {
		var hasAgent bool
		gatherer := evidence.NewGatherer(r.Cluster)
		known, _ := gatherer.FromAPI(ctx, pod)
		known.IsJustResized = true
		_ = gatherer.AskNodes(ctx, []*verdict.Evidence{&known})
		last, hasAgent = verdict.Of(known).Verdict, !known.NothingCanAsk()
		isInstalled = isInstalled || hasAgent
		isFault := last.State == actuals.Drift
		if !isFault || faultSince.IsZero() {
			faultSince = time.Now()
		}
		isWorthWaiting := isWatched || hasAgent || (!r.hasNoAgent && time.Since(start) < signOfLife)
		switch {
		case last.Answer == verdict.Enforced || time.Since(faultSince) >= faultLasts:
			return "", nil
		case !isFault && (!isWorthWaiting || last.Source == verdict.FromCondition):
			return "", nil
		default:
			return "the agent has not confirmed the new size", nil
		}
	})
	_, isTimeUp := errors.AsType[*timeout](err)
	switch {
	case err != nil && !isTimeUp:
		return Failed, err.Error()
	case last.Answer == verdict.Enforced:
		return Enforced, "the kernel enforces the new size"
	case last.State == actuals.Drift:
		return Failed, "kubelet calls it done, but the agent finds " + string(last.Reason) + ": " + last.Message
	case isInstalled:
		return Unverified, strings.TrimSuffix("kubelet calls it done, but no agent has confirmed that in the kernel: "+last.Message, ": ")
	default:
		r.hasNoAgent = true
		return NotAsked, "kubelet calls it done; the kernel was not asked, as there is no agent"
	}
}
