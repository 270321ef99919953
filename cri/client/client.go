// Package client asks a container runtime what it has recorded. Every call has a deadline.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kube-actuary/actuary/cri"
)

const (
	// maxMessageBytes is kubelet's own cap, so whatever kubelet can list, so can we.
	maxMessageBytes = 16 << 20
	// maxReconnectDelay replaces gRPC's two minutes: a restarted runtime is local, and back in seconds.
	maxReconnectDelay = 3 * time.Second
)

// Client is a connection to a runtime's CRI socket. It reconnects by itself, and is safe for concurrent use.
type Client struct {
	socket  string
	timeout time.Duration
	conn    *grpc.ClientConn
	runtime runtimeapi.RuntimeServiceClient
}

// Dial connects to a socket, given as a path or a unix:// URL. Each later call gets timeout as its deadline.
func Dial(ctx context.Context, socket string, timeout time.Duration) (*Client, error) {
	socket = strings.TrimPrefix(socket, "unix://")
	dialer := net.Dialer{Timeout: timeout}
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return dialer.DialContext(ctx, "unix", socket) }

	// gRPC flattens dial errors to text. One plain connection keeps "missing" and "denied" apart for callers.
	probe, err := dial(ctx, socket)
	if err != nil {
		return nil, err
	}
	_ = probe.Close()

	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay = maxReconnectDelay / 10
	reconnect.MaxDelay = maxReconnectDelay
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(dial),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: timeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", socket, err)
	}
	return &Client{socket: socket, timeout: timeout, conn: conn, runtime: runtimeapi.NewRuntimeServiceClient(conn)}, nil
}

// Await is Dial for a server that may still be starting. It tries for as long as patience lasts.
func Await(ctx context.Context, socket string, timeout, patience time.Duration) (client *Client, err error) {
	// A try goes by ctx, so that the error is the socket's and not the end of the wait.
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		client, err = Dial(ctx, socket, timeout)
		return err == nil, nil
	})
	return client, err
}

// Socket returns the path that the client is connected to.
func (c *Client) Socket() string { return c.socket }

// Close releases the connection.
func (c *Client) Close() error { return c.conn.Close() }

// call makes one RPC under the client's deadline, and words its failure.
func call[Request, Response any](ctx context.Context, c *Client, what string,
	rpc func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	response, err := rpc(ctx, request)
	switch status.Code(err) {
	case codes.OK:
		return response, nil
	case codes.NotFound:
		err = cri.ErrNotFound
	case codes.DeadlineExceeded:
		err = fmt.Errorf("no answer in %s: %w", c.timeout, context.DeadlineExceeded)
	case codes.Unimplemented:
		err = cri.ErrNotCRI
	default:
		err = errors.New(status.Convert(err).Message())
	}
	return response, fmt.Errorf("%s on %s: %w", what, c.socket, err)
}

// Version returns the runtime's name and version.
func (c *Client) Version(ctx context.Context) (cri.Version, error) {
	response, err := call(ctx, c, "Version", c.runtime.Version, &runtimeapi.VersionRequest{})
	return cri.Version{Name: response.GetRuntimeName(), Version: response.GetRuntimeVersion()}, err
}

// ofPod selects by the label that kubelet puts on all that it creates.
func ofPod(podUID string) map[string]string {
	if podUID == "" {
		return nil
	}
	return map[string]string{cri.PodUIDLabel: podUID}
}

// Sandboxes lists a pod's sandboxes, or with "" every pod's.
func (c *Client) Sandboxes(ctx context.Context, podUID string) ([]cri.Sandbox, error) {
	request := &runtimeapi.ListPodSandboxRequest{Filter: &runtimeapi.PodSandboxFilter{LabelSelector: ofPod(podUID)}}
	response, err := call(ctx, c, "ListPodSandbox", c.runtime.ListPodSandbox, request)
	if err != nil {
		return nil, err
	}
	sandboxes := make([]cri.Sandbox, 0, len(response.GetItems()))
	for _, item := range response.GetItems() {
		sandboxes = append(sandboxes, sandboxOf(item))
	}
	return sandboxes, nil
}

// Containers lists a pod's containers, or with "" every pod's. Each has only its ID, name, pod and state, and
// Inspect gives the rest.
func (c *Client) Containers(ctx context.Context, podUID string) ([]cri.Container, error) {
	request := &runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{LabelSelector: ofPod(podUID)}}
	response, err := call(ctx, c, "ListContainers", c.runtime.ListContainers, request)
	if err != nil {
		return nil, err
	}
	containers := make([]cri.Container, 0, len(response.GetContainers()))
	for _, item := range response.GetContainers() {
		containers = append(containers, identify(item))
	}
	return containers, nil
}

// Inspect returns all that the runtime has recorded about a container's resources.
func (c *Client) Inspect(ctx context.Context, id string) (cri.Container, error) {
	request := &runtimeapi.ContainerStatusRequest{ContainerId: id, Verbose: true}
	response, err := call(ctx, c, fmt.Sprintf("ContainerStatus of %.13s", id), c.runtime.ContainerStatus, request)
	if err != nil {
		return cri.Container{}, c.unlessStopped(ctx, id, err)
	}
	return containerOf(response), nil
}

// unlessStopped turns a failure to describe a container that does not run into cri.ErrNotFound. cri-dockerd gives no
// code for one that has been removed, and nor does CRI-O for one whose storage has gone.
func (c *Client) unlessStopped(ctx context.Context, id string, failure error) error {
	if errors.Is(failure, cri.ErrNotFound) || errors.Is(failure, cri.ErrNotCRI) || errors.Is(failure, context.DeadlineExceeded) {
		return failure
	}
	filter := &runtimeapi.ContainerFilter{Id: id, State: &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING}}
	response, err := call(ctx, c, "ListContainers", c.runtime.ListContainers, &runtimeapi.ListContainersRequest{Filter: filter})
	if err != nil || slices.ContainsFunc(response.GetContainers(), func(listed *runtimeapi.Container) bool { return listed.GetId() == id }) {
		return failure
	}
	return fmt.Errorf("%w: %w", cri.ErrNotFound, failure)
}

// Reapply sends an update with no values, on which containerd 2.4 applies its own record of the container again.
// What other runtimes make of it is not known. It is the only call of this package that changes anything.
func (c *Client) Reapply(ctx context.Context, id string) error {
	request := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: id, Linux: &runtimeapi.LinuxContainerResources{}}
	_, err := call(ctx, c, fmt.Sprintf("UpdateContainerResources of %.13s", id), c.runtime.UpdateContainerResources, request)
	return err
}
