// Package reader stands between the agent and the container runtime, whose socket is root on the node.
//
// It serves the four CRI reads that the agent needs. It forwards no message: it makes each call anew from an ID or a pod's
// UID, and each answer anew from the types of package cri. So what those types lack, such as a container's environment,
// cannot get through, whatever a later runtime or CRI adds.
package reader

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kube-actuary/actuary/cri"
	"github.com/kube-actuary/actuary/cri/client"
)

const (
	// callTimeout is a little below the agent's, so that the agent can tell a slow runtime from a reader that hangs.
	callTimeout = 25 * time.Second
	// parallelCalls is twice what the agent makes. It keeps a client from crowding out kubelet.
	parallelCalls = 8
	// maxRequestBytes is far above a request that has only an ID.
	maxRequestBytes = 16 << 10
)

// Options configures a reader.
type Options struct {
	// Listen is the path of the Unix socket to serve on.
	Listen string
	// Socket is the runtime's. With "", the usual ones under HostRoot are tried, and the one that runs the pod OwnUID is taken.
	Socket, HostRoot, OwnUID string
	// Reassert also passes on the update with no values that repairs a container.
	Reassert bool
}

type reader struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	options Options
	// turns has an element for each call that is under way.
	turns chan struct{}

	mu sync.Mutex
	// runtime is nil until one has answered. It then reconnects by itself.
	runtime *client.Client
}

// Serve answers until ctx ends. It connects to the runtime at the first call, so one that is down does not stop it.
func Serve(ctx context.Context, options Options) error {
	// A reader that was killed has left its socket.
	if info, err := os.Lstat(options.Listen); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(options.Listen)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", options.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	// The agent is another user. Only the pod's own containers have the directory.
	if err := os.Chmod(options.Listen, 0o666); err != nil {
		return err
	}
	r := &reader{options: options, turns: make(chan struct{}, parallelCalls)}
	defer r.close()
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(r.admit),
		grpc.StreamInterceptor(func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error { return errRefused }),
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return errRefused }))
	runtimeapi.RegisterRuntimeServiceServer(server, r)
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

var (
	errRefused    = status.Error(codes.PermissionDenied, "cri-reader passes on only Version, ListPodSandbox, ListContainers and ContainerStatus")
	errNoRepairs  = status.Error(codes.PermissionDenied, "cri-reader passes on repairs only with the chart's value reassert=true")
	errHasChanges = status.Error(codes.PermissionDenied, "cri-reader passes on only an update that has no values")
)

// admit refuses all but the calls of this package, and gives their failures the codes that the agent's client knows.
func (r *reader) admit(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	switch info.FullMethod {
	case runtimeapi.RuntimeService_Version_FullMethodName,
		runtimeapi.RuntimeService_ListPodSandbox_FullMethodName,
		runtimeapi.RuntimeService_ListContainers_FullMethodName,
		runtimeapi.RuntimeService_ContainerStatus_FullMethodName:
	case runtimeapi.RuntimeService_UpdateContainerResources_FullMethodName:
		if !r.options.Reassert {
			return nil, errNoRepairs
		}
	default:
		return nil, errRefused
	}
	select {
	case r.turns <- struct{}{}:
		defer func() { <-r.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	response, err := handle(ctx, request)
	switch {
	case errors.Is(err, cri.ErrNotFound):
		return nil, status.Error(codes.NotFound, err.Error())
	case errors.Is(err, context.DeadlineExceeded):
		return nil, status.Error(codes.DeadlineExceeded, err.Error())
	default:
		return response, err
	}
}

func (r *reader) connect(ctx context.Context) (*client.Client, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	switch {
	case r.runtime != nil:
	case r.options.Socket == "":
		r.runtime, err = client.Find(ctx, r.options.HostRoot, callTimeout, func(uid string) bool { return r.options.OwnUID == "" || uid == r.options.OwnUID })
	default:
		r.runtime, err = client.Dial(ctx, r.options.Socket, callTimeout)
	}
	if errors.Is(err, cri.ErrNoSocket) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, cri.ErrNotCRI) {
		return nil, fmt.Errorf("set the chart's cri.socket to the socket that kubelet uses: %w", err)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("set the chart's seLinuxOptions or appArmorProfile: %w", err)
	}
	return r.runtime, err
}

func (r *reader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runtime != nil {
		_ = r.runtime.Close()
	}
}
