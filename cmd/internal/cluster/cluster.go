// Package cluster is what the CLI does from outside a node, with the user's own credentials.
package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/coreclient"
)

const (
	requestTimeout    = 30 * time.Second
	requestsPerSecond = 50
	pageSize          = 500
)

// Cluster is a connection to an API server.
type Cluster struct {
	config *rest.Config
	core   *rest.RESTClient
	params runtime.ParameterCodec
	nodes  metadata.ResourceInterface
	// agentNamespace is where Actuary is installed.
	agentNamespace string
}

// New returns a Cluster. It does not connect.
func New(config *rest.Config, agentNamespace string) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS = requestsPerSecond
	config.Burst = requestsPerSecond
	core, params, err := coreclient.New(config)
	if err != nil {
		return nil, err
	}
	meta, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	nodes := meta.Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	return &Cluster{config: config, core: core, params: params, nodes: nodes, agentNamespace: agentNamespace}, nil
}

// EachNode visits the nodes that match a label selector, a page at a time and with only their metadata.
func (c *Cluster) EachNode(ctx context.Context, selector string, visit func(*corev1.Node) error) error {
	options := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := c.nodes.List(pageCtx, options)
		cancel()
		if err != nil {
			return fmt.Errorf("listing nodes: %w", err)
		}
		for i := range page.Items {
			if err := visit(&corev1.Node{ObjectMeta: page.Items[i].ObjectMeta}); err != nil {
				return err
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return nil
		}
	}
}

// Node returns a node, with only its metadata.
func (c *Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node, err := c.nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", name, err)
	}
	return &corev1.Node{ObjectMeta: node.ObjectMeta}, nil
}
