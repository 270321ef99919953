// Package agent checks that the kernel enforces the CPU and memory that Kubernetes says a node's pods have.
//
// Check and CheckRecording give one report. Run is the daemon.
package agent

import (
	"context"
	"sync"
	"time"

	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/observe"
	"github.com/kube-actuary/actuary/agent/report"
)

// Check checks a live node once. It can take 15 seconds, as a difference is reported only when it has lasted.
// A layer that cannot be read is in the report, and is no error.
func Check(ctx context.Context, node Node) (*report.Report, error) {
	checker, runtime, err := node.checker(node.directAPI())
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	return checker.Once(ctx)
}

// Watch checks a live node twice a second until ctx ends, and gives each report to deliver. It writes nothing.
func Watch(ctx context.Context, node Node, deliver func(*report.Report)) error {
	const interval = 500 * time.Millisecond
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	client, err := node.client()
	var api observe.API = observe.NoAPI{Reason: err}
	if err == nil {
		watch := kube.NewWatch(client, observe.NewChanges(func() {}))
		watching.Go(func() { watch.Run(ctx) })
		api = watch
	}
	checker, runtime, err := node.checker(api)
	if err != nil {
		return err
	}
	defer runtime.Close()
	checker.Follow(ctx, interval, deliver)
	return nil
}
