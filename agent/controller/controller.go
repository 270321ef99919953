// Package controller decides across nodes, from what the agents publish on them. It releases holds by fit, expires the
// holds of silent agents, and reserves what the scheduler does not count. Package plan decides; this one reads and writes.
//
// Like the agent, whose binary it shares, it uses no clientset and no informer factory.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/controller/plan"
)

// Config configures the controller.
type Config struct {
	Plan plan.Config
	// Interval is the time between two decisions.
	Interval time.Duration
	// Namespace has the Lease and the placeholders.
	Namespace string
	// Identity names this replica in the Lease, and LeaseLasts is how long the others wait for it.
	Identity   string
	LeaseLasts time.Duration
	// AskTemplates finds the size of replacements by creating their owners' templates in a server-side dry run.
	AskTemplates bool
	// Image runs the placeholders, and PullSecrets is what pulling it needs.
	Image       string
	PullSecrets []string
	// DryRun announces and counts actions, and makes none.
	DryRun bool
	// Listen is the address for probes and metrics, or "" for none.
	Listen string
	Log    *slog.Logger
}

// Run stands for election and, whenever it leads, decides, until ctx ends. It returns an error only if it cannot start.
func Run(ctx context.Context, restConfig *rest.Config, config Config) error {
	client, err := newClient(restConfig)
	if err != nil {
		return err
	}
	metrics := newMetrics()
	parts, ctx := errgroup.WithContext(ctx)
	if config.Listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		parts.Go(func() error { return metrics.serve(ctx, listener) })
	}
	config.Log.Info("starting", "identity", config.Identity, "dryRun", config.DryRun)
	decide := func(ctx context.Context) { lead(ctx, client, config, metrics) }
	if config.DryRun {
		// A dry run takes no Lease, so that it can be tried beside a controller that acts.
		metrics.ready.Store(true)
		decide(ctx)
	} else {
		election := &election{client: client, config: config, metrics: metrics}
		election.run(ctx, decide)
	}
	return parts.Wait()
}

// watches is the controller's picture of the cluster.
type watches struct {
	nodes        *store[*corev1.Node, *plan.Node]
	pods         *store[*corev1.Pod, *plan.Pod]
	placeholders *store[*corev1.Pod, *plan.Placeholder]
}

func newWatches(client *client, namespace string) watches {
	unfinished := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	labelled := metav1.ListOptions{LabelSelector: actuals.PlaceholderLabel}
	return watches{
		nodes:        newStore(client, source{resource: "nodes"}, plan.NodeOf),
		pods:         newStore(client, source{resource: "pods", filter: unfinished}, plan.PodOf),
		placeholders: newStore(client, source{resource: "pods", namespace: namespace, filter: labelled}, plan.PlaceholderOf),
	}
}

// cluster returns the picture, or why it may be out of date.
func (w watches) cluster() (plan.Cluster, error) {
	nodes, nodesErr := w.nodes.all()
	pods, podsErr := w.pods.all()
	placeholders, placeholdersErr := w.placeholders.all()
	return plan.Cluster{Nodes: nodes, Pods: pods, Placeholders: placeholders}, errors.Join(nodesErr, podsErr, placeholdersErr)
}

// lead decides until ctx ends. Each term starts from new lists, and so sees all that the last leader wrote.
func lead(ctx context.Context, client *client, config Config, metrics *metrics) {
	watches := newWatches(client, config.Namespace)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { watches.nodes.run(ctx) })
	running.Go(func() { watches.pods.run(ctx) })
	running.Go(func() { watches.placeholders.run(ctx) })

	var templates plan.Templates
	if config.AskTemplates {
		templates = newTemplates(ctx, client)
	}
	planner := plan.New(config.Plan, templates)
	executor := newExecutor(client, config, metrics, watches.nodes)
	ticker := time.NewTicker(config.Interval)
	defer ticker.Stop()
	defer metrics.decided(plan.Plan{})
	for blind := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		start := time.Now()
		cluster, err := watches.cluster()
		if err != nil {
			if !blind {
				config.Log.Warn("deciding nothing until the cluster can be read", "error", err)
			}
			blind = true
			continue
		}
		if blind {
			config.Log.Info("the cluster can be read", "nodes", len(cluster.Nodes), "pods", len(cluster.Pods))
			// The agents may have been cut off too, so the wait for silent ones starts again.
			planner = plan.New(config.Plan, templates)
		}
		blind = false
		decision := planner.Decide(cluster, start)
		metrics.duration.Observe(time.Since(start).Seconds())
		metrics.lastDecision.SetToCurrentTime()
		metrics.decided(decision)
		executor.execute(ctx, decision)
	}
}
