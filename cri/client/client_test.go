package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kube-actuary/actuary/cri"
)

const patience = 30 * time.Second

// server is a runtime with one pod, and containers whose IDs say how they behave.
type server struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	podUID string
}

func (s *server) ListPodSandbox(context.Context, *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	return &runtimeapi.ListPodSandboxResponse{Items: []*runtimeapi.PodSandbox{{
		Id: "sandbox", Metadata: &runtimeapi.PodSandboxMetadata{Uid: s.podUID, Namespace: "shop", Name: "web"},
		CreatedAt: 1e18, RuntimeHandler: "crun", Annotations: map[string]string{"kubernetes.io/config.source": "file", "big": strings.Repeat("x", 5<<20)},
	}}}, nil
}

func (*server) ListContainers(context.Context, *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	return &runtimeapi.ListContainersResponse{Containers: []*runtimeapi.Container{{Id: "unreadable", State: runtimeapi.ContainerState_CONTAINER_RUNNING}}}, nil
}

func (s *server) ContainerStatus(ctx context.Context, request *runtimeapi.ContainerStatusRequest) (*runtimeapi.ContainerStatusResponse, error) {
	response := &runtimeapi.ContainerStatusResponse{Status: &runtimeapi.ContainerStatus{
		Id: request.GetContainerId(), Metadata: &runtimeapi.ContainerMetadata{Name: "app"}, State: runtimeapi.ContainerState_CONTAINER_RUNNING,
		Labels:    map[string]string{"io.kubernetes.pod.uid": s.podUID, "io.kubernetes.pod.namespace": "shop", "io.kubernetes.pod.name": "web"},
		Resources: &runtimeapi.ContainerResources{Linux: &runtimeapi.LinuxContainerResources{}},
	}}
	switch request.GetContainerId() {
	case "stalled":
		<-ctx.Done()
		return nil, ctx.Err()
	case "gone":
		return nil, status.Error(codes.NotFound, "not found")
	case "removed", "unreadable":
		return nil, errors.New("an error with no code")
	case "dockerd":
		response.Info = map[string]string{"info": "not JSON"}
	default:
		response.Status.Resources.Linux = &runtimeapi.LinuxContainerResources{
			CpuShares: 1536, CpuQuota: -1, CpuPeriod: 100_000, MemoryLimitInBytes: 4096, CpusetCpus: "1", Unified: map[string]string{"memory.high": "max"},
		}
		response.Info = map[string]string{"info": `{"runtimeType": "io.containerd.runc.v2",
			"config": {"envs": [{"key": "A", "value": "hunter2"}], "linux": {"resources": {"cpu_shares": 51}}},
			"runtimeSpec": {"process": {"env": ["A=hunter2"]}, "linux": {"cgroupsPath": "a.slice:b:c",
			"resources": {"cpu": {"shares": 1540, "quota": -1, "period": 100000}, "memory": {"limit": 4096}}}}}`}
	}
	return response, nil
}

// hostRoot is shorter than t.TempDir, as a socket's path may have only 107 bytes.
func hostRoot(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "cri") //nolint:usetesting // See above.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// serve starts a gRPC server. With a nil runtime it does not serve CRI, as Docker's own containerd.
func serve(t *testing.T, socket string, runtime *server) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		t.Fatal(err)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	rpc := grpc.NewServer()
	if runtime != nil {
		runtimeapi.RegisterRuntimeServiceServer(rpc, runtime)
	}
	go func() { _ = rpc.Serve(listener) }()
	t.Cleanup(rpc.Stop)
}

