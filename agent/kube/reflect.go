package kube

import (
	"context"
	"errors"
	"reflect"
	"time"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const watchGrace = time.Minute

var errNoAnswer = errors.New("it does not answer: check the server, and the network to it")

// source is what a store is filled from.
type source struct {
	resource Resource
	selector fields.Selector
	// list is used where the server refuses to stream the first list through the watch.
	list func(ctx context.Context, resourceVersion string) (runtime.Object, error)
}

func (c *Client) podSource() source {
	list := func(ctx context.Context, resourceVersion string) (runtime.Object, error) {
		pods, metadata, err := c.listPods(ctx, c.podListRequest(resourceVersion), nil)
		list := &metainternalversion.List{ListMeta: metadata}
		for _, pod := range pods {
			list.Items = append(list.Items, pod)
		}
		return list, err
	}
	return source{resource: Pods, selector: c.podSelector(), list: list}
}

func (c *Client) nodeSource() source {
	selector := fields.OneTermEqualSelector("metadata.name", c.node)
	list := func(ctx context.Context, resourceVersion string) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		options := &metav1.ListOptions{FieldSelector: selector.String(), ResourceVersion: resourceVersion}
		return c.get(Nodes).VersionedParams(options, c.params).Do(ctx).Get()
	}
	return source{resource: Nodes, selector: selector, list: list}
}

// run keeps the store filled until ctx ends. The Reflector retries in silence, so its calls are wrapped.
func (s *store[T]) run(ctx context.Context, c *Client, from source, example T) {
	calls := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := from.list(ctx, options.ResourceVersion)
			if err != nil {
				s.setBroken(c.explain(err))
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			options.FieldSelector = from.selector.String()
			// The Reflector leaves it to the server to end a watch in time. One that is lost on the way never would.
			ctx, cancel := context.WithTimeout(ctx, time.Duration(ptr.Deref(options.TimeoutSeconds, 0))*time.Second+watchGrace)
			context.AfterFunc(ctx, cancel)
			slow := time.AfterFunc(requestTimeout, func() { s.setBroken(c.explain(errNoAnswer)) })
			request := c.get(from.resource).VersionedParams(&options, c.params)
			// From 1.37 the server would compress each event by itself for as long as the watch lasts, which costs both ends CPU.
			request.SetHeader("Accept-Encoding", "identity")
			watcher, err := request.Watch(ctx)
			slow.Stop()
			// client-go reports a connection that timed out or was cut as a watch with no events, and no error.
			if reflect.TypeOf(watcher) == reflect.TypeOf(watch.NewEmptyWatch()) {
				s.setBroken(c.explain(errNoAnswer))
			} else {
				s.setBroken(c.explain(err))
			}
			return watcher, err
		},
	}
	cache.NewReflectorWithOptions(calls, example, s, cache.ReflectorOptions{Name: string(from.resource)}).RunWithContext(ctx)
}
