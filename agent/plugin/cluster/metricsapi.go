package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// PodMetrics is what `kubectl top` shows of a pod. The memory is the working set.
type PodMetrics struct {
	metav1.ObjectMeta `json:"metadata"`
	Containers        []struct {
		Name  string          `json:"name"`
		Usage actuals.Amounts `json:"usage"`
	} `json:"containers"`
}

// EachPodMetrics visits what the metrics API has for the pods of a namespace, or with none of all.
func (c *Cluster) EachPodMetrics(ctx context.Context, namespace string, visit func(PodMetrics)) error {
	ctx, cancel := context.WithTimeout(ctx, c.access.timeout)
	defer cancel()
	pods := c.dynamic.Resource(schema.GroupVersionResource{Group: "metrics.k8s.io", Version: "v1beta1", Resource: "pods"})
	_, err := each(ctx, pods.Namespace(namespace).List, metav1.ListOptions{}, func(object *unstructured.Unstructured) error {
		var metrics PodMetrics
		text, err := object.MarshalJSON()
		if err == nil {
			err = json.Unmarshal(text, &metrics)
		}
		if err == nil {
			visit(metrics)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("the metrics API: %w", err)
	}
	return nil
}
