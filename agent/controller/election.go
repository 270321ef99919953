package controller

import (
	"context"
	"encoding/json"
	"math"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// election holds a Lease, by the protocol of client-go's leaderelection. That package is not used, as it links the whole
// clientset and the informer factory, which every agent would pay for.
// https://github.com/kubernetes/client-go/blob/v0.37.2/tools/leaderelection/leaderelection.go
//
// No two clocks are compared. A replica takes the Lease once it has seen it unchanged for LeaseLasts, and the leader
// stops after two thirds of that time without a renewal.
type election struct {
	client  *client
	config  Config
	metrics *metrics

	// seenVersion is the Lease's resource version, and seenAt when this replica first saw that.
	seenVersion string
	seenAt      time.Time
	failing     bool
}

// run calls lead for each term, with a context that ends with the term, until ctx ends.
func (e *election) run(ctx context.Context, lead func(context.Context)) {
	for ctx.Err() == nil {
		if start := time.Now(); e.try(ctx) {
			e.serveTerm(ctx, start, lead)
		}
		e.pause(ctx)
	}
	e.resign(ctx)
}

func (e *election) pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(e.config.LeaseLasts / 6):
	}
}

// serveTerm runs lead, and renews the Lease, until a renewal is overdue. acquired is when the request for the Lease was sent.
func (e *election) serveTerm(ctx context.Context, acquired time.Time, lead func(context.Context)) {
	e.config.Log.Info("leading")
	e.metrics.leader.Set(1)
	term, endTerm := context.WithCancel(ctx)
	defer endTerm()
	renewWithin := e.config.LeaseLasts * 2 / 3
	overdue := time.AfterFunc(time.Until(acquired.Add(renewWithin)), endTerm)
	defer overdue.Stop()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		lead(term)
	}()
	for e.pause(term); term.Err() == nil; e.pause(term) {
		if start := time.Now(); e.try(term) {
			overdue.Reset(time.Until(start.Add(renewWithin)))
		}
	}
	<-stopped
	e.metrics.leader.Set(0)
	e.config.Log.Info("no longer leading")
}

// try takes or renews the Lease, and reports whether this replica has it.
func (e *election) try(ctx context.Context) bool {
	held, err := e.claim(ctx)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		// Another replica was quicker.
		err = nil
	}
	if err != nil && !e.failing && ctx.Err() == nil {
		e.config.Log.Warn("cannot use the Lease; will keep trying", "namespace", e.config.Namespace, "name", component, "error", err)
	}
	e.failing = err != nil
	e.metrics.ready.Store(err == nil)
	return held
}

func (e *election) claim(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, e.config.LeaseLasts/2)
	defer cancel()
	lease, err := e.read(ctx)
	if apierrors.IsNotFound(err) {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: component}}
	} else if err != nil {
		return false, err
	}
	now := time.Now()
	if lease.ResourceVersion != e.seenVersion {
		e.seenVersion = lease.ResourceVersion
		e.seenAt = now
	}
	spec := &lease.Spec
	if holder := ptr.Deref(spec.HolderIdentity, ""); holder != e.config.Identity {
		lasts := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second
		if holder != "" && now.Sub(e.seenAt) < lasts {
			return false, nil
		}
		spec.HolderIdentity = &e.config.Identity
		spec.AcquireTime = &metav1.MicroTime{Time: now}
		spec.LeaseTransitions = new(ptr.Deref(spec.LeaseTransitions, -1) + 1)
	}
	spec.RenewTime = &metav1.MicroTime{Time: now}
	spec.LeaseDurationSeconds = new(int32(math.Ceil(e.config.LeaseLasts.Seconds())))
	err = e.write(ctx, lease)
	return err == nil, err
}

// resign frees the Lease, so that another replica need not wait for it. If that fails, the Lease lapses.
func (e *election) resign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if lease, err := e.read(ctx); err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == e.config.Identity {
		lease.Spec.HolderIdentity = nil
		_ = e.write(ctx, lease)
	}
}

// leases addresses a request. It is not throttled, so that no burst of other requests can cost the leader its term.
func (e *election) leases(request *rest.Request) *rest.Request {
	return request.AbsPath("/apis/coordination.k8s.io/v1").Namespace(e.config.Namespace).Resource("leases").Throttle(nil)
}

func (e *election) read(ctx context.Context) (*coordinationv1.Lease, error) {
	return fetchJSON[coordinationv1.Lease](ctx, e.leases(e.client.Get()).Name(component))
}

// write creates the Lease, or replaces the version that was read.
func (e *election) write(ctx context.Context, lease *coordinationv1.Lease) error {
	body, err := json.Marshal(lease)
	if err != nil {
		return err
	}
	request := e.leases(e.client.Put()).Name(component)
	if lease.ResourceVersion == "" {
		request = e.leases(e.client.Post())
	}
	_, err = fetchJSON[coordinationv1.Lease](ctx, request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
	return err
}
