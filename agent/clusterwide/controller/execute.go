package controller

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/clusterwide"
	"github.com/kube-actuary/actuary/agent/clusterwide/controller/plan"
)

const (
	// What does not fit into one decision's share is decided again in the next.
	maxActions      = 50
	maxExplanations = 10
	// retryAfter is how long an action that failed is not tried again.
	retryAfter = time.Minute
	// repeatAfter is how long a dry run does not announce the same action again, nor is another reason given for the same hold.
	repeatAfter = 10 * time.Minute
	// maxMessage is in characters, and keeps a message within the API's 1,024 bytes for all but exotic text.
	maxMessage = 900
)

// executor carries out plans.
type executor struct {
	*controller
	// nodeVersion is the resource version that the last write to a Node made.
	nodeVersion string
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

func newExecutor(c *controller) *executor {
	return &executor{controller: c, notBefore: map[actionKey]time.Time{}}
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
	e.explain(decision.Kept, now)
}

// attempt makes an action and tells of it. It returns how long the same should not be attempted again.
func (e *executor) attempt(ctx context.Context, action plan.Action) time.Duration {
	if e.options.DryRun {
		e.metrics.acted(action.Kind, resultDryRun)
		e.announce(action.Node, corev1.EventTypeNormal, string(action.Kind), action.Message)
		return repeatAfter
	}
	err := e.write(ctx, action)
	outdated := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	switch {
	case err == nil:
		e.metrics.acted(action.Kind, resultDone)
		e.announce(action.Node, corev1.EventTypeNormal, string(action.Kind), action.Message)
		return 0
	// The next decision sees what has changed.
	case outdated, ctx.Err() != nil:
		e.metrics.acted(action.Kind, resultOutdated)
		return 0
	default:
		e.metrics.acted(action.Kind, resultFailed)
		e.announce(action.Node, corev1.EventTypeWarning, "ActionFailed", fmt.Sprintf("%s: %v", action.Kind, err))
		return retryAfter
	}
}

// explain announces why nodes stay held, where that has changed.
func (e *executor) explain(held map[*plan.Node]plan.Kept, now time.Time) {
	explained := make(map[string]explanation, len(held))
	sent := 0
	for node, kept := range held {
		last := e.explained[node.Name]
		isNews := kept.Why != plan.Waiting && kept.Why != last.why
		if isNews && now.Sub(last.at) >= repeatAfter && sent < maxExplanations {
			sent++
			last = explanation{why: kept.Why, at: now}
			e.announce(node, corev1.EventTypeNormal, "HoldKept", fmt.Sprintf("%s: %s", kept.Why, kept.Message))
		}
		explained[node.Name] = last
	}
	e.explained = explained
}

// announce tells of something in the log, and in an Event on the Node. It does nothing if the message is empty.
func (e *executor) announce(node *plan.Node, eventType, reason, message string) {
	if message == "" {
		return
	}
	if e.options.DryRun {
		message = "dry run: " + message
	}
	log := e.options.Log.Info
	if eventType == corev1.EventTypeWarning {
		log = e.options.Log.Warn
	}
	log(message, "node", node.Name, "reason", reason)
	reference := &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
	e.recorder.Eventf(reference, eventType, reason, "%.*s", maxMessage, message)
}

func (e *executor) write(ctx context.Context, action plan.Action) error {
	ctx, cancel := context.WithTimeout(ctx, clusterwide.RequestTimeout)
	defer cancel()
	pods := e.client.CoreV1().Pods(e.options.Namespace)
	placeholder := action.Placeholder
	var err error
	switch action.Kind {
	case plan.GrantRelease, plan.WithdrawRelease, plan.ExpireRelease, plan.MarkAdded:
		err = e.annotateNode(ctx, action.Node, clusterwide.Annotations{actuals.ReleaseKey: new(action.Grant.String())})
	case plan.ClearRelease:
		err = e.annotateNode(ctx, action.Node, clusterwide.Annotations{actuals.ReleaseKey: nil})
	case plan.CreatePlaceholder:
		_, err = pods.Create(ctx, placeholderPod(e.options, action.Node, placeholder), metav1.CreateOptions{})
	case plan.RenewPlaceholder:
		_, err = clusterwide.Annotate(ctx, pods, placeholder.Name, "", clusterwide.Annotations{plan.UntilKey: new(untilText(placeholder))})
	case plan.DeletePlaceholder:
		err = pods.Delete(ctx, placeholder.Name, *metav1.NewPreconditionDeleteOptions(string(placeholder.UID)))
	default:
		err = fmt.Errorf("no action is named %q", action.Kind)
	}
	return err
}

// annotateNode patches a Node, if it is still as the decision saw it.
func (e *executor) annotateNode(ctx context.Context, node *plan.Node, change clusterwide.Annotations) error {
	written, err := clusterwide.Annotate(ctx, e.client.CoreV1().Nodes(), node.Name, node.Version, change)
	if err == nil {
		e.nodeVersion = written.ResourceVersion
	}
	return err
}
