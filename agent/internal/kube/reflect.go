package kube

import (
	"context"
	"errors"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const watchGrace = time.Minute

var errNoAnswer = errors.New("it does not answer: check the server, and the network to it")

// run keeps the store filled until ctx ends. The Reflector retries in silence, so its calls are wrapped.
func (s *store[T]) run(ctx context.Context, c *Client, resource string, selector fields.Selector, example T) {
	request := func(options metav1.ListOptions) *rest.Request {
		options.FieldSelector = selector.String()
		return c.rest.Get().Resource(resource).VersionedParams(&options, c.params)
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			list, err := request(options).Do(ctx).Get()
			if err != nil {
				s.setBroken(c.explain(err))
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			// The Reflector leaves it to the server to end a watch in time. One that is lost on the way never would.
			ctx, cancel := context.WithTimeout(ctx, time.Duration(ptr.Deref(options.TimeoutSeconds, 0))*time.Second+watchGrace)
			context.AfterFunc(ctx, cancel)
			slow := time.AfterFunc(requestTimeout, func() { s.setBroken(c.explain(errNoAnswer)) })
			watcher, err := request(options).Watch(ctx)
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
	cache.NewReflectorWithOptions(source, example, s, cache.ReflectorOptions{Name: resource}).RunWithContext(ctx)
}
