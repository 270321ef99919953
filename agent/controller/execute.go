package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/controller/plan"
)

const (
	// What does not fit into one decision's share is decided again in the next.
	maxActions      = 50
	maxExplanations = 10
	// retryAfter is how long an action that failed is not tried again.
	retryAfter = time.Minute
	// repeatAfter is how long a dry run does not announce the same action again, nor is another reason given for the same hold.
	repeatAfter = 10 * time.Minute
)

// executor carries out plans.
type executor struct {
	client    *client
	config    Config
	metrics   *metrics
	nodes     *store[*corev1.Node, *plan.Node]
	announcer *announcer
	// notBefore has the actions that failed lately, or that a dry run announced.
	notBefore map[actionKey]time.Time
	// explained has the reason that was last announced for each held node, by name.
	explained map[string]explanation
}

type actionKey struct {
	node string
	kind plan.Kind
}

type explanation struct {
	why plan.Why
	at  time.Time
}

func newExecutor(client *client, config Config, metrics *metrics, nodes *store[*corev1.Node, *plan.Node]) *executor {
	return &executor{
		client: client, config: config, metrics: metrics, nodes: nodes,
		announcer: &announcer{client: client, config: config}, notBefore: map[actionKey]time.Time{},
	}
}

func (e *executor) execute(ctx context.Context, decision plan.Plan) {
	now := time.Now()
	maps.DeleteFunc(e.notBefore, func(_ actionKey, at time.Time) bool { return now.After(at) })
	tried := 0
	for _, action := range decision.Actions {
		key := actionKey{action.Node.Name, action.Kind}
		if _, waits := e.notBefore[key]; waits || tried == maxActions || ctx.Err() != nil {
			continue
		}
		tried++
		if wait := e.attempt(ctx, action); wait > 0 {
			e.notBefore[key] = now.Add(wait)
		}
	}
	e.explain(ctx, decision.Kept, now)
}

// attempt makes an action and tells of it. It returns how long the same should not be attempted again.
func (e *executor) attempt(ctx context.Context, action plan.Action) time.Duration {
	if e.config.DryRun {
		e.metrics.acted(action.Kind, resultDryRun)
		e.announcer.announce(ctx, action.Node, corev1.EventTypeNormal, string(action.Kind), action.Message)
		return repeatAfter
	}
	err := e.write(ctx, action)
	outdated := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	switch {
	case err == nil:
		e.metrics.acted(action.Kind, resultDone)
		e.announcer.announce(ctx, action.Node, corev1.EventTypeNormal, string(action.Kind), action.Message)
		return 0
	// The next decision sees what has changed.
	case outdated, ctx.Err() != nil:
		e.metrics.acted(action.Kind, resultOutdated)
		return 0
	default:
		e.metrics.acted(action.Kind, resultFailed)
		e.announcer.announce(ctx, action.Node, corev1.EventTypeWarning, "ActionFailed", fmt.Sprintf("%s: %v", action.Kind, err))
		return retryAfter
	}
}

// explain announces why nodes stay held, where that has changed.
func (e *executor) explain(ctx context.Context, held map[*plan.Node]plan.Kept, now time.Time) {
	explained := make(map[string]explanation, len(held))
	sent := 0
	for node, kept := range held {
		last := e.explained[node.Name]
		isNews := kept.Why != plan.Waiting && kept.Why != last.why
		if isNews && now.Sub(last.at) >= repeatAfter && sent < maxExplanations {
			sent++
			last = explanation{why: kept.Why, at: now}
			e.announcer.announce(ctx, node, corev1.EventTypeNormal, "HoldKept", fmt.Sprintf("%s: %s", kept.Why, kept.Message))
		}
		explained[node.Name] = last
	}
	e.explained = explained
}

func (e *executor) write(ctx context.Context, action plan.Action) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	placeholder := action.Placeholder
	switch action.Kind {
	case plan.GrantRelease, plan.WithdrawRelease, plan.ExpireRelease:
		return e.annotateNode(ctx, action.Node, annotations{actuals.ReleaseKey: new(action.Grant.String())})
	case plan.ClearRelease:
		return e.annotateNode(ctx, action.Node, annotations{actuals.ReleaseKey: nil})
	case plan.ExpireHold:
		return e.annotateNode(ctx, action.Node, annotations{actuals.HoldKey: nil, actuals.AutoscalerHoldKey: nil})
	case plan.CreatePlaceholder:
		pod := placeholderPod(e.config, action.Node, placeholder)
		return e.client.Post().Namespace(e.config.Namespace).Resource("pods").Body(pod).Do(ctx).Error()
	case plan.RenewPlaceholder:
		patch := mergePatch("", annotations{plan.UntilKey: new(untilText(placeholder))})
		return e.client.Patch(types.MergePatchType).Namespace(e.config.Namespace).Resource("pods").Name(placeholder.Name).Body(patch).Do(ctx).Error()
	case plan.DeletePlaceholder:
		options := metav1.NewPreconditionDeleteOptions(string(placeholder.UID))
		return e.client.Delete().Namespace(e.config.Namespace).Resource("pods").Name(placeholder.Name).Body(options).Do(ctx).Error()
	default:
		return fmt.Errorf("no action is named %q", action.Kind)
	}
}

// annotateNode patches a Node, if it is still as the decision saw it.
func (e *executor) annotateNode(ctx context.Context, node *plan.Node, change annotations) error {
	var written corev1.Node
	err := e.client.Patch(types.MergePatchType).Resource("nodes").Name(node.Name).Body(mergePatch(node.Version, change)).Do(ctx).Into(&written)
	if err == nil {
		// With a watch that lags, the next decision would otherwise not see this grant, and make a second.
		e.nodes.wrote(&written)
	}
	return err
}

// annotations is a change to an object's annotations. A nil value removes its key.
type annotations map[string]*string

// mergePatch returns a patch that fails unless the object is at ifVersion, or applies to any version if that is empty.
func mergePatch(ifVersion string, change annotations) []byte {
	type metadata struct {
		ResourceVersion string      `json:"resourceVersion,omitempty"`
		Annotations     annotations `json:"annotations"`
	}
	// Strings always encode.
	patch, _ := json.Marshal(map[string]metadata{"metadata": {ResourceVersion: ifVersion, Annotations: change}})
	return patch
}
