// Package cluster makes the plugin's calls to the API server, with the user's own credentials.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/serverclock"
)

const (
	requestTimeout = 30 * time.Second
	// A command makes a few requests for each pod or node, and at most MostAtOnce at a time. The burst lets that go at the
	// API server's own pace for some hundreds of pods.
	requestsPerSecond = 50
	requestBurst      = 2000
	// pageSize keeps a page of large pods within the memory limit of the prune Job.
	pageSize = 250
)

// MostAtOnce is how many requests a command may have under way.
const MostAtOnce = 16

// Forwarder makes one HTTP request to a port on a pod's loopback.
type Forwarder func(ctx context.Context, pod *corev1.Pod, port int, path string) ([]byte, error)

// Cluster is a connection to an API server. It is safe for concurrent use.
type Cluster struct {
	// Forward is the way to the agents. New sets it to a port-forward.
	Forward Forwarder

	config   *rest.Config
	client   kubernetes.Interface
	dynamic  dynamic.Interface
	metadata metadata.Interface
	// discovery knows the kinds that the server has.
	discovery resource.RESTClientGetter
	clock     *serverclock.Clock
	// agentNamespace is where Actuary is installed.
	agentNamespace string

	// owners has a func() (*Workload, error) for each owner's UID.
	owners sync.Map
	access nodeAccess
	// agentsRefusal is set once the user has been refused the way to the agents.
	agentsRefusal atomic.Pointer[error]
}

// New returns a Cluster. It does not connect.
func New(config *rest.Config, discovery resource.RESTClientGetter, agentNamespace string) (*Cluster, error) {
	c := &Cluster{config: rest.CopyConfig(config), discovery: discovery, clock: &serverclock.Clock{}, agentNamespace: agentNamespace}
	c.Forward = c.getByPortForward
	c.access.timeout = cmp.Or(config.Timeout, defaultNodeTimeout)
	c.config.QPS = requestsPerSecond
	c.config.Burst = requestBurst
	c.config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	timed := rest.CopyConfig(c.config)
	timed.Wrap(c.clock.Wrap)
	shared, err := rest.HTTPClientFor(timed)
	if err != nil {
		return nil, fmt.Errorf("the credentials for %s are unusable: %w", config.Host, err)
	}
	if c.client, err = kubernetes.NewForConfigAndClient(timed, shared); err != nil {
		return nil, err
	}
	if c.dynamic, err = dynamic.NewForConfigAndClient(timed, shared); err != nil {
		return nil, err
	}
	c.metadata, err = metadata.NewForConfigAndClient(timed, shared)
	return c, err
}

// Now returns the time by the API server's clock, which is the one that expiries go by.
func (c *Cluster) Now() time.Time { return c.clock.Now() }

// Status returns the watchdog's list of the nodes that are being checked, or nil if there is none that the user may read.
func (c *Cluster) Status(ctx context.Context) (*actuals.Status, error) {
	object, err := c.client.CoreV1().ConfigMaps(actuals.StatusNamespace).Get(ctx, actuals.StatusName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the watchdog's status: %w", err)
	}
	return actuals.ReadStatus(object)
}

// May reports whether the user has a right.
func (c *Cluster) May(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	review, err := c.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("asking for the right to %s %s: %w", right.Verb, right.Resource, err)
	}
	return review.Status.Allowed, nil
}

// list is a list of objects, as a typed client returns it.
type list interface {
	runtime.Object
	metav1.ListInterface
}

// each visits a list's items a page at a time, and returns the resource version to watch from.
func each[L list, Item runtime.Object](
	ctx context.Context, page func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, visit func(Item) error,
) (string, error) {
	var version atomic.Pointer[string]
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		items, err := page(ctx, options)
		if err == nil {
			version.Store(new(items.GetResourceVersion()))
		}
		return items, err
	})
	pages.PageSize = pageSize
	pages.PageBufferSize = 0
	err := pages.EachListItemWithAlloc(ctx, options, func(object runtime.Object) error {
		item, isItem := object.(Item)
		if !isItem {
			return fmt.Errorf("the list has a %T", object)
		}
		return visit(item)
	})
	if err != nil {
		return "", err
	}
	return *version.Load(), nil
}
