// Package hold keeps autoscalers from removing a node that only looks idle.
package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/events"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/loop"
	"github.com/kube-actuary/actuary/agent/internal/state"
)

// The pace of writes to each object is that of the Node's other annotations.
const (
	burst      = 3
	writeEvery = 10 * time.Second
)

// Config says when and how to hold.
type Config struct {
	Karpenter, ClusterAutoscaler bool
	// DryRun decides, logs and counts, but writes no hold.
	DryRun bool
	// Selector picks the pods that can cause a hold.
	Selector labels.Selector
	// Threshold is how much larger their replacements must be.
	Threshold actuals.Amounts
	// Longest is how long one cause can hold the node, and Lease how long Karpenter's hold outlasts the agent.
	Longest, Lease time.Duration
	// Self is the agent's own pod.
	Self types.NamespacedName
}

// Annotator writes holds. Each write fails unless the object is still at ifVersion.
type Annotator interface {
	AnnotateNode(ctx context.Context, annotations kube.Annotations, ifVersion string) (version string, err error)
	AnnotatePod(ctx context.Context, pod types.NamespacedName, annotations kube.Annotations, ifVersion string) (version string, err error)
}

// Status is the hold that is in force, or would be but for a dry run.
type Status struct {
	// Reason is "" if there is none.
	Reason Reason
	Since  time.Time
	DryRun bool
	// Err is why the hold is not as it should be.
	Err error
}

// Holder makes and releases holds. It is not safe for concurrent use.
type Holder struct {
	config    Config
	annotator Annotator
	state     *state.File
	recorder  *events.Recorder
	log       *slog.Logger

	node, pod target
	status    Status
	// since has a reading of the monotonic clock, so no jump of the wall clock can stretch a hold.
	since time.Time
}

// target is an object that holds are written to.
type target struct {
	limiter *rate.Limiter
	// version is from our last write. An older copy of the object does not show that write.
	version string
}

// New returns a Holder. With no autoscaler in its config it only releases what an earlier agent held.
func New(config Config, annotator Annotator, file *state.File, recorder *events.Recorder, log *slog.Logger) *Holder {
	newTarget := func() target { return target{limiter: rate.NewLimiter(rate.Every(writeEvery), burst)} }
	return &Holder{config: config, annotator: annotator, state: file, recorder: recorder, log: log, node: newTarget(), pod: newTarget()}
}

// Update brings the holds into line with a pass. self is the agent's own pod, or nil. Without the pods it changes nothing.
func (h *Holder) Update(ctx context.Context, pass loop.Pass, self *corev1.Pod) Status {
	if pass.Errors[actuals.LayerAPI] != nil {
		return h.status
	}
	want := h.decide(pass, self)
	err := errors.Join(h.holdForKarpenter(ctx, self, only(h.config.Karpenter && !h.config.DryRun, want)),
		h.holdForAutoscaler(ctx, pass.Node, only(h.config.ClusterAutoscaler && !h.config.DryRun, want)))
	if err != nil && h.status.Err == nil && ctx.Err() == nil {
		h.log.Warn("cannot update the hold; will keep trying", "error", err)
	}
	h.status = Status{Reason: want.Reason, Since: want.Since, DryRun: h.config.DryRun, Err: err}
	return h.status
}

func only(enabled bool, want wish) wish {
	if enabled {
		return want
	}
	return wish{}
}

// decide returns the hold that there should be, and announces its start and end.
func (h *Holder) decide(pass loop.Pass, self *corev1.Pod) wish {
	var cause Cause
	if h.config.Karpenter || h.config.ClusterAutoscaler {
		cause = h.config.CauseIn(pass.Report.Report)
	}
	now, wasHeld := time.Now(), h.status.Reason != ""
	switch {
	case cause == Cause{}:
		h.since, h.state.HoldSince = time.Time{}, time.Time{}
	case h.since.IsZero():
		// An earlier agent's hold goes on, and is not announced again.
		age := max(now.Sub(cmp.Or(h.state.HoldSince, now)), 0)
		wasHeld = age > 0 && age < h.config.Longest
		h.since = now.Add(-age)
		h.state.HoldSince = h.since.UTC().Truncate(time.Second)
	}
	left := h.config.Longest - now.Sub(h.since)
	holds := cause != Cause{} && left > 0
	switch {
	case holds && !wasHeld:
		h.announce(self, "HoldStarted", "holding the node: "+cause.Message)
	case !holds && wasHeld && cause == Cause{}:
		h.announce(self, "HoldReleased", "releasing the node: the cause has gone")
	case !holds && wasHeld:
		h.announce(self, "HoldExpired", fmt.Sprintf("releasing the node after the longest hold, %s, though %s", h.config.Longest, cause.Message))
	}
	return only(holds, wish{Reason: cause.Reason, Since: h.state.HoldSince, Until: now.Add(left).UTC().Round(time.Second)})
}

func (h *Holder) announce(self *corev1.Pod, reason, message string) {
	if h.config.DryRun {
		message = "dry run: " + message
	}
	h.log.Info(message, "reason", reason)
	if self != nil {
		h.recorder.Record(events.Pod{Namespace: self.Namespace, Name: self.Name, UID: self.UID}, corev1.EventTypeNormal, reason, message)
	}
}

func (h *Holder) holdForKarpenter(ctx context.Context, self *corev1.Pod, want wish) error {
	switch {
	case !h.config.Karpenter || h.config.DryRun:
		return nil
	case self == nil || self.Status.StartTime == nil:
		return fmt.Errorf("the agent's own pod %s has not started on this node", h.config.Self)
	}
	return h.pod.write(self.ResourceVersion, karpenterPatch(self, want, h.config.Lease, time.Now()), func(patch kube.Annotations) (string, error) {
		return h.annotator.AnnotatePod(ctx, h.config.Self, patch, self.ResourceVersion)
	})
}

func (h *Holder) holdForAutoscaler(ctx context.Context, node *corev1.Node, want wish) error {
	switch {
	case node == nil && want != wish{}:
		return errors.New("cannot read the Node")
	case node == nil:
		return nil
	}
	return h.node.write(node.ResourceVersion, autoscalerPatch(node, want), func(patch kube.Annotations) (string, error) {
		return h.annotator.AnnotateNode(ctx, patch, node.ResourceVersion)
	})
}

// write sends a patch, which may be nil, that was worked out from the object at a version.
func (t *target) write(version string, patch kube.Annotations, send func(kube.Annotations) (string, error)) error {
	if patch == nil || t.version != "" && kube.IsNewer(t.version, version) {
		return nil
	}
	if !t.limiter.Allow() {
		return errors.New("the hold has changed too often, and waits its turn")
	}
	written, err := send(patch)
	if err == nil {
		t.version = written
	}
	return err
}
