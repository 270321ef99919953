// Package watchdog makes sure that no verdict outlives its agent. It tells everyone which nodes have a Ready agent, and
// on the others it takes back the True conditions and the holds.
//
// It elects no leader. All that it writes follows from what it watches, so two that overlap write the same.
package watchdog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/clusterwide"
	"github.com/kube-actuary/actuary/agent/probes"
	"github.com/kube-actuary/actuary/agent/serverclock"
)

const (
	component     = "actuary-watchdog"
	agentSelector = "app.kubernetes.io/name=actuary,app.kubernetes.io/component=agent"
	interval      = time.Second
	// takeBacksPerSecond is for the whole cluster. With the status, there are fewer than 50 writes in any second.
	takeBacksPerSecond = 45
	// sweepers keep up that rate while a write takes up to 90 ms.
	sweepers = 4
)

// Options configures the watchdog. Start from DefaultOptions.
type Options struct {
	// Namespace has the agents' pods.
	Namespace string
	// Grace is how long a node may have no Ready agent before its True conditions become Unknown.
	Grace time.Duration
	// HoldLasts is how long a hold against Cluster Autoscaler outlasts a node's last Ready agent.
	HoldLasts time.Duration
	// Conditions and Holds say whether to take those back.
	Conditions, Holds bool
	// PodConditions is the --pod-conditions of an agent whose pod does not say.
	PodConditions string
	// Listen is the address for probes and metrics, or "" for none.
	Listen string
	// Log gets changes of state.
	Log *slog.Logger
}

// DefaultOptions returns the options that the chart gives by default. Namespace must still be set.
func DefaultOptions() Options {
	return Options{Grace: time.Minute, HoldLasts: 10 * time.Minute, Conditions: true, Holds: true, PodConditions: "resized", Log: slog.Default()}
}

func (o Options) validate() error {
	switch {
	case o.Namespace == "":
		return errors.New("the watchdog needs the agents' namespace: pass --namespace, or set POD_NAMESPACE")
	case o.Grace < interval:
		return fmt.Errorf("--grace must be at least %s, not %s", interval, o.Grace)
	case o.HoldLasts < interval:
		return fmt.Errorf("--hold-lease must be at least %s, not %s", interval, o.HoldLasts)
	case !slices.Contains([]string{"off", "resized", "all"}, o.PodConditions):
		return fmt.Errorf("--pod-conditions takes off, resized or all, not %q", o.PodConditions)
	default:
		return nil
	}
}

type watchdog struct {
	options Options
	client  kubernetes.Interface
	clock   *serverclock.Clock
	limiter *rate.Limiter
	metrics *metrics

	nodes        *clusterwide.Informer[*node]
	agents       *clusterwide.Informer[agent]
	nodeSource   *checkedSource[*corev1.NodeList]
	agentSource  *checkedSource[*corev1.PodList]
	storedStatus *clusterwide.Informer[string]

	sweeps, expiries *queue
	status           statusWriter
	// isReady says that the cluster can be read, and that the status is written.
	isReady atomic.Bool
}

// Run watches until ctx ends. It returns an error only if it cannot start.
func Run(ctx context.Context, api *rest.Config, options Options) error {
	if err := options.validate(); err != nil {
		return err
	}
	w, err := newWatchdog(api, options)
	if err != nil {
		return fmt.Errorf("the credentials for %s are unusable: %w", api.Host, err)
	}
	// client-go logs through the context.
	parts, ctx := errgroup.WithContext(logr.NewContextWithSlogLogger(ctx, options.Log))
	start := func(run func(context.Context)) { parts.Go(func() error { run(ctx); return nil }) }
	options.Log.Info("starting", "namespace", options.Namespace)
	server := probes.Server{Ready: w.ready, Metrics: probes.Metrics(w.metrics.registry)}
	parts.Go(func() error { return server.Serve(ctx, options.Listen) })
	start(w.nodes.Run)
	start(w.agents.Run)
	start(w.storedStatus.Run)
	start(w.expiries.work)
	for range sweepers {
		start(w.sweeps.work)
	}
	start(w.watch)
	return parts.Wait()
}

func newWatchdog(api *rest.Config, options Options) (*watchdog, error) {
	w := &watchdog{options: options, clock: &serverclock.Clock{}, limiter: rate.NewLimiter(takeBacksPerSecond, 1), metrics: newMetrics()}
	api = clusterwide.Config(api, component, 2*takeBacksPerSecond)
	api.Wrap(w.clock.Wrap)
	client, err := kubernetes.NewForConfig(api)
	if err != nil {
		return nil, err
	}
	w.client = client
	core := client.CoreV1()
	w.nodeSource = newCheckedSource(core.Nodes(), options.Log.With("resource", "nodes"))
	w.nodes = clusterwide.NewInformer("nodes", w.nodeSource, metav1.ListOptions{}, nodeOf)
	w.agentSource = newCheckedSource(core.Pods(options.Namespace), options.Log.With("resource", "pods"))
	w.agents = clusterwide.NewInformer("agents", w.agentSource, metav1.ListOptions{LabelSelector: agentSelector}, options.agentOf)
	byName := metav1.ListOptions{FieldSelector: "metadata.name=" + actuals.StatusName}
	w.storedStatus = clusterwide.NewInformer("the status", core.ConfigMaps(actuals.StatusNamespace), byName, (*corev1.ConfigMap).GetName)
	w.sweeps = newQueue(w.sweep, options.Log.With("takingBack", "conditions"))
	w.expiries = newQueue(w.expireHold, options.Log.With("takingBack", "holds"))
	w.status = statusWriter{watchdog: w}
	return w, nil
}

// watch reviews the nodes until ctx ends. While it cannot see them it writes nothing, so the status runs out.
func (w *watchdog) watch(ctx context.Context) {
	reviewer := reviewer{options: w.options}
	isBlind := false
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		nodes, nodesErr := w.nodes.All()
		agents, agentsErr := w.agents.All()
		err := errors.Join(nodesErr, agentsErr)
		// A list after a stalled watch is no outage, so the waits go on.
		if err != nil && isNilOrListing(nodesErr) && isNilOrListing(agentsErr) {
			continue
		}
		if err != nil && !isBlind {
			w.options.Log.Warn("writing nothing until the cluster can be read", "error", err)
		} else if err == nil && isBlind {
			w.options.Log.Info("the cluster can be read", "nodes", len(nodes), "agents", len(agents))
		}
		isBlind = err != nil
		if isBlind {
			// The agents may be cut off too. A review of no nodes drops all tasks, and starts each wait anew.
			nodes = nil
		}
		review := reviewer.review(nodes, agents, time.Now(), w.clock.Now())
		w.sweeps.set(review.sweeps)
		w.expiries.set(review.expiries)
		w.metrics.reviewed(review)
		w.isReady.Store(!isBlind && w.status.update(ctx, review.liveness, max(w.nodeSource.age(), w.agentSource.age())))
	}
}

func isNilOrListing(err error) bool { return err == nil || errors.Is(err, clusterwide.ErrListing) }

func (w *watchdog) ready() error {
	if !w.isReady.Load() {
		return errors.New("the cluster cannot be read, or the status cannot be written; the log says why")
	}
	return nil
}
