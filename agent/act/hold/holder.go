// Package hold keeps autoscalers from removing a node that only looks idle.
package hold

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/act/hold/grant"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/publish/events"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/track/state"
)

// maxNamed is how many of a hold's pods the annotation names.
const maxNamed = 5

// Config says when and how to hold.
type Config struct {
	// Against is empty for no holds.
	Against []actuals.Autoscaler
	// DryRun decides, logs and counts, but writes no hold.
	DryRun bool
	// Selector picks the pods that can cause a hold.
	Selector labels.Selector
	// Threshold is how much larger their replacements must be.
	Threshold actuals.Amounts
	// Longest is how long one pod can hold the node, and Lease how long Karpenter's hold outlasts the agent.
	Longest, Lease time.Duration
	// Self is the agent's own pod.
	Self types.NamespacedName
}

// writesFor reports whether holds against an autoscaler are really made.
func (c Config) writesFor(autoscaler actuals.Autoscaler) bool {
	return !c.DryRun && slices.Contains(c.Against, autoscaler)
}

// Status is the hold that is in force, or would be but for a dry run.
type Status struct {
	// Reason is "" if there is none, as during a release.
	Reason actuals.Reason
	Since  time.Time
	DryRun bool
	// Err is why the hold is not as it should be.
	Err error
	// Published is for the Node's annotation. It is nil if there is no hold, and is there during a release too.
	Published *actuals.Hold
}

// Holder makes and releases holds. It is not safe for concurrent use.
type Holder struct {
	config   Config
	targets  []target
	state    *state.File
	recorder *events.Recorder
	log      *slog.Logger

	status Status
	// cause is nil if there is none.
	cause      *cause
	ages       *ages
	drift      drift
	hasDecided bool
	// grant is the last that was seen on the Node.
	grant grant.Grant
	// told has the pods that have had their Event for this hold.
	told map[types.UID]bool
}

// New returns a Holder. With no autoscaler in its config it only releases what an earlier agent held.
func New(config Config, api API, file *state.File, recorder *events.Recorder, log *slog.Logger) *Holder {
	return &Holder{
		config: config, targets: newTargets(config, api), state: file, recorder: recorder, log: log,
		ages: newAges(config, file), drift: drift{api: api, log: log},
	}
}

// Update brings the holds into line with a report. self is the agent's own pod, or nil. Without the pods it changes nothing.
func (h *Holder) Update(ctx context.Context, r *track.Result, self *corev1.Pod) Status {
	if !r.Sees.API {
		return h.status
	}
	hold := h.decide(ctx, r, self, time.Now())
	status := Status{DryRun: h.config.DryRun, Published: hold}
	var want mark
	if hold != nil && !hold.Released {
		want = mark{Reason: hold.Reason, Since: hold.Since, Until: hold.Until}
		status.Reason = hold.Reason
		status.Since = hold.Since
	}
	for _, target := range h.targets {
		status.Err = errors.Join(status.Err, target.update(ctx, want, r, self))
	}
	if status.Err != nil && h.status.Err == nil && ctx.Err() == nil {
		h.log.Warn("cannot update the hold; will keep trying", "error", status.Err)
	}
	h.status = status
	return status
}

// decide returns the hold that there should be, or nil, and announces how that differs from the last.
func (h *Holder) decide(ctx context.Context, r *track.Result, self *corev1.Pod, now time.Time) *actuals.Hold {
	if r.Node != nil {
		h.grant, _ = grant.On(r.Node)
	}
	// An earlier agent's hold goes on, and is not announced again.
	inherited := !h.hasDecided && !h.state.HoldSince.IsZero() && len(h.config.Against) > 0
	h.hasDecided = true
	shrunk := h.config.shrunkIn(r)
	if inherited {
		h.inherit(shrunk, now)
	}
	before := h.cause
	h.follow(r, shrunk, now)
	if h.cause != nil && slices.Contains(h.config.Against, actuals.Karpenter) {
		h.drift.ask(ctx, r.Node)
	}
	hold := h.holdAt(now)
	if !inherited {
		h.announceChange(self, h.status.Published, hold, before)
	}
	h.tellPods(hold, inherited)
	return hold
}

