package agent

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/check"
	"github.com/kube-actuary/actuary/agent/internal/events"
	"github.com/kube-actuary/actuary/agent/internal/hold"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/loop"
	"github.com/kube-actuary/actuary/agent/internal/monitor"
	"github.com/kube-actuary/actuary/agent/internal/observe"
	"github.com/kube-actuary/actuary/agent/internal/publish"
	"github.com/kube-actuary/actuary/agent/internal/reassert"
	"github.com/kube-actuary/actuary/agent/internal/replacement"
	"github.com/kube-actuary/actuary/agent/internal/settle"
	"github.com/kube-actuary/actuary/agent/internal/state"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/internal/writers"
	"github.com/kube-actuary/actuary/agent/report"
)

// daemon wires the loop to all that acts on its reports. A part that is turned off is nil.
type daemon struct {
	options  Options
	loop     *loop.Loop
	watch    *kube.Watch
	follower *observe.Follower
	checker  *check.Checker
	state    *state.File
	monitor  *monitor.Monitor

	publisher *publish.Publisher
	recorder  *events.Recorder
	findings  events.Findings
	holder    *hold.Holder
	repairer  *reassert.Auto
}

// Run checks a node and publishes the result on its Node object, until ctx ends. It returns an error only if
// it cannot start: later faults make the state Unknown, and it recovers from them by itself.
func Run(ctx context.Context, node Node, options Options) error {
	runtime := node.runtime()
	defer runtime.Close()
	d, err := newDaemon(node, options, runtime)
	if err != nil {
		return err
	}
	defer d.follower.Close()
	parts, ctx := errgroup.WithContext(ctx)
	if options.Listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.Listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		parts.Go(func() error { return d.monitor.Serve(ctx, listener, options.MetricsTokenFile) })
	}
	start := func(run func(context.Context)) { parts.Go(func() error { run(ctx); return nil }) }
	start(d.watch.Run)
	if d.publisher != nil {
		start(d.publisher.Run)
	}
	if d.recorder != nil {
		start(d.recorder.Run)
	}
	options.log().Info("starting", "node", node.Name, "cgroups", node.cgroupRoot())
	d.loop.Run(ctx, d.checker, d)
	return parts.Wait()
}

func newDaemon(node Node, options Options, runtime *observe.Runtime) (*daemon, error) {
	holdConfig, holdErr := options.holdConfig()
	known, writersErr := writers.Load(node.KnownWriters)
	client, clientErr := node.client()
	if err := cmp.Or(options.validate(node), holdErr, writersErr, clientErr); err != nil {
		return nil, err
	}
	log, sources := options.log(), []actuals.Layer{actuals.LayerAPI, actuals.LayerNode, actuals.LayerKernel}
	if !node.NoCRI {
		sources = append(sources, actuals.LayerRuntime)
	}
	d := &daemon{options: options, loop: loop.New(options.Interval, log), state: state.Open(node.StateDir, log), monitor: monitor.New(options.Interval, sources)}
	d.follower = &observe.Follower{
		Changes: observe.NewChanges(d.loop.Trigger), Resync: max(options.Resync, options.Interval), Poll: options.Interval, Inotify: options.WatchCgroups, Log: log,
	}
	client.OnWrite, d.watch = d.monitor.Wrote, kube.NewWatch(client, d.follower.Changes)
	observer := observe.New(node.Name, d.watch, node.cgroupRoot(), runtime)
	observer.Follower = d.follower
	d.checker = check.New(observer, settle.DefaultTimes(), verify.Options{Ledger: &verify.Ledger{}, Created: d.state.Created, KnownWriters: known})
	if options.Publish {
		d.publisher = publish.New(client, log)
	}
	if options.Events {
		d.recorder = events.NewRecorder(client, node.Name, log)
		d.findings.Recorder = d.recorder
	}
	if options.Publish || len(options.Hold.Against) > 0 {
		d.holder = hold.New(holdConfig, client, d.state, d.recorder, log)
	}
	if options.Reassert {
		d.repairer = &reassert.Auto{Runtime: runtime, DryRun: options.DryRun, Announce: d.announce}
	}
	return d, nil
}

// Turned implements loop.Consumer.
func (d *daemon) Turned(observation *verify.Observation, took time.Duration) {
	d.monitor.Turned(observation, took, d.follower.Watches())
	learnt := observation.Errors[actuals.LayerAPI] == nil && replacement.Sizes(d.state.Created).Learn(observation.Pods, observation.Only == nil)
	d.state.Save(learnt)
}

// Deliver implements loop.Consumer.
func (d *daemon) Deliver(ctx context.Context, pass loop.Pass) {
	// The hold comes first. It races the autoscaler, and it is written only if the Node has not changed since it was read.
	var status hold.Status
	if d.holder != nil {
		status = d.holder.Update(ctx, pass, d.watch.Pod(d.options.Hold.Pod))
	}
	if d.publisher != nil {
		d.publisher.Offer(pass.Report, pass.Node)
	}
	d.findings.Update(pass.Report.Report, pass.Node)
	d.monitor.Delivered(pass, status)
	if d.repairer != nil && d.repairer.Update(ctx, pass.Report.Report) {
		d.loop.Trigger()
	}
}

func (d *daemon) announce(repair report.Repair) {
	eventType, message := corev1.EventTypeWarning, cmp.Or(repair.Message, "dry run: the runtime would apply its resources again")
	if repair.Outcome == report.Planned || repair.Outcome == report.Repaired {
		eventType = corev1.EventTypeNormal
	}
	d.options.log().Info("reassert", "outcome", repair.Outcome, "namespace", repair.Namespace, "pod", repair.Pod, "container", repair.Container, "detail", message)
	d.monitor.Repaired(repair.Outcome)
	pod := events.Pod{Namespace: repair.Namespace, Name: repair.Pod, UID: repair.UID}
	d.recorder.Record(pod, eventType, "Reassert"+string(repair.Outcome), repair.Container+": "+message)
}
