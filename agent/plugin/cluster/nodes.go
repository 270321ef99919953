package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
)

// NodeSelection is the nodes that a user asks about. The zero NodeSelection is all.
type NodeSelection struct {
	Names          []string
	Labels, Fields string
}

func (c *Cluster) nodes() metadata.ResourceInterface {
	return c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
}

// Node returns a whole Node.
func (c *Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", name, err)
	}
	return node, nil
}

// EachNode visits the selected nodes, of which it may read only the metadata. It returns the resource version to watch from.
func (c *Cluster) EachNode(ctx context.Context, selection NodeSelection, visit func(*corev1.Node) error) (string, error) {
	for _, name := range selection.Names {
		node, err := c.Node(ctx, name)
		if err != nil {
			return "", err
		}
		if err := visit(node); err != nil {
			return "", err
		}
	}
	if len(selection.Names) > 0 {
		return "", nil
	}
	options := metav1.ListOptions{LabelSelector: selection.Labels, FieldSelector: selection.Fields}
	version, err := each(ctx, c.nodes().List, options, func(node *metav1.PartialObjectMetadata) error {
		return visit(&corev1.Node{ObjectMeta: node.ObjectMeta})
	})
	if err != nil {
		return "", fmt.Errorf("listing nodes: %w", err)
	}
	return version, nil
}

// EachWholeNode visits every Node, with its status.
func (c *Cluster) EachWholeNode(ctx context.Context, visit func(*corev1.Node) error) error {
	if _, err := each(ctx, c.client.CoreV1().Nodes().List, metav1.ListOptions{}, visit); err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	return nil
}

// WatchNodes calls changed with the metadata of each node that changes after a resource version, until the watch ends.
func (c *Cluster) WatchNodes(ctx context.Context, selection NodeSelection, version string, changed func(node *corev1.Node, isGone bool)) error {
	options := metav1.ListOptions{LabelSelector: selection.Labels, FieldSelector: selection.Fields, ResourceVersion: version}
	watcher, err := c.nodes().Watch(ctx, options)
	if err != nil {
		return fmt.Errorf("watching nodes: %w", err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		node, isNode := event.Object.(*metav1.PartialObjectMetadata)
		if !isNode {
			return fmt.Errorf("watching nodes: %w", apierrors.FromObject(event.Object))
		}
		changed(&corev1.Node{ObjectMeta: node.ObjectMeta}, event.Type == watch.Deleted)
	}
	return nil
}

// KubeletPolicies is KubeletConfig for a prediction, which can do without and so does not wait as long.
func (c *Cluster) KubeletPolicies(ctx context.Context, node string) (*KubeletConfig, error) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	config, err := c.KubeletConfig(ctx, node)
	if err != nil || config == (KubeletConfig{}) {
		return nil, err
	}
	return &config, nil
}
