package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// podPageSize keeps a page of large pods within the memory limit of the prune Job.
const podPageSize = 250

// Scope is a Selection in the terms of the API.
type Scope struct {
	// Replicas is how many pods there should be, or 0 if that is not known.
	Replicas int
	// ControllerLags says that the workload's controller has not seen its latest spec, so its pods may be about to change.
	ControllerLags bool

	namespace      string
	labels, fields string
	// name is set for a single pod.
	name string
	// owns is nil if the selectors alone decide.
	owns func(*corev1.Pod) bool
}

func (s Scope) has(pod *corev1.Pod) bool { return s.owns == nil || s.owns(pod) }

func (c *Cluster) pods(scope Scope, options metav1.ListOptions) *rest.Request {
	options.LabelSelector = scope.labels
	options.FieldSelector = scope.fields
	if scope.name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", scope.name).String()
	}
	return c.core.Get().Namespace(scope.namespace).Resource("pods").VersionedParams(&options, c.params)
}

// Pod returns a pod as it is now.
func (c *Cluster) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	var pod corev1.Pod
	if err := c.core.Get().Namespace(namespace).Resource("pods").Name(name).Timeout(requestTimeout).Do(ctx).Into(&pod); err != nil {
		return nil, fmt.Errorf("pod %s/%s: %w", namespace, name, err)
	}
	return &pod, nil
}

// EachPod visits the pods in a scope as they are now, a page at a time. It returns the resource version to watch from.
func (c *Cluster) EachPod(ctx context.Context, scope Scope, visit func(*corev1.Pod) error) (string, error) {
	if scope.name != "" {
		pod, err := c.Pod(ctx, scope.namespace, scope.name)
		if err != nil {
			return "", err
		}
		// The pod's own version can be too old to watch from. A watch with none starts with the pod as it is.
		return "", visit(pod)
	}
	options := metav1.ListOptions{Limit: podPageSize}
	for {
		var page corev1.PodList
		if err := c.pods(scope, options).Timeout(requestTimeout).Do(ctx).Into(&page); err != nil {
			return "", fmt.Errorf("listing pods: %w", err)
		}
		for i := range page.Items {
			if !scope.has(&page.Items[i]) {
				continue
			}
			if err := visit(&page.Items[i]); err != nil {
				return "", err
			}
		}
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		options.Continue = page.Continue
	}
}

// PodChange is a pod that was added, changed, or has left the scope.
type PodChange struct {
	Pod  *corev1.Pod
	Gone bool
}

// WatchPods calls changed for each change after a resource version, until that returns false or the watch ends.
func (c *Cluster) WatchPods(ctx context.Context, scope Scope, version string, changed func(PodChange) bool) error {
	watcher, err := c.pods(scope, metav1.ListOptions{Watch: true, ResourceVersion: version}).Watch(ctx)
	if err != nil {
		return fmt.Errorf("watching pods: %w", err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		pod, isPod := event.Object.(*corev1.Pod)
		if !isPod {
			return fmt.Errorf("watching pods: %w", apierrors.FromObject(event.Object))
		}
		if !changed(PodChange{Pod: pod, Gone: event.Type == watch.Deleted || !scope.has(pod)}) {
			break
		}
	}
	return nil
}
