package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// longestAnswer is far more than a full node's report takes.
const longestAnswer = 256 << 20

// getByPortForward makes one HTTP request to a port on a pod's loopback. It speaks on the forwarded stream itself, as a
// listener on this machine would lend the user's rights to all who can connect to it.
func (c *Cluster) getByPortForward(ctx context.Context, pod *corev1.Pod, port int, path string) ([]byte, error) {
	dialer, err := c.dialer(pod)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		body []byte
		err  error
	}
	answered := make(chan answer, 1)
	// Dialing takes no context.
	go func() {
		connection, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
		if err != nil {
			answered <- answer{err: err}
			return
		}
		context.AfterFunc(ctx, func() { _ = connection.Close() })
		body, err := get(ctx, connection, port, path)
		answered <- answer{body, err}
	}()
	select {
	case got := <-answered:
		return got.body, got.err
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer by port-forward: %w", ctx.Err())
	}
}

// dialer tries WebSockets and then SPDY, as kubectl does.
func (c *Cluster) dialer(pod *corev1.Pod) (httpstream.Dialer, error) {
	url := c.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	// The URL has the timeout of requests, which is no option of a port-forward.
	url.RawQuery = ""
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	fallback := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	return portforward.NewFallbackDialerForStreaming(websocket, fallback, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}

// get opens the pair of streams that one forwarded connection has:
// https://github.com/kubernetes/client-go/blob/v0.37.2/tools/portforward/portforward.go
func get(ctx context.Context, connection httpstream.Connection, port int, path string) ([]byte, error) {
	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return connection.CreateStream(headers)
	}
	failures, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	_ = failures.Close()
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	if err != nil {
		return nil, err
	}
	// If the write fails, so does the read, and the other stream has the cause.
	_ = request.Write(data)
	response, err := http.ReadResponse(bufio.NewReader(data), request)
	if err != nil {
		_ = data.Reset()
		cause, _ := io.ReadAll(io.LimitReader(failures, longestAnswer))
		return nil, fmt.Errorf("no answer on port %d, as from an agent that is older than this plugin or lacks --diagnose (%w): %s", port, err, cause)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, longestAnswer))
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, errors.New(strings.TrimSpace(string(body)))
	}
	return body, err
}
