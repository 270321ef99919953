// Package fakenode plays kubelet, runtime and kernel against a real API server, for tests that have no root.
//
// Its cgroups are plain files, and its runtime is a gRPC server on a real socket.
package fakenode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

// Node is a node with the cgroupfs driver, and a runtime that has the linear weight rule.
type Node struct {
	Name string
	// Root is its root directory.
	Root    string
	Runtime *Runtime
	// Kernel makes its cgroups. The default is PlainFiles.
	Kernel Kernel
	// LosesUpdates makes it report resizes that never reach the cgroups.
	LosesUpdates atomic.Bool
	// Lag is how long each layer takes to follow the one before.
	Lag    time.Duration
	client kubernetes.Interface
}

// filesVariable can name the directory for the nodes' files. The benchmarks keep them in memory, as real cgroups are.
const filesVariable = "SIMULATED_NODES_DIR"

// Attach makes the cgroups and starts the runtime of the named node.
func Attach(ctx context.Context, client kubernetes.Interface, name string) (*Node, error) {
	// A socket's path may have only 107 bytes, which rules out a test's own directory.
	root, err := os.MkdirTemp(os.Getenv(filesVariable), "node")
	if err != nil {
		return nil, err
	}
	n := &Node{Name: name, Root: root, client: client, Kernel: PlainFiles, Runtime: newRuntime(filepath.Join(root, "run/containerd/containerd.sock"))}
	return n, errors.Join(n.Runtime.Start(ctx), tools.WriteFiles(n.Cgroups(), map[string]string{
		"cgroup.controllers": "cpu memory", "kubepods/cgroup.events": "populated 1",
	}))
}

// Register creates the Node object.
func (n *Node) Register(ctx context.Context) error {
	_, err := n.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name},
		Status:     corev1.NodeStatus{Allocatable: fixture.Size("64/ 256Gi/").Requirements().Requests},
	}, metav1.CreateOptions{})
	return err
}

// Stop stops the runtime, and removes the node's files.
func (n *Node) Stop() {
	n.Runtime.Stop()
	_ = os.RemoveAll(n.Root)
}

// Cgroups returns the root of the node's cgroups.
func (n *Node) Cgroups() string { return filepath.Join(n.Root, "sys/fs/cgroup") }

// PodDir returns the directory of a pod's cgroup.
func (n *Node) PodDir(pod *corev1.Pod) string {
	return filepath.Join(n.Cgroups(), "kubepods/burstable/pod"+string(pod.UID))
}

// ContainerID returns the ID of a pod's container.
func ContainerID(pod *corev1.Pod, index int) string {
	return fmt.Sprintf("%s%032d", strings.ReplaceAll(string(pod.UID), "-", ""), index)
}

// Run creates a pod on the node, and runs it. Every container must have both limits.
func (n *Node) Run(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	pod.Spec.NodeName = n.Name
	pod, err := n.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return n.Actuate(ctx, pod)
}

// Resize resizes a pod's first container, at every layer.
func (n *Node) Resize(ctx context.Context, pod *corev1.Pod, size fixture.Size) (*corev1.Pod, error) {
	pod, err := n.Ask(ctx, pod, size)
	if err != nil {
		return nil, err
	}
	return n.Actuate(ctx, pod)
}

// Ask changes only the spec of a pod's first container.
func (n *Node) Ask(ctx context.Context, pod *corev1.Pod, size fixture.Size) (*corev1.Pod, error) {
	pod = pod.DeepCopy()
	pod.ResourceVersion = ""
	pod.Spec.Containers[0].Resources = size.Requirements()
	return n.client.CoreV1().Pods(pod.Namespace).UpdateResize(ctx, pod.Name, pod, metav1.UpdateOptions{})
}

// Actuate applies a pod's spec to the cgroups and the runtime, and reports it in status.
func (n *Node) Actuate(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	var sum runtimeapi.LinuxContainerResources
	var request int64
	kernel := n.Kernel
	if n.LosesUpdates.Load() {
		kernel = func(string, Settings) error { return nil }
	}
	time.Sleep(n.Lag)
	pod.Status.Phase = corev1.PodRunning
	pod.Status.ObservedGeneration = pod.Generation
	pod.Status.ContainerStatuses = nil
	pod.Status.StartTime = cmp.Or(pod.Status.StartTime, new(metav1.Now()))
	for i, container := range pod.Spec.Containers {
		asked := container.Resources
		record := &runtimeapi.LinuxContainerResources{
			CpuShares: shares(asked.Requests.Cpu().MilliValue()), CpuPeriod: 100_000,
			CpuQuota: asked.Limits.Cpu().MilliValue() * 100, MemoryLimitInBytes: asked.Limits.Memory().Value(),
		}
		request += asked.Requests.Cpu().MilliValue()
		sum.CpuQuota = sum.GetCpuQuota() + record.GetCpuQuota()
		sum.MemoryLimitInBytes = sum.GetMemoryLimitInBytes() + record.GetMemoryLimitInBytes()
		dir := filepath.Join(n.PodDir(pod), ContainerID(pod, i))
		if err := kernel(dir, settingsOf(record)); err != nil {
			return nil, err
		}
		n.Runtime.put(pod, i, dir, record)
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, ContainerID: "containerd://" + ContainerID(pod, i), Resources: &asked, AllocatedResources: asked.Requests,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	time.Sleep(n.Lag)
	sum.CpuShares = shares(request)
	sandbox := filepath.Join(n.PodDir(pod), ContainerID(pod, len(pod.Spec.Containers)))
	if err := errors.Join(kernel(sandbox, nil), kernel(n.PodDir(pod), settingsOf(&sum))); err != nil {
		return nil, err
	}
	time.Sleep(n.Lag)
	pod.ResourceVersion = ""
	return n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
}

// Finish has a pod succeed. Its cgroups go, and the runtime keeps its exited containers.
func (n *Node) Finish(ctx context.Context, pod *corev1.Pod) error {
	n.Runtime.exit(pod)
	pod = pod.DeepCopy()
	pod.ResourceVersion = ""
	pod.Status.Phase = corev1.PodSucceeded
	for i := range pod.Status.ContainerStatuses {
		pod.Status.ContainerStatuses[i].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}}
	}
	_, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return errors.Join(err, os.RemoveAll(n.PodDir(pod)))
}

// Remove ends a pod's processes, and deletes it.
func (n *Node) Remove(ctx context.Context, pod *corev1.Pod) error {
	err := n.Kill(pod)
	time.Sleep(n.Lag)
	return errors.Join(err, n.ForceDelete(ctx, pod))
}

// Kill ends a pod's processes, and leaves the Pod.
func (n *Node) Kill(pod *corev1.Pod) error {
	n.Runtime.remove(pod)
	return os.RemoveAll(n.PodDir(pod))
}

// ForceDelete deletes a Pod, and leaves its processes.
func (n *Node) ForceDelete(ctx context.Context, pod *corev1.Pod) error {
	return n.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
}

// SetMemory writes the memory.max of a pod's first container, behind the back of the runtime.
func (n *Node) SetMemory(pod *corev1.Pod, bytes int64) error {
	return n.Kernel(filepath.Join(n.PodDir(pod), ContainerID(pod, 0)), Settings{"memory.max": fmt.Sprint(bytes)})
}

func shares(milli int64) int64 { return max(milli*1024/1000, 2) }
