// Package controller decides across nodes, from what the agents publish on them. It releases holds by fit, and reserves
// what the scheduler does not count. Package plan decides; this one reads and writes.
package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/clusterwide"
	"github.com/kube-actuary/actuary/agent/clusterwide/controller/plan"
	"github.com/kube-actuary/actuary/agent/probes"
)

const (
	component = "actuary-controller"
	// A list of 150,000 pods is 600 requests.
	requestsPerSecond = 30
)

// controller is what lasts from one term as leader to the next.
type controller struct {
	options  Options
	client   kubernetes.Interface
	recorder record.EventRecorder
	metrics  *metrics
	// term is held by the term that runs, as the next may be won before it has stopped.
	term sync.Mutex
}

// Run stands for election and, whenever it leads, decides, until ctx ends. It returns an error only if it cannot start.
func Run(ctx context.Context, api *rest.Config, options Options) error {
	if err := options.validate(); err != nil {
		return err
	}
	api = clusterwide.Config(api, component, requestsPerSecond)
	client, err := kubernetes.NewForConfig(api)
	if err != nil {
		return fmt.Errorf("the credentials for %s are unusable: %w", api.Host, err)
	}
	// client-go logs through the context.
	parts, ctx := errgroup.WithContext(logr.NewContextWithSlogLogger(ctx, options.Log))
	events := record.NewBroadcaster(record.WithContext(ctx))
	defer events.Shutdown()
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	c := &controller{options: options, client: client, recorder: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: component}), metrics: newMetrics()}

	// A dry run takes no Lease, so that it can be tried beside a controller that acts.
	run := c.decide
	server := probes.Server{Metrics: probes.Metrics(c.metrics.registry)}
	if !options.DryRun {
		election, err := newElection(api, options, c.lead)
		if err != nil {
			return err
		}
		run = election.run
		server.Ready = election.ready
	}
	options.Log.Info("starting", "dryRun", options.DryRun)
	parts.Go(func() error { return server.Serve(ctx, options.Listen) })
	run(ctx)
	return parts.Wait()
}

func (c *controller) lead(ctx context.Context) {
	c.term.Lock()
	defer c.term.Unlock()
	c.options.Log.Info("leading")
	c.metrics.leader.Set(1)
	c.decide(ctx)
	c.metrics.leader.Set(0)
	c.options.Log.Info("no longer leading")
}

// decide decides until ctx ends. Each term starts from new lists, and so sees all that the last leader wrote.
func (c *controller) decide(ctx context.Context) {
	watches := newWatches(c.client, c.options.Namespace)
	watches.start(ctx)
	var templates plan.Templates
	if c.options.AskTemplates {
		templates = newTemplates(ctx, c.client)
	}
	planner := plan.New(c.options.Config, templates)
	executor := newExecutor(c)
	ticks := time.Tick(c.options.Interval)
	defer c.metrics.decided(plan.Plan{})
	for blind := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		// A decision that did not see the last one's grants would give the same room away again.
		if watches.nodes.IsBehind(executor.nodeVersion) {
			continue
		}
		start := time.Now()
		cluster, err := watches.cluster()
		if err != nil {
			if !blind {
				c.options.Log.Warn("deciding nothing until the cluster can be read", "error", err)
			}
			blind = true
			continue
		}
		if blind {
			c.options.Log.Info("the cluster can be read", "nodes", len(cluster.Nodes), "pods", len(cluster.Pods))
		}
		blind = false
		decision := planner.Decide(cluster, start)
		c.metrics.duration.Observe(time.Since(start).Seconds())
		c.metrics.lastDecision.SetToCurrentTime()
		c.metrics.decided(decision)
		executor.execute(ctx, decision)
	}
}

// watches is the controller's picture of the cluster.
type watches struct {
	nodes        *clusterwide.Informer[*plan.Node]
	pods         *clusterwide.Informer[*plan.PodFacts]
	placeholders *clusterwide.Informer[*plan.Placeholder]
	budgets      *clusterwide.Informer[*plan.Budget]
}

func newWatches(client kubernetes.Interface, namespace string) watches {
	core := client.CoreV1()
	unfinished := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	labelled := metav1.ListOptions{LabelSelector: actuals.PlaceholderLabel}
	return watches{
		nodes:        clusterwide.NewInformer("nodes", core.Nodes(), metav1.ListOptions{}, plan.NodeOf),
		pods:         clusterwide.NewInformer("pods", core.Pods(metav1.NamespaceAll), unfinished, plan.PodOf),
		placeholders: clusterwide.NewInformer("placeholders", core.Pods(namespace), labelled, plan.PlaceholderOf),
		budgets:      clusterwide.NewInformer("poddisruptionbudgets", client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll), metav1.ListOptions{}, plan.BudgetOf),
	}
}

func (w watches) start(ctx context.Context) {
	go w.nodes.Run(ctx)
	go w.pods.Run(ctx)
	go w.placeholders.Run(ctx)
	go w.budgets.Run(ctx)
}

// cluster returns the picture, or why it may be out of date.
func (w watches) cluster() (plan.Cluster, error) {
	nodes, nodesErr := w.nodes.All()
	pods, podsErr := w.pods.All()
	placeholders, placeholdersErr := w.placeholders.All()
	budgets, budgetsErr := w.budgets.All()
	return plan.Cluster{Nodes: nodes, Pods: pods, Placeholders: placeholders, Budgets: budgets}, errors.Join(nodesErr, podsErr, placeholdersErr, budgetsErr)
}
