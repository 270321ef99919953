// Package cluster is what the CLI does from outside a node, with the user's own credentials.
package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const (
	requestTimeout = 30 * time.Second
	pageSize       = 500
	// agentSelector matches the agent's pods, as deploy labels them.
	agentSelector = "app.kubernetes.io/name=actuary,app.kubernetes.io/component=agent"
)

// Cluster is a connection to an API server.
type Cluster struct {
	config *rest.Config
	core   *rest.RESTClient
	params runtime.ParameterCodec
	nodes  metadata.ResourceInterface
}

// New returns a Cluster. It does not connect.
func New(config *rest.Config) (*Cluster, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = 50, 50
	meta, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	core, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	nodes := meta.Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	return &Cluster{config: config, core: core, params: runtime.NewParameterCodec(scheme), nodes: nodes}, nil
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

// agents lists the agent's pods in a namespace, or in all. fieldSelector may be empty.
func (c *Cluster) agents(ctx context.Context, namespace, fieldSelector string) ([]corev1.Pod, error) {
	var list corev1.PodList
	options := &metav1.ListOptions{LabelSelector: agentSelector, FieldSelector: fieldSelector, Limit: pageSize}
	err := c.core.Get().Namespace(namespace).Resource("pods").VersionedParams(options, c.params).Timeout(requestTimeout).Do(ctx).Into(&list)
	if err != nil {
		return nil, fmt.Errorf("looking for the agent: %w", err)
	}
	return list.Items, nil
}
