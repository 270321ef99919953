package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// AwaitNoAgents returns an error if there are still agents after waiting.
func (c *Cluster) AwaitNoAgents(ctx context.Context, wait time.Duration) error {
	const poll = 3 * time.Second
	for deadline := time.Now().Add(wait); ; {
		pods, err := c.agents(ctx, metav1.NamespaceAll, "status.phase!=Succeeded,status.phase!=Failed")
		if err != nil {
			return err
		}
		// A pod on a node that is down stays for good, and will be stopped before it runs again.
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp == nil || pod.DeletionTimestamp.After(time.Now())
		})
		if i < 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("agents still exist, such as %s/%s, and would put the annotations back: uninstall them first", pods[i].Namespace, pods[i].Name)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
}

// Prune removes Actuary's annotations from every node, and calls pruned for each that had any.
// A node that fails does not keep it from the others.
func (c *Cluster) Prune(ctx context.Context, dryRun bool, pruned func(node string)) error {
	var failed int
	var first error
	err := c.EachNode(ctx, "", func(node *corev1.Node) error {
		if len(ours(node.Annotations)) == 0 {
			return nil
		}
		var err error
		if !dryRun {
			err = c.prune(ctx, node.ObjectMeta)
		}
		if err == nil {
			pruned(node.Name)
		} else if failed++; first == nil {
			first = fmt.Errorf("node %s: %w", node.Name, err)
		}
		return ctx.Err()
	})
	if err == nil && failed > 0 {
		return fmt.Errorf("%d nodes are not pruned; the first is %w", failed, first)
	}
	return err
}

// ours returns the keys to remove, as a merge patch has them. Cluster Autoscaler's is ours only beside our hold.
func ours(annotations map[string]string) map[string]*string {
	keys := map[string]*string{}
	for _, key := range []string{actuals.ActualsKey, actuals.StateKey, actuals.ValidUntilKey, actuals.HoldKey} {
		if _, ok := annotations[key]; ok {
			keys[key] = nil
		}
	}
	if _, held := keys[actuals.HoldKey]; held && annotations[actuals.AutoscalerHoldKey] == "true" {
		keys[actuals.AutoscalerHoldKey] = nil
	}
	return keys
}

func (c *Cluster) prune(ctx context.Context, node metav1.ObjectMeta) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		annotations, err := json.Marshal(ours(node.Annotations))
		if err != nil {
			return err
		}
		// The version makes sure that the keys are still the ones that were judged to be ours.
		patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q, "annotations": %s}}`, node.ResourceVersion, annotations)
		if _, err = c.nodes.Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{}); !apierrors.IsConflict(err) {
			return err
		}
		if current, err := c.nodes.Get(ctx, node.Name, metav1.GetOptions{}); err == nil {
			node = current.ObjectMeta
		}
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
