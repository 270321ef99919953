package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// LastNodeOf returns the node that last wrote an Event on a pod, which may have been deleted. It returns "" if there is
// none: the API server keeps Events for an hour by default.
func (c *Cluster) LastNodeOf(ctx context.Context, namespace, pod string) (string, error) {
	about := fields.Set{"involvedObject.kind": "Pod", "involvedObject.name": pod}
	event, err := c.lastEvent(ctx, namespace, about, func(event *corev1.Event) bool { return event.Source.Host != "" })
	return event.Source.Host, err
}

// LastWarning returns the message of the latest warning about an object, or "".
func (c *Cluster) LastWarning(ctx context.Context, object metav1.Object) (string, error) {
	about := fields.Set{"involvedObject.uid": string(object.GetUID())}
	event, err := c.lastEvent(ctx, object.GetNamespace(), about, func(event *corev1.Event) bool { return event.Type == corev1.EventTypeWarning })
	return event.Message, err
}

// lastEvent returns an empty Event if none counts.
func (c *Cluster) lastEvent(ctx context.Context, namespace string, about fields.Set, counts func(*corev1.Event) bool) (*corev1.Event, error) {
	latest := &corev1.Event{}
	options := metav1.ListOptions{FieldSelector: about.String()}
	_, err := each(ctx, c.client.CoreV1().Events(namespace).List, options, func(event *corev1.Event) error {
		if counts(event) && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
		return nil
	})
	if err != nil {
		return latest, fmt.Errorf("listing Events: %w", err)
	}
	return latest, nil
}
