package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/utils/clock"
)

const pageSize = 500

var errNotListed = errors.New("the first list is not complete")

// source names the objects to follow.
type source struct {
	resource, namespace string
	filter              metav1.ListOptions
}

// store follows API objects of type O, and keeps a K for each.
//
// client-go's Reflector is not used: where the server does not stream lists, it decodes all 150,000 pods before it trims any.
type store[O metav1.Object, K any] struct {
	client *client
	source source
	keep   func(O) K

	mu      sync.Mutex
	entries map[types.UID]entry[K]
	// broken is why the entries may be out of date.
	broken error
}

type entry[K any] struct {
	kept    K
	version string
}

func newStore[O metav1.Object, K any](client *client, source source, keep func(O) K) *store[O, K] {
	return &store[O, K]{client: client, source: source, keep: keep, broken: errNotListed}
}

// all returns what is kept, or why it may be out of date.
func (s *store[O, K]) all() ([]K, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil {
		return nil, fmt.Errorf("%s: %w", s.source.resource, s.broken)
	}
	all := make([]K, 0, len(s.entries))
	for _, entry := range s.entries {
		all = append(all, entry.kept)
	}
	return all, nil
}

// run lists and watches until ctx ends. It lists again only when the watch cannot be resumed.
func (s *store[O, K]) run(ctx context.Context) {
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.5, Steps: 7}
	pause := backoff.DelayWithReset(clock.RealClock{}, 10*time.Minute)
	_ = pause.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		version, err := s.list(ctx)
		if err == nil {
			err = s.watch(ctx, version)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.broken = err
		s.entries = nil
		return false, nil
	})
}

func (s *store[O, K]) request(options metav1.ListOptions) *rest.Request {
	options.FieldSelector = s.source.filter.FieldSelector
	options.LabelSelector = s.source.filter.LabelSelector
	request := s.client.Get().NamespaceIfScoped(s.source.namespace, s.source.namespace != "").Resource(s.source.resource)
	return request.VersionedParams(&options, s.client.params)
}

// list fills the store a page at a time, and returns the resource version of the list.
func (s *store[O, K]) list(ctx context.Context) (string, error) {
	entries := map[types.UID]entry[K]{}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := s.request(options).Timeout(requestTimeout).Do(ctx).Get()
		if err != nil {
			return "", err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			if object, ok := item.(O); ok {
				entries[object.GetUID()] = entry[K]{kept: s.keep(object), version: object.GetResourceVersion()}
			}
			return nil
		})
		if err != nil {
			return "", err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		options.Continue = position.GetContinue()
		if options.Continue == "" {
			s.mu.Lock()
			s.entries = entries
			s.mu.Unlock()
			return position.GetResourceVersion(), nil
		}
	}
}

// watch applies changes until the watch cannot be resumed, and returns why.
func (s *store[O, K]) watch(ctx context.Context, version string) error {
	open := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.Watch = true
		watcher, err := s.request(options).Watch(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.broken = err
		return watcher, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{WatchFuncWithContext: open})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(O)
		switch {
		case !ok:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			s.mu.Lock()
			delete(s.entries, object.GetUID())
			s.mu.Unlock()
		default:
			s.put(object, event.Type == watch.Added)
		}
	}
	return errors.New("the watch has ended")
}

// wrote takes in the answer to a write, which is ahead of the watch.
func (s *store[O, K]) wrote(object O) { s.put(object, false) }

// put keeps the later of two versions. It adds an object only if it is new, so that no answer brings back one that is deleted.
func (s *store[O, K]) put(object O, isNew bool) {
	kept := s.keep(object)
	s.mu.Lock()
	defer s.mu.Unlock()
	held, known := s.entries[object.GetUID()]
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), held.version)
	isOlder := err == nil && order < 0
	if isNew || (known && !isOlder) {
		s.entries[object.GetUID()] = entry[K]{kept: kept, version: object.GetResourceVersion()}
	}
}