func dial(t *testing.T, timeout time.Duration) *Client {
	t.Helper()
	socket := filepath.Join(hostRoot(t), "cri.sock")
	serve(t, socket, &server{podUID: "ours"})
	client, err := Dial(t.Context(), "unix://"+socket, timeout)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

var pod = cri.PodRef{UID: "ours", Namespace: "shop", Name: "web"}

func assertSurvivesJSON[T any](t *testing.T, value T) {
	t.Helper()
	var back T
	data, err := json.Marshal(value)
	if err := errors.Join(err, json.Unmarshal(data, &back)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(value, back); diff != "" || strings.Contains(string(data)+fmt.Sprint(value), "hunter2") {
		t.Errorf("%s has a secret, or reads back otherwise:\n%s", data, diff)
	}
}

func TestInspect(t *testing.T) {
	client := dial(t, patience)
	for _, want := range []cri.Container{
		{ID: "dockerd", Name: "app", Pod: pod, State: cri.Running},
		{
			ID: "containerd", Name: "app", Pod: pod, State: cri.Running, CreationShares: 51, CgroupsPath: "a.slice:b:c", RuntimeType: "io.containerd.runc.v2",
			Record: &cri.Resources{Shares: 1536, Quota: -1, Period: 100_000, MemoryLimit: 4096, CPUs: "1", Unified: map[string]string{"memory.high": "max"}},
			Spec:   &cri.Resources{Shares: 1540, Quota: -1, Period: 100_000, MemoryLimit: 4096},
		},
	} {
		got, err := client.Inspect(t.Context(), want.ID)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("error %v; (-want +got):\n%s", err, diff)
		}
		assertSurvivesJSON(t, got)
	}
}

func TestOnlyAContainerThatRunsCanFailToBeInspected(t *testing.T) {
	client := dial(t, patience)
	for id, notFound := range map[string]bool{"gone": true, "removed": true, "unreadable": false} {
		if _, err := client.Inspect(t.Context(), id); err == nil || errors.Is(err, cri.ErrNotFound) != notFound {
			t.Errorf("%s gives %v", id, err)
		}
	}
}

func TestSandboxesMayExceedGRPCsDefaultSize(t *testing.T) {
	got, err := dial(t, patience).Sandboxes(t.Context(), "")
	want := []cri.Sandbox{{ID: "sandbox", Pod: pod, Ready: true, CreatedAt: time.Unix(1e9, 0), Handler: "crun", Source: "file"}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" || !got[0].IsStatic() {
		t.Fatalf("error %v; (-want +got):\n%s", err, diff)
	}
	assertSurvivesJSON(t, got)
}

func TestAStalledCallMeetsItsDeadline(t *testing.T) {
	if _, err := dial(t, 500*time.Millisecond).Inspect(t.Context(), "stalled"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestFind(t *testing.T) {
	const k3s, containerd, crio, dockerd = "run/k3s/containerd/containerd.sock", "run/containerd/containerd.sock", "run/crio/crio.sock", "run/cri-dockerd.sock"
	const k0s, microk8s = "run/k0s/containerd.sock", "var/snap/microk8s/common/run/containerd.sock"
	ours := &server{podUID: "ours"}
	theirs := &server{podUID: "theirs"}
	for name, c := range map[string]struct {
		sockets map[string]*server
		want    string
		err     error
	}{
		"containerd":                  {sockets: map[string]*server{containerd: ours}, want: containerd},
		"k3s beside Docker":           {sockets: map[string]*server{containerd: nil, k3s: ours}, want: k3s},
		"cri-dockerd beside Docker":   {sockets: map[string]*server{containerd: nil, dockerd: ours}, want: dockerd},
		"CRI-O beside another's pods": {sockets: map[string]*server{containerd: theirs, crio: ours}, want: crio},
		"k0s":                         {sockets: map[string]*server{k0s: ours}, want: k0s},
		"microk8s beside Docker":      {sockets: map[string]*server{containerd: nil, microk8s: ours}, want: microk8s},
		"only Docker":                 {sockets: map[string]*server{containerd: nil}, err: cri.ErrNotCRI},
		"none":                        {err: cri.ErrNoSocket},
	} {
		t.Run(name, func(t *testing.T) {
			root := hostRoot(t)
			for socket, runtime := range c.sockets {
				serve(t, filepath.Join(root, socket), runtime)
			}
			client, err := Find(t.Context(), root, patience, func(uid string) bool { return uid == "ours" })
			if !errors.Is(err, c.err) || (err == nil && (client.Socket() != filepath.Join(root, c.want) || client.Close() != nil)) {
				t.Errorf("got %+v and %v, want %s and %v", client, err, c.want, c.err)
			}
		})
	}
}

func TestDialSaysThatASocketIsMissing(t *testing.T) {
	if _, err := Dial(t.Context(), "/no/such.sock", patience); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "/no/such.sock") {
		t.Errorf("got %v", err)
	}
}
