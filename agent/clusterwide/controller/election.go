package controller

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// election is one replica's part in choosing a leader.
type election struct {
	elector *leaderelection.LeaderElector
}

// newElection returns an election that calls lead for each term, with a context that ends with the term.
func newElection(api *rest.Config, options Options, lead func(context.Context)) (*election, error) {
	// A leader that is cut off stops after one pause, the deadline and one request: five sixths of the Lease.
	// The Lease has a client of its own, so that no burst of other requests can cost the leader its term.
	api = rest.CopyConfig(api)
	api.Timeout = options.LeaseLasts / 6
	leases, err := coordinationv1.NewForConfig(api)
	if err != nil {
		return nil, err
	}
	// The host's name is only a help to people. The random part makes the identity unique.
	host, _ := os.Hostname()
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: options.Namespace, Name: component},
			Client:     leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
		},
		LeaseDuration:   options.LeaseLasts,
		RenewDeadline:   options.LeaseLasts / 2,
		RetryPeriod:     options.LeaseLasts / 6,
		ReleaseOnCancel: true,
		Callbacks:       leaderelection.LeaderCallbacks{OnStartedLeading: lead, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return nil, fmt.Errorf("--lease: %w", err)
	}
	return &election{elector: elector}, nil
}

// run stands again after each term, until ctx ends.
func (e *election) run(ctx context.Context) {
	for ctx.Err() == nil {
		e.elector.Run(ctx)
	}
}

// ready fails until some replica is known to lead. One that stands by is ready too.
func (e *election) ready() error {
	if e.elector.GetLeader() == "" {
		return errors.New("the Lease cannot be used: the log says why")
	}
	return nil
}
