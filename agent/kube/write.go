package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	fieldManager = "actuary"
	// acceptMetadata spares the API server from sending the whole object back after a write.
	acceptMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
)

// Resource is a kind of object that the agent writes.
type Resource string

// The resources.
const (
	Nodes  Resource = "nodes"
	Pods   Resource = "pods"
	Events Resource = "events"
	// PodStatuses is the subresource that has a pod's conditions.
	PodStatuses Resource = "pods/status"
)

// Annotations is a change to an object's annotations. A nil value removes its key, and other keys stay.
type Annotations map[string]*string

type metadataPatch struct {
	Metadata struct {
		ResourceVersion string      `json:"resourceVersion,omitempty"`
		Annotations     Annotations `json:"annotations"`
	} `json:"metadata"`
}

// AnnotateNode changes the Node's annotations in one patch, and returns its new resource version.
// If ifVersion is set, the patch fails with a conflict unless the Node is still at that version.
func (c *Client) AnnotateNode(ctx context.Context, annotations Annotations, ifVersion string) (string, error) {
	var patch metadataPatch
	patch.Metadata.ResourceVersion = ifVersion
	patch.Metadata.Annotations = annotations
	body, err := json.Marshal(patch)
	if err != nil {
		return "", fmt.Errorf("encoding the patch: %w", err)
	}
	return c.write(ctx, Nodes, c.rest.Patch(types.MergePatchType).Resource(string(Nodes)).Name(c.node).Body(body))
}

// CreateEvent creates an Event.
func (c *Client) CreateEvent(ctx context.Context, event *corev1.Event) error {
	_, err := c.write(ctx, Events, c.rest.Post().Namespace(event.Namespace).Resource(string(Events)).Body(event))
	return err
}

// write sends a request, and returns the resource version that it made.
func (c *Client) write(ctx context.Context, resource Resource, request *rest.Request) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.MaxRetries(0).Param("fieldManager", fieldManager).SetHeader("Accept", acceptMetadata).Do(ctx)
	var written metav1.PartialObjectMetadata
	err := result.Error()
	if raw, _ := result.Raw(); err == nil {
		err = json.Unmarshal(raw, &written)
	}
	c.wrote(resource, err)
	return written.ResourceVersion, c.explain(err)
}

func (c *Client) wrote(resource Resource, err error) {
	if c.OnWrite != nil {
		c.OnWrite(resource, err)
	}
}
