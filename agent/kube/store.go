package kube

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"
)

// ErrNotSynced means that the first list has not been answered yet.
var ErrNotSynced = errors.New("the API server has not answered yet")

type object interface {
	metav1.Object
	runtime.Object
}

// store is a watched set of objects that knows when it cannot be trusted. A Reflector fills it, which is why
// the methods of cache.ReflectorStore take any.
type store[T object] struct {
	trim func(T) T
	// groupOf gives the key by which listGroup finds an object.
	groupOf func(T) string
	// changed is called for an object that has come, changed or gone. One that has come or gone is nil on one side.
	// Both sides are nil if any object may have changed.
	changed func(before, now T)

	mu      sync.Mutex
	objects map[types.NamespacedName]T
	groups  map[string][]T
	// version is the latest that the watch has delivered. It is "" until the first list.
	version string
	// broken is why the watch is not running.
	broken error
}

func keyOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

// IsNewer reports whether resource version a is later than b. Any version is later than none.
func IsNewer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		return a != b
	}
	return order > 0
}

// list returns the objects, or why they may be out of date.
func (s *store[T]) list() ([]T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.broken != nil:
		return nil, s.broken
	case s.version == "":
		return nil, ErrNotSynced
	default:
		return slices.AppendSeq(make([]T, 0, len(s.objects)), maps.Values(s.objects)), nil
	}
}

// listGroup returns the objects of one group, which the caller must not change.
func (s *store[T]) listGroup(key string) []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.groups[key]
}

func (s *store[T]) hold(o T) {
	s.objects[keyOf(o)] = o
	s.groups[s.groupOf(o)] = append(slices.Clip(s.groups[s.groupOf(o)]), o)
}

func (s *store[T]) drop(held T) {
	delete(s.objects, keyOf(held))
	group := s.groupOf(held)
	s.groups[group] = slices.DeleteFunc(slices.Clone(s.groups[group]), func(o T) bool { return keyOf(o) == keyOf(held) })
	if len(s.groups[group]) == 0 {
		delete(s.groups, group)
	}
}

func (s *store[T]) changedAll() {
	var none T
	s.changed(none, none)
}

func (s *store[T]) get(key types.NamespacedName) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[key]
}

func (s *store[T]) event(item any, apply func(T)) error {
	o, ok := item.(T)
	if !ok {
		return fmt.Errorf("the watch delivered a %T", item)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	apply(o)
	s.version = o.GetResourceVersion()
	return nil
}

func (s *store[T]) remove(o T) {
	if held, ok := s.objects[keyOf(o)]; ok {
		var none T
		s.drop(held)
		s.changed(held, none)
	}
}

// put keeps the later version, as a direct read can be ahead of the watch.
func (s *store[T]) put(o T) {
	held, isHeld := s.objects[keyOf(o)]
	if isHeld && !IsNewer(o.GetResourceVersion(), held.GetResourceVersion()) {
		return
	}
	if isHeld {
		s.drop(held)
	}
	trimmed := s.trim(o)
	s.hold(trimmed)
	s.changed(held, trimmed)
}

func (s *store[T]) Add(item any) error    { return s.event(item, s.put) }
func (s *store[T]) Update(item any) error { return s.event(item, s.put) }
func (s *store[T]) Delete(item any) error { return s.event(item, s.remove) }
func (s *store[T]) Resync() error         { return nil }

func (s *store[T]) Replace(items []any, version string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects = make(map[types.NamespacedName]T, len(items))
	s.groups = make(map[string][]T, len(items))
	for _, item := range items {
		if o, ok := item.(T); ok {
			s.hold(s.trim(o))
		}
	}
	s.version = version
	s.changedAll()
	return nil
}

// Transformer has the Reflector trim objects while it collects the first list.
func (s *store[T]) Transformer() cache.TransformFunc {
	return func(item any) (any, error) {
		if o, ok := item.(T); ok {
			return s.trim(o), nil
		}
		return item, nil
	}
}

// correct applies a direct read, in which current was found in place of asked. It takes only what the watch
// has yet to deliver, so that it cannot bring back an object whose deletion was delivered meanwhile.
func (s *store[T]) correct(asked, current []T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	exists := map[types.UID]bool{}
	for _, o := range current {
		exists[o.GetUID()] = true
	}
	for _, o := range asked {
		if held, ok := s.objects[keyOf(o)]; ok && held.GetUID() == o.GetUID() && !exists[o.GetUID()] {
			s.remove(o)
		}
	}
	for _, o := range current {
		if IsNewer(o.GetResourceVersion(), s.version) {
			s.put(o)
		}
	}
}

func (s *store[T]) setBroken(err error) {
	s.mu.Lock()
	flipped := (s.broken == nil) != (err == nil)
	s.broken = err
	s.mu.Unlock()
	if flipped {
		s.changedAll()
	}
}
