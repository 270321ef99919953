package watchdog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/clusterwide"
)

const silentMessage = "no Ready agent looks after this condition, so it is not known whether the kernel still enforces the spec\n" +
	"Next: Ask the cluster's operator to run `kubectl actuary health`."

// inTurn makes a request about a task's node within the rate of the whole cluster. It makes none if the task is no longer due.
func (w *watchdog) inTurn(ctx context.Context, due dueNode, request func(context.Context, *node) error) error {
	if due() == nil {
		return nil
	}
	if err := w.limiter.Wait(ctx); err != nil {
		return err
	}
	n := due()
	if n == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, clusterwide.RequestTimeout)
	defer cancel()
	if err := request(ctx, n); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// sweep turns the True conditions of a node's pods to Unknown. A False stays, as its fault has not been seen to end.
func (w *watchdog) sweep(ctx context.Context, due dueNode) error {
	var pods []corev1.Pod
	failure := w.inTurn(ctx, due, func(ctx context.Context, n *node) error {
		// With a resource version the API server answers from its index by node, and never reads all pods from etcd.
		options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", n.name).String(), ResourceVersion: "0"}
		list, err := w.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return fmt.Errorf("listing its pods: %w", err)
		}
		pods = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !slices.ContainsFunc(pod.Status.Conditions, isEnforced) })
		if len(pods) > 0 {
			w.options.Log.Info("turning conditions to Unknown, as no Ready agent looks after them", "node", n.name, "pods", len(pods))
		}
		return nil
	})
	// A pod that admission refuses must not keep the others True.
	for i := range pods {
		failure = cmp.Or(failure, w.inTurn(ctx, due, func(ctx context.Context, _ *node) error { return w.turnUnknown(ctx, &pods[i]) }))
	}
	return failure
}

func isEnforced(condition corev1.PodCondition) bool {
	return condition.Type == actuals.EnforcedCondition && condition.Status == corev1.ConditionTrue
}

// turnUnknown fails if the condition has changed since the pod was listed. Other changes to the pod do not matter.
func (w *watchdog) turnUnknown(ctx context.Context, pod *corev1.Pod) error {
	index := slices.IndexFunc(pod.Status.Conditions, isEnforced)
	before := pod.Status.Conditions[index]
	after := before
	after.Status = corev1.ConditionUnknown
	after.Reason = string(actuals.AgentSilent)
	after.Message = silentMessage
	after.LastTransitionTime = metav1.NewTime(w.clock.Now())

	type operation struct {
		Op    string              `json:"op"`
		Path  string              `json:"path"`
		Value corev1.PodCondition `json:"value"`
	}
	path := fmt.Sprint("/status/conditions/", index)
	// A condition always encodes.
	patch, _ := json.Marshal([]operation{{Op: "test", Path: path, Value: before}, {Op: "replace", Path: path, Value: after}})
	_, err := w.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	w.metrics.wrote(podStatuses, err)
	if err != nil {
		return fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// expireHold removes the hold against Cluster Autoscaler. Unlike Karpenter's, it never lapses by itself.
func (w *watchdog) expireHold(ctx context.Context, due dueNode) error {
	return w.inTurn(ctx, due, func(ctx context.Context, n *node) error {
		// The version makes sure that Cluster Autoscaler's key is still ours.
		_, err := clusterwide.Annotate(ctx, w.client.CoreV1().Nodes(), n.name, n.version, clusterwide.Annotations{actuals.HoldKey: nil, actuals.AutoscalerHoldKey: nil})
		w.metrics.wrote(nodes, err)
		if err == nil {
			w.options.Log.Info("removed the hold against Cluster Autoscaler, as no Ready agent looks after it", "node", n.name)
		}
		return err
	})
}
