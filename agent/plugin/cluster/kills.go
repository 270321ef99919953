package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// EachKill visits the finding of each Event that an agent has written about an OOM kill, in a namespace or with none in all.
func (c *Cluster) EachKill(ctx context.Context, namespace string, visit func(report.Finding)) error {
	options := metav1.ListOptions{FieldSelector: fields.Set{"involvedObject.kind": "Pod", "reason": string(actuals.OutOfMemory)}.String()}
	_, err := each(ctx, c.client.CoreV1().Events(namespace).List, options, func(event *corev1.Event) error {
		// Whoever may create Events in one namespace must not speak for a pod in another.
		if finding, isAttached := report.FindingOf(event); isAttached {
			finding.Namespace = event.Namespace
			visit(finding)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing Events: %w", err)
	}
	return nil
}
