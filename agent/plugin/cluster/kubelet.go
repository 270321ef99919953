package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// The calls in this file reach a node's kubelet through the API server, and need the right to get nodes/proxy.

// KubeletConfig is the settings of a kubelet that bear on sizes, and that its Node does not show.
type KubeletConfig struct {
	CPUCFSQuota         *bool  `json:"cpuCFSQuota"`
	CPUManagerPolicy    string `json:"cpuManagerPolicy"`
	MemoryManagerPolicy string `json:"memoryManagerPolicy"`
	MemorySwap          struct {
		SwapBehavior string `json:"swapBehavior"`
	} `json:"memorySwap"`
}

// KubeletConfig asks a node's kubelet for its configuration.
func (c *Cluster) KubeletConfig(ctx context.Context, node string) (KubeletConfig, error) {
	const largestConfig = 1 << 20
	var answer struct {
		Config KubeletConfig `json:"kubeletconfig"`
	}
	reply, err := c.askKubelet(ctx, node, "configz", "application/json")
	if err == nil {
		defer reply.Close()
		err = json.NewDecoder(http.MaxBytesReader(nil, reply, largestConfig)).Decode(&answer)
	}
	if err != nil {
		return KubeletConfig{}, fmt.Errorf("the configuration of the kubelet on %s: %w", node, err)
	}
	return answer.Config, nil
}

// KubeletMetrics returns /metrics/cadvisor as it arrives, in Prometheus' text format. The caller must bound its size.
func (c *Cluster) KubeletMetrics(ctx context.Context, node string) (io.ReadCloser, error) {
	return c.askKubelet(ctx, node, "metrics/cadvisor", "text/plain;version=0.0.4")
}

// askKubelet does not use a rest.Request, as that reads a failure's body whatever its size, and follows redirects.
func (c *Cluster) askKubelet(ctx context.Context, node, path, accept string) (io.ReadCloser, error) {
	core := c.client.CoreV1().RESTClient().(*rest.RESTClient)
	target := core.Get().Resource("nodes").Name(node).SubResource("proxy").Suffix(path).URL()
	target.RawQuery = ""
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept+", application/json;q=0.1")
	client := http.Client{
		Transport: core.Client.Transport, Timeout: c.access.timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, failureOf(response, node)
	}
	return response.Body, nil
}

// failureOf returns the API server's own Status, or else makes one of the plain text that kubelet fails with.
func failureOf(response *http.Response, node string) error {
	const largestFailure = 4 << 10
	body, _ := io.ReadAll(io.LimitReader(response.Body, largestFailure))
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Status != metav1.StatusFailure {
		status = apierrors.NewGenericServerResponse(response.StatusCode, http.MethodGet, corev1.Resource(""), node, "", 0, false).ErrStatus
		status.Message = fmt.Sprintf("%s: %.200s", response.Status, strings.TrimSpace(string(body)))
	}
	return &apierrors.StatusError{ErrStatus: status}
}