// inherit takes over an earlier agent's hold, whose pods may be out of sight.
func (h *Holder) inherit(shrunk []*track.JudgedPod, now time.Time) {
	if len(h.state.Causes) == 0 {
		for _, pod := range shrunk {
			h.ages.begin(pod.UID, h.state.HoldSince)
		}
	}
	// A time in the future is from before the clock jumped back.
	if h.state.HoldSince.After(now) {
		h.state.HoldSince = now.UTC().Truncate(time.Second)
	}
	newest := slices.MaxFunc(append(slices.Collect(maps.Values(h.state.Causes)), h.state.HoldSince), time.Time.Compare)
	h.cause = &cause{endsAt: now.Add(newest.Sub(now) + h.config.Longest)}
}

// follow updates the cause, and when the hold began.
func (h *Holder) follow(r *track.Result, shrunk []*track.JudgedPod, now time.Time) {
	found := h.config.causeOf(slices.DeleteFunc(slices.Clone(shrunk), h.ages.isSpent))
	// What was not seen has not gone.
	if found == nil && h.cause != nil && h.cause.isHiddenIn(r) && now.Before(h.cause.endsAt) {
		return
	}
	h.ages.update(r, shrunk, found)
	h.cause = found
	if found == nil {
		h.state.HoldSince = time.Time{}
		return
	}
	found.endsAt = h.ages.endOf(found)
	if h.state.HoldSince.IsZero() {
		h.state.HoldSince = now.UTC().Truncate(time.Second)
	}
}

func (h *Holder) holdAt(now time.Time) *actuals.Hold {
	if h.cause == nil || h.drift.isDrifted {
		return nil
	}
	left := h.cause.endsAt.Sub(now)
	hold := &actuals.Hold{
		Against: h.config.Against, Reason: Shrunk, Extra: h.cause.extra, Pods: []actuals.PodName{},
		Since: h.state.HoldSince, Until: now.Add(left).UTC().Round(time.Second), DryRun: h.config.DryRun, Released: h.grant.InForce(now),
	}
	for _, pod := range h.cause.pods[:min(len(h.cause.pods), maxNamed)] {
		hold.Pods = append(hold.Pods, actuals.PodName{UID: pod.UID})
	}
	hold.Omitted = len(h.cause.pods) - len(hold.Pods)
	return hold
}

func (h *Holder) announceChange(self *corev1.Pod, before, hold *actuals.Hold, causeBefore *cause) {
	var reason, message string
	switch {
	case before == nil && hold == nil:
		return
	case before == nil:
		reason = "HoldStarted"
		message = "holding the node: " + h.cause.String()
	case hold == nil && h.cause != nil:
		reason = "HoldReleased"
		message = "releasing the node: it has drifted, and Karpenter must be free to replace it"
	case hold == nil && time.Now().Before(causeBefore.endsAt):
		reason = "HoldReleased"
		message = "releasing the node: the cause has gone"
	case hold == nil:
		reason = "HoldExpired"
		message = fmt.Sprintf("releasing the node after the longest hold, %s, though %s", h.config.Longest, causeBefore)
	case hold.Released == before.Released:
		return
	case hold.Released:
		reason = "HoldLifted"
		message = "lifting the hold until " + h.grant.Until.Format(time.RFC3339) + ": the controller has found room for the node's pods"
	default:
		reason = "HoldResumed"
		message = "holding the node again: the controller's grant has ended"
	}
	message = h.qualified(message)
	h.log.Info(message, "reason", reason)
	if self != nil {
		h.recorder.Record(observation.PodRef{Namespace: self.Namespace, Name: self.Name, UID: self.UID}, corev1.EventTypeNormal, reason, message)
	}
}

// tellPods gives an Event to each pod that has become a cause of the hold, unless an earlier agent has.
func (h *Holder) tellPods(hold *actuals.Hold, inherited bool) {
	if hold == nil {
		h.told = nil
		return
	}
	told := make(map[types.UID]bool, len(h.cause.pods))
	for _, pod := range h.cause.pods {
		told[pod.UID] = true
		if h.told[pod.UID] || inherited {
			continue
		}
		extra := extraOf(pod)
		h.recorder.Record(pod.Ref(), corev1.EventTypeNormal, "HoldsNode", h.qualified(fmt.Sprintf(
			"autoscalers are kept from removing this pod's node, until %s at the latest: if the pod were created again, it would need an extra %s of CPU and %s of memory",
			hold.Until.Format(time.RFC3339), extra.CPU, extra.Memory)))
	}
	h.told = told
}

func (h *Holder) qualified(message string) string {
	if h.config.DryRun {
		return "dry run: " + message
	}
	return message
}
