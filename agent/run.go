package agent

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/act/hold"
	"github.com/kube-actuary/actuary/agent/act/reassert"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observe"
	"github.com/kube-actuary/actuary/agent/observe/writes"
	"github.com/kube-actuary/actuary/agent/publish"
	"github.com/kube-actuary/actuary/agent/publish/condition"
	"github.com/kube-actuary/actuary/agent/publish/events"
	"github.com/kube-actuary/actuary/agent/publish/monitor"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/serve"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/track/history"
	"github.com/kube-actuary/actuary/agent/track/state"
)

// daemon wires the loop to all that acts on its reports. A part that is turned off is nil.
type daemon struct {
	options  Options
	loop     *track.Loop
	watch    *kube.Watch
	follower *observe.Follower
	checker  *track.Checker
	state    *state.File
	history  *history.File
	monitor  *monitor.Monitor

	publisher  *publish.Publisher
	conditions *condition.Writer
	recorder   *events.Recorder
	holder     *hold.Holder
	repairer   *reassert.Auto
	writes     *writes.Log

	// last is what serve answers from. delivered is the report of the turn that is under way.
	last      lastTurn
	delivered *track.Result
}

// Run checks a node and publishes the result on its Node object, until ctx ends. It returns an error only if
// it cannot start: later faults make the state Unknown, and it recovers from them by itself.
func Run(ctx context.Context, options Options) error {
	node := options.Node
	runtime := node.runtime()
	defer runtime.Close()
	d, err := newDaemon(options, runtime)
	if err != nil {
		return err
	}
	defer d.follower.Close()
	defer d.writes.Close()
	defer d.history.Flush()
	defer d.state.Flush()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return d.monitor.Server(options.MetricsTokenFile).Serve(ctx, options.Listen) })
	if options.Diagnose != "" {
		listener, err := serve.Listen(ctx, options.Diagnose)
		if err != nil {
			return fmt.Errorf("--diagnose: %w", err)
		}
		parts.Go(func() error { return serve.Serve(ctx, listener, d) })
	}
	start := func(run func(context.Context)) { parts.Go(func() error { run(ctx); return nil }) }
	start(d.watch.Run)
	if d.publisher != nil {
		start(d.publisher.Run)
	}
	if d.conditions != nil {
		start(d.conditions.Run)
	}
	if d.recorder != nil {
		start(d.recorder.Run)
	}
	options.log().Info("starting", "node", node.Name, "cgroups", node.cgroupRoot())
	d.loop.Run(ctx, d.checker, d)
	return parts.Wait()
}

func newDaemon(options Options, runtime *observe.Runtime) (*daemon, error) {
	node := options.Node
	known, writersErr := loadKnownWriters(node.KnownWriters)
	client, clientErr := node.client()
	if err := cmp.Or(options.validate(), writersErr, clientErr); err != nil {
		return nil, err
	}
	log := options.log()
	sources := []actuals.Layer{actuals.LayerAPI, actuals.LayerNode, actuals.LayerKernel}
	if !node.NoCRI {
		sources = append(sources, actuals.LayerRuntime)
	}
	d := &daemon{options: options, loop: track.NewLoop(options.Interval, log), state: state.Open(node.StateDir, log), monitor: monitor.New(options.Interval, sources)}
	d.follower = &observe.Follower{
		Changes: observe.NewChanges(d.loop.Trigger), Resync: max(options.Resync, options.Interval), Poll: options.Interval, Inotify: options.WatchCgroups, Log: log,
	}
	d.monitor.ExportsContainers = options.ContainerMetrics
	client.OnWrite = d.monitor.Wrote
	d.watch = kube.NewWatch(client, d.follower.Changes)
	d.follower.PodsOf = d.watch.PodsOf
	runtime.Late = d.loop.Trigger
	observer := observe.New(node.Name, d.watch, node.cgroupRoot(), runtime)
	observer.Follower = d.follower
	d.checker = track.NewChecker(observer, d.withHistory(node, track.Options{Mode: track.Daemon, KnownWriters: known, State: d.state}))
	if options.Publish {
		d.publisher = publish.New(client, log)
		d.publisher.HasWatchdog = options.Watchdog
		d.publisher.ServerClock = client.Clock
		d.monitor.PublishFailure = d.publisher.Failure
	}
	if mode, isOn := options.conditionMode(); isOn {
		d.conditions = condition.NewWriter(client, mode, log)
		d.monitor.FollowConditions(d.conditions)
	}
	if options.Events {
		d.recorder = events.NewRecorder(client, node.Name, log)
	}
	if options.Publish || len(options.Hold.Against) > 0 {
		d.holder = hold.New(options.holdConfig(), client, d.state, d.recorder, log)
	}
	if options.Reassert {
		d.repairer = &reassert.Auto{Runtime: runtime, DryRun: options.DryRun, Announce: d.announce, Reread: d.checker.RereadSoon}
	}
	return d, nil
}

// Turned implements track.Consumer.
func (d *daemon) Turned(reading *observation.Reading, took time.Duration) {
	d.last = lastTurn{reading: reading, result: d.delivered}
	d.delivered = nil
	d.monitor.Turned(reading, took, d.follower.Watches())
	d.history.Save(time.Now(), reading.Pods)
	d.options.log().Debug("checked the node", "allPods", reading.IsFull, "took", took.String())
	if d.conditions != nil {
		for _, uid := range d.conditions.TakeStale() {
			d.follower.Changes.CgroupChanged(uid)
		}
	}
}

// Deliver implements track.Consumer.
func (d *daemon) Deliver(ctx context.Context, r *track.Result, changes track.Changes) {
	d.delivered = r
	self := d.watch.Pod(d.options.Hold.Self)
	// This only queues writes, so it does not delay the hold, and a slow write of the hold does not delay it.
	if d.conditions != nil {
		d.conditions.Update(r, changes, self)
	}
	// The hold comes before the annotation. It races the autoscaler, and it is written only if the Node has not changed since it was read.
	var status hold.Status
	if d.holder != nil {
		status = d.holder.Update(ctx, r, self)
		d.state.Save(false)
	}
	if d.publisher != nil {
		d.publisher.Offer(r, status.Published)
	}
	d.recorder.RecordChanges(changes, r.At)
	d.monitor.Delivered(r, changes, status)
	if d.repairer != nil {
		d.repairer.Update(ctx, r)
	}
}

func (d *daemon) announce(repair report.Repair) {
	eventType := corev1.EventTypeWarning
	message := cmp.Or(repair.Message, "dry run: the runtime would apply its resources again")
	if repair.Outcome == report.Planned || repair.Outcome == report.Repaired {
		eventType = corev1.EventTypeNormal
	}
	d.options.log().Info("reassert", "outcome", repair.Outcome, "namespace", repair.Namespace, "pod", repair.Pod, "container", repair.Container, "detail", message)
	d.monitor.Repaired(repair.Outcome)
	pod := observation.PodRef{Namespace: repair.Namespace, Name: repair.Pod, UID: repair.UID}
	d.recorder.Record(pod, eventType, "Reassert"+string(repair.Outcome), repair.Container+": "+message)
}
