package reader_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kube-actuary/actuary/cri"
	"github.com/kube-actuary/actuary/cri/client"
	"github.com/kube-actuary/actuary/cri/reader"
)

const (
	secret   = "hunter2"
	patience = time.Minute
)

// runtime has one pod with a secret wherever one can be, and notes every call that reaches it.
type runtime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	name, podUID string

	mu    sync.Mutex
	calls []string
}

func (r *runtime) note(method string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, path.Base(method))
}

func (r *runtime) reached() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(r.calls)))
}

func (r *runtime) labels() map[string]string {
	return map[string]string{cri.PodUIDLabel: r.podUID, "io.kubernetes.pod.name": "web", "io.kubernetes.pod.namespace": "shop", "a": secret}
}

func (r *runtime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{RuntimeName: r.name, RuntimeVersion: "v2.4.2"}, nil
}

func (r *runtime) ListPodSandbox(context.Context, *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	return &runtimeapi.ListPodSandboxResponse{Items: []*runtimeapi.PodSandbox{{
		Id: "sandbox", Metadata: &runtimeapi.PodSandboxMetadata{Uid: r.podUID, Namespace: "shop", Name: "web"}, CreatedAt: 1e18,
		RuntimeHandler: "crun", Labels: r.labels(), Annotations: map[string]string{cri.SourceAnnotation: "file", "a": secret},
	}}}, nil
}

func (r *runtime) ListContainers(context.Context, *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	return &runtimeapi.ListContainersResponse{Containers: []*runtimeapi.Container{{
		Id: "app", Metadata: &runtimeapi.ContainerMetadata{Name: "app"}, State: runtimeapi.ContainerState_CONTAINER_RUNNING,
		Labels: r.labels(), Annotations: map[string]string{"a": secret}, ImageRef: secret,
	}}}, nil
}

func (r *runtime) ContainerStatus(_ context.Context, request *runtimeapi.ContainerStatusRequest) (*runtimeapi.ContainerStatusResponse, error) {
	if request.GetContainerId() == "gone" {
		return nil, status.Error(codes.NotFound, "not found")
	}
	return &runtimeapi.ContainerStatusResponse{
		Status: &runtimeapi.ContainerStatus{
			Id: "app", Metadata: &runtimeapi.ContainerMetadata{Name: "app"}, State: runtimeapi.ContainerState_CONTAINER_RUNNING,
			Labels: r.labels(), Message: secret, LogPath: secret, Mounts: []*runtimeapi.Mount{{HostPath: secret}},
			Resources: &runtimeapi.ContainerResources{Linux: &runtimeapi.LinuxContainerResources{
				CpuShares: 1536, CpuQuota: -1, CpuPeriod: 100_000, MemoryLimitInBytes: 4096, CpusetCpus: "1", Unified: map[string]string{"memory.high": "max"},
			}},
		},
		Info: map[string]string{"other": secret, "info": `{"runtimeType": "io.containerd.runc.v2",
			"config": {"envs": [{"key": "A", "value": "hunter2"}], "linux": {"resources": {"cpu_shares": 51, "cpu_period": 100000}}},
			"runtimeSpec": {"process": {"env": ["A=hunter2"]}, "linux": {"cgroupsPath": "a.slice:b:c",
			"resources": {"cpu": {"shares": 1540, "quota": -1, "period": 100000}, "memory": {"limit": 4096}}}}}`},
	}, nil
}

func (*runtime) UpdateContainerResources(context.Context, *runtimeapi.UpdateContainerResourcesRequest) (*runtimeapi.UpdateContainerResourcesResponse, error) {
	return &runtimeapi.UpdateContainerResourcesResponse{}, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shortDir is shorter than t.TempDir, as a socket's path may have only 107 bytes.
func shortDir(t *testing.T) string {
	t.Helper()
	dir := must(os.MkdirTemp("", "cri")) //nolint:usetesting // See above.
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (r *runtime) serve(t *testing.T, socket string) {
	t.Helper()
	must(0, os.MkdirAll(filepath.Dir(socket), 0o755))
	listener := must(new(net.ListenConfig).Listen(t.Context(), "unix", socket))
	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			r.note(info.FullMethod)
			return handle(ctx, request)
		}),
		grpc.StreamInterceptor(func(_ any, _ grpc.ServerStream, info *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
			r.note(info.FullMethod)
			return nil
		}))
	runtimeapi.RegisterRuntimeServiceServer(server, r)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
}

