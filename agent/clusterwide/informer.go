package clusterwide

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// pageSize keeps a page of whole Nodes, at 20 KB each, within the watchdog's memory.
const pageSize = 250

// ErrListing means that nothing has failed, but that the list is not complete yet.
var ErrListing = errors.New("the list is not complete")

// Source is a typed, dynamic or metadata client of one resource, whose lists are of type L.
type Source[L runtime.Object] interface {
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// Informer keeps a K for each object. Unlike a plain informer, it tells when that may be out of date.
type Informer[K any] struct {
	resource   string
	store      cache.Store
	controller cache.Controller
	// broken points to why the store may be out of date, or to nil.
	broken atomic.Pointer[error]
}

// NewInformer returns an Informer of the objects that match the selectors of a filter.
func NewInformer[L runtime.Object, O metav1.Object, K any](resource string, source Source[L], filter metav1.ListOptions, keep func(O) K) *Informer[K] {
	informer := &Informer[K]{resource: resource}
	informer.setBroken(ErrListing)
	trim := func(object O) *item[K] {
		return &item[K]{namespace: object.GetNamespace(), name: object.GetName(), version: object.GetResourceVersion(), kept: keep(object)}
	}
	calls := pagedListWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			page, err := listPage(ctx, source, filter, options.Continue, trim)
			informer.setBroken(cmp.Or(err, ErrListing))
			return page, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = filter.LabelSelector
			options.FieldSelector = filter.FieldSelector
			watcher, err := source.Watch(ctx, options)
			informer.setBroken(err)
			return watcher, err
		},
	}}
	informer.store, informer.controller = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: calls,
		Handler:       cache.ResourceEventHandlerFuncs{},
		Transform: func(object any) (any, error) {
			if whole, isWhole := object.(O); isWhole {
				return trim(whole), nil
			}
			return object, nil
		},
	})
	return informer
}

// listPage trims each page as it comes. An informer's transform sees a list only when it is whole, which for 150,000
// pods is gigabytes. The page has no resource version, as the API server may ignore the limit of one that has.
func listPage[L runtime.Object, O metav1.Object, K any](ctx context.Context, source Source[L], filter metav1.ListOptions, from string, trim func(O) *item[K]) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	filter.Limit = pageSize
	filter.Continue = from
	page, err := source.List(ctx, filter)
	if err != nil {
		return nil, err
	}
	position, err := meta.ListAccessor(page)
	if err != nil {
		return nil, err
	}
	trimmed := &metainternalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
	return trimmed, meta.EachListItem(page, func(object runtime.Object) error {
		whole, isWhole := object.(O)
		if !isWhole {
			return fmt.Errorf("the list has a %T", object)
		}
		trimmed.Items = append(trimmed.Items, trim(whole))
		return nil
	})
}

// pagedListWatch does not stream its list through the watch. So a watch that opens shows that the list is complete.
type pagedListWatch struct{ *cache.ListWatch }

func (pagedListWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (i *Informer[K]) setBroken(err error) { i.broken.Store(&err) }

// Run lists and watches until ctx ends.
func (i *Informer[K]) Run(ctx context.Context) { i.controller.RunWithContext(ctx) }

// All returns what is kept, in no order, or why that may be out of date.
func (i *Informer[K]) All() ([]K, error) {
	err := *i.broken.Load()
	if err == nil && !i.controller.HasSynced() {
		err = ErrListing
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", i.resource, err)
	}
	items := i.store.List()
	all := make([]K, len(items))
	for index, stored := range items {
		all[index] = stored.(*item[K]).kept
	}
	return all, nil
}

// IsBehind reports whether the watch has yet to deliver the write that made a resource version.
func (i *Informer[K]) IsBehind(version string) bool {
	order, err := resourceversion.CompareResourceVersion(i.store.LastStoreSyncResourceVersion(), version)
	return err == nil && order < 0
}

// item is what the informer stores. It has no ObjectMeta, which would be half of the memory. It never changes.
type item[K any] struct {
	namespace, name, version string
	kept                     K
}

func (i *item[K]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: i.namespace, Name: i.name, ResourceVersion: i.version}
}

func (i *item[K]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (i *item[K]) DeepCopyObject() runtime.Object { return i }
