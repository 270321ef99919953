package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// writerSelector matches the pods that would put back what Prune removes.
const writerSelector = "app.kubernetes.io/name=actuary,app.kubernetes.io/component in (agent,watchdog,controller)"

// AwaitNoAgents returns an error if an agent, the watchdog or the controller still exists after waiting.
func (c *Cluster) AwaitNoAgents(ctx context.Context, timeout time.Duration) error {
	const poll = 3 * time.Second
	errWriterExists := errors.New("agents still exist")
	unfinished := scope{labels: writerSelector, fields: "status.phase!=Succeeded,status.phase!=Failed"}
	var lastErr error
	// A list goes by ctx, so that the end of the wait does not cut it short.
	_ = wait.PollUntilContextTimeout(ctx, poll, timeout, true, func(context.Context) (bool, error) {
		_, lastErr = c.eachPod(ctx, unfinished, func(pod *corev1.Pod) error {
			// A pod on a node that is down stays for good, and will be stopped before it runs again.
			if pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Time.Before(time.Now()) {
				return nil
			}
			return fmt.Errorf("%w, such as %s/%s, and would put the annotations back: uninstall them first", errWriterExists, pod.Namespace, pod.Name)
		})
		return !errors.Is(lastErr, errWriterExists), nil
	})
	return lastErr
}

// Pruned is what Prune removed, or in a dry run would remove.
type Pruned struct {
	// Nodes names the nodes that had annotations.
	Nodes        []string
	Placeholders int
	Conditions   int
}

// Prune deletes the watchdog's status, removes Actuary's annotations from all nodes, deletes the controller's placeholder
// pods, and removes the condition from all pods. It goes in that order, as the status vouches for all the rest, and holds
// and placeholders cost money while a condition does not.
// An object that fails does not keep it from the others.
func (c *Cluster) Prune(ctx context.Context, dryRun bool) (Pruned, error) {
	var pruned Pruned
	var failures []error
	remove := func(what string, write func() error) (removed bool) {
		if dryRun {
			return true
		}
		err := write()
		if err != nil && !apierrors.IsNotFound(err) {
			failures = append(failures, fmt.Errorf("%s: %w", what, err))
			return false
		}
		return true
	}

	remove("ConfigMap "+actuals.StatusNamespace+"/"+actuals.StatusName, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return c.client.CoreV1().ConfigMaps(actuals.StatusNamespace).Delete(ctx, actuals.StatusName, metav1.DeleteOptions{})
	})
	_, nodesErr := c.EachNode(ctx, NodeSelection{}, func(node *corev1.Node) error {
		if len(ours(node.Annotations)) > 0 && remove("node "+node.Name, func() error { return c.pruneNode(ctx, node) }) {
			pruned.Nodes = append(pruned.Nodes, node.Name)
		}
		return ctx.Err()
	})
	placeholders, conditioned, podsErr := c.podsToPrune(ctx)
	for _, pod := range placeholders {
		if remove("pod "+pod.String(), func() error { return send(ctx, c.client.CoreV1().RESTClient().Delete(), pod) }) {
			pruned.Placeholders++
		}
	}
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": %q, "$patch": "delete"}]}}`, actuals.EnforcedCondition)
	for _, pod := range conditioned {
		request := c.client.CoreV1().RESTClient().Patch(types.StrategicMergePatchType).SubResource("status").Body(patch)
		if remove("pod "+pod.String(), func() error { return send(ctx, request, pod) }) {
			pruned.Conditions++
		}
	}

	// Helm never deletes the pod of a test. It costs nothing, so prune may lack the right.
	_ = c.EachPodOf(ctx, testComponent, func(pod *corev1.Pod) error {
		if dryRun {
			return nil
		}
		return c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})
	})

	var writesErr error
	if len(failures) > 0 {
		writesErr = fmt.Errorf("%d objects are not pruned; the first is %w", len(failures), failures[0])
	}
	return pruned, errors.Join(nodesErr, podsErr, writesErr)
}

// podsToPrune lists all pods before any is written, as a paged list expires after a few minutes.
func (c *Cluster) podsToPrune(ctx context.Context) (placeholders, conditioned []types.NamespacedName, err error) {
	isOurs := func(condition corev1.PodCondition) bool { return condition.Type == actuals.EnforcedCondition }
	_, err = c.eachPod(ctx, scope{}, func(pod *corev1.Pod) error {
		name := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
		_, hasLabel := pod.Labels[actuals.PlaceholderLabel]
		if hasLabel && pod.Namespace == c.agentNamespace {
			placeholders = append(placeholders, name)
		} else if slices.ContainsFunc(pod.Status.Conditions, isOurs) {
			conditioned = append(conditioned, name)
		}
		return nil
	})
	return placeholders, conditioned, err
}

func send(ctx context.Context, request *rest.Request, pod types.NamespacedName) error {
	return request.Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Do(ctx).Error()
}

// ours returns the keys to remove, as a merge patch has them. Cluster Autoscaler's is ours only beside our hold.
func ours(annotations map[string]string) map[string]*string {
	keys := map[string]*string{}
	for _, key := range []string{actuals.ActualsKey, actuals.StateKey, actuals.ValidUntilKey, actuals.HoldKey, actuals.ReleaseKey} {
		if _, ok := annotations[key]; ok {
			keys[key] = nil
		}
	}
	if _, held := keys[actuals.HoldKey]; held && annotations[actuals.AutoscalerHoldKey] == "true" {
		keys[actuals.AutoscalerHoldKey] = nil
	}
	return keys
}

func (c *Cluster) pruneNode(ctx context.Context, node *corev1.Node) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		annotations, err := json.Marshal(ours(node.Annotations))
		if err != nil {
			return err
		}
		// The version makes sure that the keys are still the ones that were judged to be ours.
		patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q, "annotations": %s}}`, node.ResourceVersion, annotations)
		if _, err = c.nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{}); !apierrors.IsConflict(err) {
			return err
		}
		if current, err := c.Node(ctx, node.Name); err == nil {
			node = current
		}
		return err
	})
}
