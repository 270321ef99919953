// Package kube is all that the agent asks of the API server, and all of it concerns one node.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/coreclient"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
	"github.com/kube-actuary/actuary/agent/serverclock"
)

const (
	requestTimeout = 15 * time.Second
	// requestsPerSecond is only a fuse, as each kind of request has a pace of its own. client-go's 5 would put bad news in a queue.
	requestsPerSecond = 200
)

// Client talks to the API server about one node.
type Client struct {
	// OnWrite, if it is set, learns of each write.
	OnWrite func(Resource, error)
	// ConfineReads is for an account that may read pods only in the name of its node.
	ConfineReads bool
	// Clock is the API server's.
	Clock *serverclock.Clock

	rest   *rest.RESTClient
	params runtime.ParameterCodec
	host   string
	node   string
	// listed is what Pods last returned.
	listed []*corev1.Pod
}

// NewClient returns a client for the named node. It does not connect.
func NewClient(config *rest.Config, node string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = requestsPerSecond
	config.Burst = requestsPerSecond
	clock := &serverclock.Clock{}
	config.Wrap(clock.Wrap)
	client, params, err := coreclient.New(config)
	if err != nil {
		return nil, err
	}
	return &Client{Clock: clock, rest: client, params: params, host: config.Host, node: node}, nil
}

// explain adds to a failure what to do about it.
func (c *Client) explain(err error) error {
	urlErr, unreachable := errors.AsType[*url.Error](err)
	switch {
	case err == nil:
		return nil
	case c.ConfineReads && refusesImpersonation(err):
		return fmt.Errorf("set the chart's confineReads=false, as the API server has the gate ConstrainedImpersonation off or lacks the agent's rules: %w", err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: grant the ClusterRole in deploy, or pass a --kubeconfig that has its rights", err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s rejects the credentials (%w): renew them, or pass another --kubeconfig", c.host, err)
	case unreachable:
		return fmt.Errorf("cannot reach the API server at %s (%w): check the network, and the address in --kubeconfig", c.host, urlErr.Err)
	default:
		return fmt.Errorf("API server at %s: %w", c.host, err)
	}
}

// ErrNoNode means that the cluster has no Node of the given name.
var ErrNoNode = errors.New("the cluster has no such node")

func (c *Client) noNode() error {
	return fmt.Errorf("%w: %q; give this machine's node name with --node or NODE_NAME", ErrNoNode, c.node)
}

func (c *Client) do(ctx context.Context, request *rest.Request, into runtime.Object) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.explain(request.Do(ctx).Into(into))
}

func (c *Client) podSelector() fields.Selector {
	return fields.OneTermEqualSelector("spec.nodeName", c.node)
}

// Pods reads the node's pods as they are now, so those named need no second read. Only one goroutine may call it.
func (c *Client) Pods(ctx context.Context, _ []types.NamespacedName) ([]*corev1.Pod, error) {
	pods, _, err := c.listPods(ctx, c.podListRequest(""), c.listed)
	c.listed = pods
	return pods, c.explain(err)
}

// Node reads the Node as it is now.
func (c *Client) Node(ctx context.Context) (*corev1.Node, error) {
	var node corev1.Node
	err := c.do(ctx, c.rest.Get().Resource("nodes").Name(c.node), &node)
	if apierrors.IsNotFound(err) {
		return nil, c.noNode()
	}
	if err != nil {
		return nil, err
	}
	return allowlist.Node(&node), nil
}
