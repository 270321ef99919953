// Package agent checks that the kernel enforces the CPU and memory that Kubernetes says a node's pods have.
//
// Check and CheckRecording give one report. Run is the daemon.
package agent

import (
	"context"
	"sync"
	"time"

	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/observe"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/track/history"
)

// Check checks a live node once. It can take 15 seconds, as a difference is reported only when it has lasted.
// A layer that cannot be read is in the report, and is no error.
func Check(ctx context.Context, node Node) (*report.Report, error) {
	past := node.readPast()
	checker, runtime, err := node.checker(node.directAPI(), track.Options{Mode: track.Once, History: history.From(past.pods)})
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	result, err := checker.Check(ctx)
	if err != nil {
		return nil, err
	}
	return past.addTo(result.Report()), nil
}

// Watch checks a live node twice a second until ctx ends, and gives each report to deliver. It writes nothing.
// With CAP_SYS_ADMIN, it also names the processes that change the pods' cgroups.
func Watch(ctx context.Context, node Node, deliver func(*report.Report)) error {
	const interval = 500 * time.Millisecond
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	client, err := node.client()
	var api observe.API = observe.NoAPI{Reason: err}
	if err == nil {
		watch := kube.NewWatch(client, observe.IgnoreChanges{})
		watching.Go(func() { watch.Run(ctx) })
		api = watch
	}
	options := track.Options{Mode: track.Watch, History: history.From(node.readPast().pods)}
	if node.hasPodCgroups() {
		// Without the right to, changes have no writer, and a finding's explanation says so.
		writeLog, _ := node.watchWrites(&options)
		defer writeLog.Close()
	}
	checker, runtime, err := node.checker(api, options)
	if err != nil {
		return err
	}
	defer runtime.Close()
	checker.Follow(ctx, interval, func(result *track.Result, changes track.Changes) {
		released := result.Report()
		if !changes.IsFirst {
			released.Changes = changes.Timeline
		}
		deliver(released)
	})
	return nil
}
