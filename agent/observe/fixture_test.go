package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kube-actuary/actuary/agent/observation"
)

const (
	labelPodUID = "io.kubernetes.pod.uid"
	deadline    = time.Minute
)

// fakeRuntime is a CRI server whose pods each have one container, with the pod's UID as its ID.
// It is for the faults and the orders of events that a real runtime cannot be made to show.
type fakeRuntime struct {
	runtimeapi.UnimplementedRuntimeServiceServer

	mu         sync.Mutex
	containers map[string]fakeContainer
	// calls has each listing of containers and each inspection, as "list UID", "list all" and "inspect UID".
	calls   []string
	failure error
	// gate, while it is open, keeps back the answer to each inspection.
	gate chan struct{}
}

type fakeContainer struct {
	state  runtimeapi.ContainerState
	memory int64
}

func (f *fakeRuntime) edit(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeRuntime) setMemory(uid string, memory int64) {
	f.edit(func() { f.containers[uid] = fakeContainer{runtimeapi.ContainerState_CONTAINER_RUNNING, memory} })
}

func (f *fakeRuntime) failWith(err error) { f.edit(func() { f.failure = err }) }

func (f *fakeRuntime) holdInspections() (release func()) {
	gate := make(chan struct{})
	f.edit(func() { f.gate = gate })
	return func() { close(gate) }
}

func (f *fakeRuntime) wasAsked(call string) (asked bool) {
	f.edit(func() { asked = slices.Contains(f.calls, call) })
	return asked
}

func (f *fakeRuntime) selected(selector map[string]string) []string {
	uids := slices.Collect(maps.Keys(f.containers))
	if only, isFiltered := selector[labelPodUID]; isFiltered {
		return slices.DeleteFunc(uids, func(uid string) bool { return uid != only })
	}
	return uids
}

func (f *fakeRuntime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &runtimeapi.VersionResponse{RuntimeName: "containerd"}, f.failure
}

func (f *fakeRuntime) ListPodSandbox(_ context.Context, request *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	response := &runtimeapi.ListPodSandboxResponse{}
	for _, uid := range f.selected(request.GetFilter().GetLabelSelector()) {
		response.Items = append(response.Items, &runtimeapi.PodSandbox{Id: uid, Metadata: &runtimeapi.PodSandboxMetadata{Uid: uid, Name: uid}})
	}
	return response, f.failure
}

func (f *fakeRuntime) ListContainers(_ context.Context, request *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	selector := request.GetFilter().GetLabelSelector()
	f.calls = append(f.calls, "list "+cmp.Or(selector[labelPodUID], "all"))
	response := &runtimeapi.ListContainersResponse{}
	for _, uid := range f.selected(selector) {
		response.Containers = append(response.Containers, &runtimeapi.Container{Id: uid, Labels: map[string]string{labelPodUID: uid}, State: f.containers[uid].state})
	}
	return response, f.failure
}

// ContainerStatus answers with the record as it was when the call came, however long the answer is kept back.
func (f *fakeRuntime) ContainerStatus(ctx context.Context, request *runtimeapi.ContainerStatusRequest) (*runtimeapi.ContainerStatusResponse, error) {
	uid := request.GetContainerId()
	f.mu.Lock()
	f.calls = append(f.calls, "inspect "+uid)
	container := f.containers[uid]
	gate := f.gate
	f.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
		}
	}
	return &runtimeapi.ContainerStatusResponse{Status: &runtimeapi.ContainerStatus{
		Id: uid, Labels: map[string]string{labelPodUID: uid}, State: container.state,
		Resources: &runtimeapi.ContainerResources{Linux: &runtimeapi.LinuxContainerResources{CpuShares: 2, MemoryLimitInBytes: container.memory}},
	}}, nil
}

// node is an Observer with all that it reads. It stands in for the API itself.
type node struct {
	*testing.T
	observer *Observer
	changes  *Changes
	runtime  *Runtime
	server   *fakeRuntime
	cgroups  string
	objects  map[string]*corev1.Pod
	apiErr   error
}

// newNode runs pods whose memory limit is 1 in the runtime. Until runtime.Late is set, each pass waits for its records.
func newNode(t *testing.T, uids ...string) *node {
	t.Helper()
	n := &node{T: t, changes: NewChanges(func() {}), cgroups: t.TempDir(), objects: map[string]*corev1.Pod{}}
	n.server = &fakeRuntime{containers: map[string]fakeContainer{}}
	n.runtime = &Runtime{Socket: n.serve()}
	t.Cleanup(n.runtime.Close)
	n.observer = New("node", n, n.cgroups, n.runtime)
	n.observer.Follower = &Follower{Changes: n.changes, PodsOf: n.podsOf, Resync: time.Hour, Poll: time.Hour, Log: slog.New(slog.DiscardHandler)}
	n.write("cgroup.controllers", "cpu memory")
	n.write("kubepods/cgroup.events", "populated 1")
	for _, uid := range uids {
		n.run(uid)
	}
	return n
}

