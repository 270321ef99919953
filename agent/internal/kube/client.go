// Package kube is all that the agent asks of the API server, and all of it concerns one node.
//
// It uses a REST client with only core/v1 registered: the generated clientset would double the agent's memory.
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
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/internal/allowlist"
)

const (
	requestTimeout = 15 * time.Second
)

// Client talks to the API server about one node.
type Client struct {
	// OnWrite, if it is set, learns of each write.
	OnWrite func(Resource, error)

	rest   *rest.RESTClient
	params runtime.ParameterCodec
	host   string
	node   string
}

// NewClient returns a client for the named node. It does not connect.
func NewClient(config *rest.Config, node string) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("registering core/v1: %w", err)
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the credentials for %s are unusable: %w", config.Host, err)
	}
	return &Client{rest: client, params: runtime.NewParameterCodec(scheme), host: config.Host, node: node}, nil
}

// explain adds to a failure what to do about it.
func (c *Client) explain(err error) error {
	urlErr, unreachable := errors.AsType[*url.Error](err)
	switch {
	case err == nil:
		return nil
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

// Pods reads the node's pods as they are now, so those named need no second read.
func (c *Client) Pods(ctx context.Context, _ []types.NamespacedName) ([]*corev1.Pod, error) {
	var list corev1.PodList
	request := c.rest.Get().Resource("pods").Param("fieldSelector", c.podSelector().String())
	if err := c.do(ctx, request, &list); err != nil {
		return nil, err
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = allowlist.Pod(&list.Items[i])
	}
	return pods, nil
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
