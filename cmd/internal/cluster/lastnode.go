package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// LastNodeOf returns the node that last wrote an Event on a pod, which may have been deleted. It returns "" if there is
// none: the API server keeps Events for an hour by default.
func (c *Cluster) LastNodeOf(ctx context.Context, namespace, pod string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	about := fields.Set{"involvedObject.kind": string(Pod), "involvedObject.name": pod}
	var events corev1.EventList
	err := c.core.Get().Namespace(namespace).Resource("events").
		VersionedParams(&metav1.ListOptions{FieldSelector: about.String()}, c.params).Do(ctx).Into(&events)
	var node string
	var latest time.Time
	for i := range events.Items {
		if event := &events.Items[i]; event.Source.Host != "" && !event.LastTimestamp.Time.Before(latest) {
			node = event.Source.Host
			latest = event.LastTimestamp.Time
		}
	}
	return node, err
}