func (n *node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) serve() (socket string) {
	// A socket's path may have only 107 bytes, which rules out the test's own directory.
	dir, err := os.MkdirTemp("", "cri")
	n.must(err)
	socket = filepath.Join(dir, "socket")
	listener, err := new(net.ListenConfig).Listen(n.Context(), "unix", socket)
	n.must(err)
	server := grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(server, n.server)
	go func() { _ = server.Serve(listener) }()
	n.Cleanup(func() {
		server.Stop()
		_ = os.RemoveAll(dir)
	})
	return socket
}

func (n *node) write(name, content string) {
	file := filepath.Join(n.cgroups, name)
	n.must(errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o600)))
}

func (n *node) run(uid string) {
	n.objects[uid] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: uid, UID: types.UID(uid), Generation: 1}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	n.write("kubepods/pod"+uid+"/cgroup.events", "populated 1")
	n.setMemory(uid, 1)
}

// setMemory changes a pod's limit in the runtime and in the kernel.
func (n *node) setMemory(uid string, memory int64) {
	n.server.setMemory(uid, memory)
	n.write("kubepods/pod"+uid+"/memory.max", fmt.Sprint(memory))
	n.changes.CgroupChanged(uid)
}

func (n *node) editPod(uid string, edit func(*corev1.Pod)) {
	n.objects[uid] = n.objects[uid].DeepCopy()
	edit(n.objects[uid])
	n.changes.PodChanged(uid)
}

func (n *node) Pods(context.Context, []types.NamespacedName) ([]*corev1.Pod, error) {
	if n.apiErr != nil {
		return nil, n.apiErr
	}
	return slices.Collect(maps.Values(n.objects)), nil
}

func (n *node) podsOf(uid string) []*corev1.Pod {
	return byKubeletUID(slices.Collect(maps.Values(n.objects)))[uid]
}

func (n *node) Node(context.Context) (*corev1.Node, error) { return &corev1.Node{}, nil }

func (n *node) observe() *observation.Reading { return n.observer.Observe(n.Context(), Request{}) }

// expectCalls checks what the runtime has been asked since the last such check, in any order.
func (n *node) expectCalls(when string, want ...string) {
	n.Helper()
	n.server.edit(func() {
		if slices.Sort(n.server.calls); !slices.Equal(n.server.calls, slices.Sorted(slices.Values(want))) {
			n.Errorf("%s: the runtime was asked %q, not %q", when, n.server.calls, want)
		}
		n.server.calls = nil
	})
}

// forgetCalls makes a first reading, and leaves its calls out of the next check.
func (n *node) forgetCalls() *observation.Reading {
	reading := n.observe()
	n.server.edit(func() { n.server.calls = nil })
	return reading
}

// letTimePass makes the runtime's last reading, and each of its records, older. No reading may be under way.
func (n *node) letTimePass(period time.Duration) {
	n.runtime.askedAt = n.runtime.askedAt.Add(-period)
	for _, pod := range n.runtime.pods {
		pod.ReadAt = pod.ReadAt.Add(-period)
	}
}

func (n *node) await(what string, isSo func() bool) {
	n.Helper()
	for end := time.Now().Add(deadline); !isSo(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			n.Fatal("waited in vain for", what)
		}
	}
}

func (n *node) awaitIdleRuntime() {
	n.Helper()
	n.await("the reading to end", func() bool {
		n.runtime.mu.Lock()
		defer n.runtime.mu.Unlock()
		return n.runtime.done == nil
	})
}

// layersOf returns nil if no layer has the pod.
func layersOf(reading *observation.Reading, uid string) *observation.PodLayers {
	for _, pod := range reading.Pods {
		if pod.KubeletUID == uid {
			return pod
		}
	}
	return nil
}

// expectRecord checks the memory limit that an observation has from the runtime, and whether that is marked stale.
func (n *node) expectRecord(reading *observation.Reading, uid string, memory int64, isStale bool) {
	n.Helper()
	records := layersOf(reading, uid).Runtime
	if records == nil {
		n.Fatalf("pod %s has no records; the errors are %v", uid, reading.Errors)
	}
	if got := int64(records.Containers[0].Record.MemoryLimit); got != memory || records.IsStale != isStale {
		n.Errorf("pod %s has the limit %d and stale=%t, not %d and %t", uid, got, records.IsStale, memory, isStale)
	}
}
