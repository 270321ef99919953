package agent

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/kube-actuary/actuary/agent/internal/check"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/loop"
	"github.com/kube-actuary/actuary/agent/internal/observe"
	"github.com/kube-actuary/actuary/agent/internal/publish"
	"github.com/kube-actuary/actuary/agent/internal/settle"
	"github.com/kube-actuary/actuary/agent/internal/verify"
)

// DefaultInterval is the default of Options.Interval.
const DefaultInterval = 10 * time.Second

// The bounds of Options.Interval. A longer one would delay heartbeats until the annotation expired.
const (
	minInterval = 100 * time.Millisecond
	maxInterval = 5 * time.Minute
)

// Options configures the daemon.
type Options struct {
	// Interval is the longest time between two full passes.
	Interval time.Duration
	// Log gets changes of state. The default is slog's.
	Log *slog.Logger
}

// Run checks a node and publishes the result on its Node object, until ctx ends. It returns an error only if
// it cannot start: later faults make the state Unknown, and it recovers from them by itself.
func Run(ctx context.Context, node Node, options Options) error {
	interval, log := cmp.Or(options.Interval, DefaultInterval), cmp.Or(options.Log, slog.Default())
	if interval < minInterval || interval > maxInterval {
		return fmt.Errorf("the interval must be from %s to %s, not %s", minInterval, maxInterval, interval)
	}
	client, err := node.client()
	if err != nil {
		return err
	}
	runtime := node.runtime()
	defer runtime.Close()

	passes := loop.New(interval, log)
	watch := kube.NewWatch(client, passes.Trigger)
	checker := check.New(observe.New(node.Name, watch, node.cgroupRoot(), runtime), settle.DefaultTimes(), verify.Options{})
	publisher := publish.New(client, log)

	log.Info("starting", "node", node.Name, "cgroups", node.cgroupRoot())
	var parts sync.WaitGroup
	parts.Go(func() { watch.Run(ctx) })
	parts.Go(func() { publisher.Run(ctx) })
	passes.Run(ctx, checker, func(pass loop.Pass) { publisher.Offer(pass.Report, pass.Node) })
	parts.Wait()
	return nil
}
