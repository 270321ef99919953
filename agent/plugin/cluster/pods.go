package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// Listing is what a pass over the selected pods learnt besides the pods.
type Listing struct {
	// Replicas is how many pods there should be, or 0 if that is not known.
	Replicas int
	// ControllerLags says that a workload's controller has not seen its latest spec, so its pods may be about to change.
	ControllerLags bool
	// IsOnePod says that the selection is a single pod by its name.
	IsOnePod bool

	scopes []scope
}

// scope is the pods of one Target, in the terms of the API.
type scope struct {
	namespace, labels, fields string
	// name is set for a single pod, and workload for the pods of one.
	name     string
	workload *unstructured.Unstructured
	// version is the resource version to watch from.
	version string
}

func (s scope) options() metav1.ListOptions {
	if s.name != "" {
		return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, s.name).String()}
	}
	return metav1.ListOptions{LabelSelector: s.labels, FieldSelector: s.fields, ResourceVersion: s.version}
}

func onNode(node string) string { return fields.OneTermEqualSelector("spec.nodeName", node).String() }

func both(a, b string) string { return strings.Trim(a+","+b, ",") }

// Pod returns a pod as it is now.
func (c *Cluster) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	pod, err := c.client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("pod %s/%s: %w", namespace, name, err)
	}
	return pod, nil
}

// PodsOn returns the pods of a node in one namespace, or with none in all.
func (c *Cluster) PodsOn(ctx context.Context, node, namespace string) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	_, err := c.eachPod(ctx, scope{namespace: namespace, fields: onNode(node)}, func(pod *corev1.Pod) error {
		pods = append(pods, pod)
		return nil
	})
	return pods, err
}

func (c *Cluster) has(ctx context.Context, s scope, pod *corev1.Pod) (bool, error) {
	if s.workload == nil {
		return true, nil
	}
	return c.owns(ctx, s.workload, pod)
}

func (c *Cluster) eachPod(ctx context.Context, s scope, visit func(*corev1.Pod) error) (string, error) {
	if s.name != "" {
		pod, err := c.Pod(ctx, s.namespace, s.name)
		if err != nil {
			return "", err
		}
		// The pod's own version can be too old to watch from. A watch with none starts with the pod as it is.
		return "", visit(pod)
	}
	page := func(ctx context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
		pods, err := c.client.CoreV1().Pods(s.namespace).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		return pods, nil
	}
	return each(ctx, page, s.options(), func(pod *corev1.Pod) error {
		if isSelected, err := c.has(ctx, s, pod); !isSelected {
			return err
		}
		return visit(pod)
	})
}

// resolve finds out which pods the targets stand for at present.
func (s *Selected) resolve(ctx context.Context) (Listing, error) {
	selectors := scope{namespace: s.Selection.Namespace, labels: s.Selection.Labels, fields: s.Selection.Fields}
	if len(s.Targets) == 0 {
		return Listing{scopes: []scope{selectors}}, nil
	}
	listing := Listing{IsOnePod: len(s.Targets) == 1 && s.Targets[0].IsPod()}
	for _, target := range s.Targets {
		part := selectors
		part.namespace = target.Namespace
		switch {
		case target.IsPod():
			part.name = target.Name
			listing.Replicas++
		case target.isNode():
			part.fields = both(part.fields, onNode(target.Name))
			if s.Selection.IsNamespaceGiven {
				part.namespace = s.Selection.Namespace
			}
		default:
			if err := s.addWorkload(ctx, &listing, &part, target); err != nil {
				return Listing{}, fmt.Errorf("in namespace %s: %w", target.Namespace, err)
			}
		}
		listing.scopes = append(listing.scopes, part)
	}
	return listing, nil
}

func (s *Selected) addWorkload(ctx context.Context, listing *Listing, part *scope, target Target) (err error) {
	if part.workload, err = s.object(ctx, target); err != nil {
		return err
	}
	if part.labels+part.fields == "" {
		listing.Replicas += replicasOf(part.workload)
	}
	listing.ControllerLags = listing.ControllerLags || controllerLags(part.workload)
	selector, err := podSelectorOf(part.workload)
	part.labels = both(part.labels, selector)
	return err
}

// EachPod visits each selected pod once, as it is now.
func (s *Selected) EachPod(ctx context.Context, visit func(*corev1.Pod) error) (Listing, error) {
	listing, err := s.resolve(ctx)
	if err != nil {
		return Listing{}, err
	}
	seen := map[types.UID]bool{}
	for i, part := range listing.scopes {
		listing.scopes[i].version, err = s.eachPod(ctx, part, func(pod *corev1.Pod) error {
			if !seen[pod.UID] {
				seen[pod.UID] = true
				return visit(pod)
			}
			// Two targets have it, and it is still one pod.
			listing.Replicas = max(listing.Replicas-1, 0)
			return nil
		})
		if err != nil {
			return Listing{}, err
		}
	}
	return listing, nil
}

// String describes the selection.
func (s *Selected) String() string { return s.Selection.String() }

// PodChange is a pod that was added, changed, or has left the selection.
type PodChange struct {
	Pod  *corev1.Pod
	Gone bool
}

// WatchPods calls changed for each change since a Listing, until that returns false or the watches end. A watch that
// fails only ends, so the caller must list again in time.
func (s *Selected) WatchPods(ctx context.Context, since Listing, changed func(PodChange) bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var watching sync.WaitGroup
	var oneAtATime sync.Mutex
	for _, part := range since.scopes {
		watching.Go(func() {
			s.watchPods(ctx, part, func(change PodChange) {
				oneAtATime.Lock()
				defer oneAtATime.Unlock()
				if ctx.Err() == nil && !changed(change) {
					cancel()
				}
			})
		})
	}
	watching.Wait()
}

// watchPods takes a watch up again where it has ended, as each is cut off by the timeout of requests.
func (c *Cluster) watchPods(ctx context.Context, s scope, changed func(PodChange)) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		options := s.options()
		options.AllowWatchBookmarks = true
		watcher, err := c.client.CoreV1().Pods(s.namespace).Watch(ctx, options)
		if err != nil {
			return false, err
		}
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			pod, isPod := event.Object.(*corev1.Pod)
			if !isPod {
				return false, apierrors.FromObject(event.Object)
			}
			s.version = pod.ResourceVersion
			if event.Type == watch.Bookmark {
				continue
			}
			isSelected, err := c.has(ctx, s, pod)
			if err != nil {
				return false, err
			}
			changed(PodChange{Pod: pod, Gone: event.Type == watch.Deleted || !isSelected})
		}
		return false, nil
	})
}
