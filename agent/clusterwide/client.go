// Package clusterwide is what the controller and the watchdog share: a picture of the whole cluster that fits in memory.
package clusterwide

import (
	"context"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// RequestTimeout is for all requests but watches.
const RequestTimeout = 30 * time.Second

// Config returns the configuration of a component's clients. The API server takes the field manager from its name.
func Config(api *rest.Config, component string, requestsPerSecond int) *rest.Config {
	api = rest.CopyConfig(api)
	api.UserAgent = component
	api.QPS = float32(requestsPerSecond)
	api.Burst = requestsPerSecond
	api.ContentType = runtime.ContentTypeProtobuf
	api.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return api
}

// Annotations is a change to an object's annotations. A nil value removes its key.
type Annotations map[string]*string

// Patcher is the method of a typed client or a metadata client.
type Patcher[O any] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (O, error)
}

// Annotate changes an object's annotations. It fails unless the object is at ifVersion, or that is empty.
func Annotate[O any](ctx context.Context, client Patcher[O], name, ifVersion string, change Annotations) (O, error) {
	type metadata struct {
		ResourceVersion string      `json:"resourceVersion,omitempty"`
		Annotations     Annotations `json:"annotations"`
	}
	// Strings always encode.
	patch, _ := json.Marshal(map[string]metadata{"metadata": {ResourceVersion: ifVersion, Annotations: change}})
	return client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
}
