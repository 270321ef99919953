package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/coreclient"
)

const (
	component      = "actuary-controller"
	requestTimeout = 30 * time.Second
	// A list of 150,000 pods is 300 requests.
	requestsPerSecond = 30
)

// client is the REST client for core/v1.
type client struct {
	*rest.RESTClient
	params runtime.ParameterCodec
}

func newClient(config *rest.Config) (*client, error) {
	config = rest.CopyConfig(config)
	config.QPS = requestsPerSecond
	config.Burst = requestsPerSecond
	// The API server takes the field manager's name from this.
	config.UserAgent = component
	core, params, err := coreclient.New(config)
	if err != nil {
		return nil, err
	}
	return &client{RESTClient: core, params: params}, nil
}

// fetchJSON makes a request about a kind outside core/v1, which the client has no codec for.
func fetchJSON[T any](ctx context.Context, request *rest.Request) (*T, error) {
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Timeout(requestTimeout).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw()
	var object T
	if err := json.Unmarshal(data, &object); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", request.URL().Path, err)
	}
	return &object, nil
}
