package watchdog

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kube-actuary/actuary/agent/clusterwide"
)

const (
	// watchLasts is short, as the API server tells how far a quiet watch has come by a bookmark just before its end.
	// https://github.com/kubernetes/apiserver/blob/v0.37.2/pkg/storage/cacher/cache_watcher.go (nextBookmarkTime)
	watchLasts = 15 * time.Second
	// watchOverdue ends a watch that the API server should have ended.
	watchOverdue = watchLasts + 5*time.Second
	// stalledAfter gives a second watch the chance to catch up, as a bookmark can be dropped.
	stalledAfter = watchOverdue + 5*time.Second
)

type objectList interface {
	runtime.Object
	metav1.ListInterface
}

// checkedSource proves that its watches deliver. A watch that has stalled looks like a cluster in which nothing happens.
//
// So before a watch, it asks the API server for the present resource version. If the watches have not reached that
// within stalledAfter, it has its informer list everything again. Only that informer may call List and Watch.
type checkedSource[L objectList] struct {
	source clusterwide.Source[L]
	log    *slog.Logger
	// expected is the version that the watches have yet to reach, or "". It was the present one at expectedAt.
	expected   string
	expectedAt time.Time
	// listStartedAt is when the first page of the last list was asked for.
	listStartedAt time.Time
	confirmedAt   atomic.Pointer[time.Time]
}

func newCheckedSource[L objectList](source clusterwide.Source[L], log *slog.Logger) *checkedSource[L] {
	checked := &checkedSource[L]{source: source, log: log}
	checked.confirmedAt.Store(&time.Time{})
	return checked
}

// age returns how long ago the informer was last known to have every change.
func (s *checkedSource[L]) age() time.Duration { return time.Since(*s.confirmedAt.Load()) }

func (s *checkedSource[L]) List(ctx context.Context, options metav1.ListOptions) (L, error) {
	if options.Continue == "" {
		s.listStartedAt = time.Now()
	}
	page, err := s.source.List(ctx, options)
	if err == nil && page.GetContinue() == "" {
		s.expected = ""
		s.confirmedAt.Store(new(s.listStartedAt))
	}
	return page, err
}

func (s *checkedSource[L]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if err := s.check(ctx, options.ResourceVersion); err != nil {
		return nil, err
	}
	options.TimeoutSeconds = new(int64(watchLasts.Seconds()))
	ctx, cancel := context.WithTimeout(ctx, watchOverdue)
	context.AfterFunc(ctx, cancel)
	return s.source.Watch(ctx, options)
}

// check takes the version that the watches have reached.
func (s *checkedSource[L]) check(ctx context.Context, reached string) error {
	if s.expected != "" {
		order, err := resourceversion.CompareResourceVersion(reached, s.expected)
		switch {
		case err == nil && order >= 0:
			s.confirmedAt.Store(new(s.expectedAt))
		case time.Since(s.expectedAt) < stalledAfter:
			return nil
		default:
			s.log.Warn("the watch has stalled, so all is listed again", "reached", reached, "expected", s.expected)
			// An informer answers an expired version with a list.
			return fmt.Errorf("%w: %w", clusterwide.ErrListing, apierrors.NewResourceExpired("the watch has stalled"))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, clusterwide.RequestTimeout)
	defer cancel()
	askedAt := time.Now()
	// A list of one name costs one lookup, and has the present version whether or not there is such an object.
	present, err := s.source.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + component})
	if err != nil {
		return err
	}
	s.expected = present.GetResourceVersion()
	s.expectedAt = askedAt
	return nil
}