// start runs a reader, and returns the agent's client for it and a connection for any other call.
func start(t *testing.T, options reader.Options) (*client.Client, *grpc.ClientConn) {
	t.Helper()
	options.Listen = filepath.Join(shortDir(t), cri.ReaderSocketName)
	ended := make(chan error, 1)
	go func() { ended <- reader.Serve(t.Context(), options) }()
	agent := must(client.Await(t.Context(), options.Listen, patience, patience))
	raw := must(grpc.NewClient("unix://"+options.Listen, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() {
		if err := errors.Join(agent.Close(), raw.Close(), <-ended); err != nil {
			t.Error(err)
		}
	})
	return agent, raw
}

func newRuntime(t *testing.T) (*runtime, string) {
	t.Helper()
	r := &runtime{name: "containerd", podUID: "ours"}
	socket := filepath.Join(shortDir(t), "runtime.sock")
	r.serve(t, socket)
	return r, socket
}

func TestTheAgentLearnsTheSameAsFromTheRuntimeItself(t *testing.T) {
	_, socket := newRuntime(t)
	direct := must(client.Dial(t.Context(), socket, patience))
	defer direct.Close()
	through, _ := start(t, reader.Options{Socket: socket})
	type answers struct {
		Version   cri.Version
		Sandboxes []cri.Sandbox
		Listed    []cri.Container
		Inspected cri.Container
		IsGone    bool
	}
	ask := func(c *client.Client) answers {
		ctx := t.Context()
		_, err := c.Inspect(ctx, "gone")
		return answers{must(c.Version(ctx)), must(c.Sandboxes(ctx, "")), must(c.Containers(ctx, "ours")), must(c.Inspect(ctx, "app")), errors.Is(err, cri.ErrNotFound)}
	}
	want := ask(direct)
	if diff := cmp.Diff(want, ask(through)); diff != "" || want.Inspected.Creation == nil || !want.IsGone {
		t.Errorf("(-direct +through):\n%s", diff)
	}
}

// The calls come from CRI's own list, so one that a later version adds is tried too.
func TestEveryCallButTheFourReadsIsRefusedAndNoSecretComesBack(t *testing.T) {
	behind, socket := newRuntime(t)
	_, raw := start(t, reader.Options{Socket: socket})
	reads := []string{"ContainerStatus", "ListContainers", "ListPodSandbox", "Version"}
	for _, service := range []grpc.ServiceDesc{runtimeapi.RuntimeService_ServiceDesc, runtimeapi.ImageService_ServiceDesc} {
		var methods []string
		for _, method := range service.Methods {
			methods = append(methods, method.MethodName)
		}
		for _, stream := range service.Streams {
			methods = append(methods, stream.StreamName)
		}
		for _, method := range methods {
			// An Empty keeps the fields that it does not know, so it has all of the answer.
			var answer emptypb.Empty
			err := raw.Invoke(t.Context(), "/"+service.ServiceName+"/"+method, &emptypb.Empty{}, &answer)
			want := codes.PermissionDenied
			if slices.Contains(reads, method) {
				want = codes.OK
			}
			content := must(proto.Marshal(&answer))
			if status.Code(err) != want || bytes.Contains(content, []byte(secret)) || (want == codes.OK && len(content) == 0) {
				t.Errorf("%s gives %v and %q", method, err, content)
			}
		}
	}
	if got := behind.reached(); !slices.Equal(got, reads) {
		t.Errorf("the runtime got %v", got)
	}
}

func TestARepairPassesOnlyIfItIsTurnedOnAndChangesNothing(t *testing.T) {
	behind, socket := newRuntime(t)
	off, _ := start(t, reader.Options{Socket: socket})
	on, raw := start(t, reader.Options{Socket: socket, Reassert: true})
	if err := off.Reapply(t.Context(), "app"); err == nil || !strings.Contains(err.Error(), "reassert=true") {
		t.Errorf("with repairs off: %v", err)
	}
	for _, change := range []*runtimeapi.UpdateContainerResourcesRequest{
		{ContainerId: "app", Linux: &runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 1}},
		{ContainerId: "app", Linux: &runtimeapi.LinuxContainerResources{Unified: map[string]string{"memory.high": "1"}}},
		{ContainerId: "app", Linux: &runtimeapi.LinuxContainerResources{}, Annotations: map[string]string{"a": "b"}},
	} {
		if _, err := runtimeapi.NewRuntimeServiceClient(raw).UpdateContainerResources(t.Context(), change); status.Code(err) != codes.PermissionDenied {
			t.Errorf("%v gives %v", change, err)
		}
	}
	if got := behind.reached(); len(got) > 0 {
		t.Errorf("the runtime got %v", got)
	}
	if err := on.Reapply(t.Context(), "app"); err != nil || !slices.Equal(behind.reached(), []string{"UpdateContainerResources"}) {
		t.Errorf("the repair gives %v, and the runtime got %v", err, behind.reached())
	}
}

func TestItOutwaitsTheRuntimeAndTakesTheOneThatRunsItsOwnPod(t *testing.T) {
	root := shortDir(t)
	agent, _ := start(t, reader.Options{HostRoot: root, OwnUID: "ours"})
	if _, err := agent.Version(t.Context()); err == nil || !strings.Contains(err.Error(), "cri.socket") {
		t.Errorf("with no runtime: %v", err)
	}
	(&runtime{name: "containerd", podUID: "theirs"}).serve(t, filepath.Join(root, "run/containerd/containerd.sock"))
	(&runtime{name: "cri-o", podUID: "ours"}).serve(t, filepath.Join(root, "run/crio/crio.sock"))
	if version, err := agent.Version(t.Context()); version.Name != "cri-o" {
		t.Errorf("got %v and %v", version, err)
	}
}
