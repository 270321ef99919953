package fakenode

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const labelPodUID = "io.kubernetes.pod.uid"

// ListAll is where Calls counts the ListContainers that have no filter.
const ListAll = "ListContainers of all pods"

// Runtime is a CRI server.
type Runtime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	socket string
	server *grpc.Server

	mu         sync.Mutex
	containers map[string]container
	calls      map[string]int
	stalled    string
	lacking    string
	delay      time.Duration
	// keepsCreation has the verbose status show what each container was created with.
	keepsCreation bool
}

type container struct {
	pod       *corev1.Pod
	spec      corev1.Container
	dir       string
	record    *runtimeapi.LinuxContainerResources
	creation  *runtimeapi.LinuxContainerResources
	hasExited bool
}

// verboseConfig has the container's environment, as a real runtime's does.
type verboseConfig struct {
	corev1.Container
	Linux *runtimeapi.LinuxContainerConfig `json:"linux,omitempty"`
}

func newRuntime(socket string) *Runtime {
	return &Runtime{socket: socket, containers: map[string]container{}, calls: map[string]int{}}
}

// Start listens on a new socket.
func (r *Runtime) Start(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(r.socket), 0o755); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", r.socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(r.intercept))
	runtimeapi.RegisterRuntimeServiceServer(server, r)
	go func() { _ = server.Serve(listener) }()
	r.server = server
	return nil
}

// Stop removes the socket.
func (r *Runtime) Stop() { r.server.Stop() }

// Stall has ContainerStatus never answer for one container. An empty ID ends that.
func (r *Runtime) Stall(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stalled = id
}

// Lack has the runtime answer one RPC with Unimplemented. An empty name ends that.
func (r *Runtime) Lack(rpc string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lacking = rpc
}

// Delay has each later call take that long.
func (r *Runtime) Delay(delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delay = delay
}

// Move has the next Start listen on another socket.
func (r *Runtime) Move(socket string) { r.socket = socket }

// Calls returns how often each RPC has been called.
func (r *Runtime) Calls() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.calls)
}

// intercept holds the lock for each handler.
func (r *Runtime) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	r.mu.Lock()
	r.calls[path.Base(info.FullMethod)]++
	delay := r.delay
	r.mu.Unlock()
	time.Sleep(delay)

	r.mu.Lock()
	if asked, ok := request.(*runtimeapi.ContainerStatusRequest); ok && asked.GetContainerId() == r.stalled {
		r.mu.Unlock()
		<-ctx.Done()
		return nil, ctx.Err()
	}
	defer r.mu.Unlock()
	if path.Base(info.FullMethod) == r.lacking {
		return nil, status.Error(codes.Unimplemented, "unknown method")
	}
	return handler(ctx, request)
}

func (r *Runtime) put(pod *corev1.Pod, index int, dir string, record *runtimeapi.LinuxContainerResources) {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := ContainerID(pod, index)
	r.containers[id] = container{pod: pod.DeepCopy(), spec: pod.Spec.Containers[index], dir: dir, record: record, creation: cmp.Or(r.containers[id].creation, record)}
}

// KeepCreation has the runtime tell what each container was created with, as containerd does.
func (r *Runtime) KeepCreation() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keepsCreation = true
}

func (r *Runtime) remove(pod *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.containers, func(_ string, c container) bool { return c.pod.UID == pod.UID })
}

func (r *Runtime) exit(pod *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range pod.Spec.Containers {
		c := r.containers[ContainerID(pod, i)]
		c.hasExited = true
		r.containers[ContainerID(pod, i)] = c
	}
}

func (c container) state() runtimeapi.ContainerState {
	if c.hasExited {
		return runtimeapi.ContainerState_CONTAINER_EXITED
	}
	return runtimeapi.ContainerState_CONTAINER_RUNNING
}

func (c container) sandboxState() runtimeapi.PodSandboxState {
	if c.hasExited {
		return runtimeapi.PodSandboxState_SANDBOX_NOTREADY
	}
	return runtimeapi.PodSandboxState_SANDBOX_READY
}

func (c container) labels() map[string]string {
	return map[string]string{labelPodUID: string(c.pod.UID), "io.kubernetes.pod.namespace": c.pod.Namespace, "io.kubernetes.pod.name": c.pod.Name}
}

func (c container) matches(selector map[string]string) bool {
	uid, filtered := selector[labelPodUID]
	return !filtered || uid == string(c.pod.UID)
}

// Version implements CRI.
func (*Runtime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{RuntimeName: "containerd", RuntimeVersion: "v2.4.2"}, nil
}

// ListPodSandbox implements CRI.
func (r *Runtime) ListPodSandbox(_ context.Context, request *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	response := &runtimeapi.ListPodSandboxResponse{}
	for id, c := range r.containers {
		if c.matches(request.GetFilter().GetLabelSelector()) && id == ContainerID(c.pod, 0) {
			response.Items = append(response.Items, &runtimeapi.PodSandbox{
				Id: ContainerID(c.pod, len(c.pod.Spec.Containers)), State: c.sandboxState(), Annotations: map[string]string{"kubernetes.io/config.source": "api"},
				Metadata: &runtimeapi.PodSandboxMetadata{Uid: string(c.pod.UID), Namespace: c.pod.Namespace, Name: c.pod.Name},
			})
		}
	}
	return response, nil
}

// ListContainers implements CRI.
func (r *Runtime) ListContainers(_ context.Context, request *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	response := &runtimeapi.ListContainersResponse{}
	if len(request.GetFilter().GetLabelSelector()) == 0 {
		r.calls[ListAll]++
	}
	for id, c := range r.containers {
		if !c.matches(request.GetFilter().GetLabelSelector()) {
			continue
		}
		response.Containers = append(response.Containers, &runtimeapi.Container{
			Id: id, Labels: c.labels(), Metadata: &runtimeapi.ContainerMetadata{Name: c.spec.Name}, State: c.state(),
		})
	}
	return response, nil
}

// ContainerStatus implements CRI. Like containerd's, its verbose part has the container's environment.
func (r *Runtime) ContainerStatus(_ context.Context, request *runtimeapi.ContainerStatusRequest) (*runtimeapi.ContainerStatusResponse, error) {
	c, ok := r.containers[request.GetContainerId()]
	if !ok {
		return nil, status.Error(codes.NotFound, "no such container")
	}
	config := verboseConfig{Container: c.spec}
	if r.keepsCreation {
		config.Linux = &runtimeapi.LinuxContainerConfig{Resources: c.creation}
	}
	info, err := json.Marshal(map[string]verboseConfig{"config": config})
	return &runtimeapi.ContainerStatusResponse{Info: map[string]string{"info": string(info)}, Status: &runtimeapi.ContainerStatus{
		Id: request.GetContainerId(), Labels: c.labels(), Metadata: &runtimeapi.ContainerMetadata{Name: c.spec.Name},
		State: c.state(), Resources: &runtimeapi.ContainerResources{Linux: c.record},
	}}, err
}
