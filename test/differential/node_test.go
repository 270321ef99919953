package differential

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cri"
)

const (
	nodeName              = "node-1"
	allocatableBytes      = 4 << 40
	allocatableMillicores = 256_000
)

// node is a simulated one, whose pods have all been running for an hour.
type node struct {
	release   release
	systemd   bool
	memoryQoS bool
	pods      []generatedPod
}

func (n node) String() string {
	return fmt.Sprintf("kubelet %s, systemd %t, MemoryQoS %t", n.release.kubeletVersion(), n.systemd, n.memoryQoS)
}

func podName(index int) string { return fmt.Sprint("pod-", index) }

func startTime() metav1.Time { return metav1.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC) }

// check has Actuary check a snapshot of the node, in which podCgroup gives the cgroup of each pod.
func (n node) check(t *testing.T, podCgroup func(index int) cgroup) *report.Report {
	t.Helper()
	s := &snapshot{T: t, node: n}
	const bytesPerPod = 40 << 10
	s.bytes.Grow(len(n.pods) * bytesPerPod)
	s.archive = tar.NewWriter(&s.bytes)
	s.addFile("cgroup/cgroup.controllers", "cpuset cpu io memory hugetlb pids\n")
	all := settings{Shares: sharesOf(allocatableMillicores), Memory: allocatableBytes, HugePages: map[int64]int64{hugePageBytes: allocatableBytes}}
	s.addCgroup(n.cgroupDir("kubepods"), all.cgroup(false))
	for i, pod := range n.pods {
		s.addPod(i, pod, podCgroup(i))
	}
	s.addFile("snapshot.json", fmt.Sprintf(`{"takenAt": %q, "pageSize": %d}`, startTime().Add(time.Hour).Format(time.RFC3339), pageBytes))
	addJSON(s, "node.json", n.object())
	addJSON(s, "pods.json", s.pods...)
	addJSON(s, "cri/sandboxes.json", s.sandboxes...)
	addJSON(s, "cri/containers.json", s.containers...)
	addJSON(s, "cri/version.json", cri.Version{Name: "containerd", Version: "v2.4.2"})
	must(t, s.archive.Close())
	result, err := agent.CheckRecording(agent.Recording{Path: n.String(), Archive: &s.bytes})
	must(t, err)
	return result
}

func (n node) object() corev1.Node {
	size := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(allocatableMillicores, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(allocatableBytes, resource.BinarySI),
		hugePages:             *resource.NewQuantity(allocatableBytes, resource.BinarySI),
	}
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName},
		Status: corev1.NodeStatus{
			Capacity: size, Allocatable: size,
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: n.release.kubeletVersion(), ContainerRuntimeVersion: "containerd://2.4.2"},
		},
	}
}

// cgroupDir returns the directory of a cgroup that kubelet makes, such as ("kubepods", "burstable").
func (n node) cgroupDir(names ...string) string {
	if !n.systemd {
		return path.Join(names...)
	}
	var dir string
	for i := range names {
		dir = path.Join(dir, strings.Join(names[:i+1], "-")+".slice")
	}
	return dir
}

func (n node) podDir(class corev1.PodQOSClass, uid types.UID) string {
	name := "pod" + string(uid)
	if n.systemd {
		name = strings.ReplaceAll(name, "-", "_")
	}
	if class == corev1.PodQOSGuaranteed {
		return n.cgroupDir("kubepods", name)
	}
	return n.cgroupDir("kubepods", strings.ToLower(string(class)), name)
}

func (n node) containerDir(podDir, id string) string {
	if n.systemd {
		return path.Join(podDir, "cri-containerd-"+id+".scope")
	}
	return path.Join(podDir, id)
}

// snapshot is one of a node, being written.
type snapshot struct {
	*testing.T
	node    node
	bytes   bytes.Buffer
	archive *tar.Writer

	pods       []corev1.Pod
	sandboxes  []cri.Sandbox
	containers []cri.Container
	lastID     int
}

func (s *snapshot) addFile(name, text string) {
	must(s.T, s.archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(text)), Format: tar.FormatGNU}))
	_, err := s.archive.Write([]byte(text))
	must(s.T, err)
}

func addJSON[T any](s *snapshot, name string, objects ...T) {
	text, err := json.Marshal(objects)
	must(s.T, err)
	s.addFile(name, string(text))
}

func (s *snapshot) addCgroup(dir string, files cgroup) {
	prefix := "cgroup/" + dir + "/"
	s.addFile(prefix+"cgroup.events", "populated 1\nfrozen 0\n")
	for name := range files {
		s.addFile(prefix+string(name), files.text(name))
	}
}

func (s *snapshot) newID() string {
	s.lastID++
	return fmt.Sprintf("%064x", s.lastID)
}

func (s *snapshot) addPod(index int, generated generatedPod, files cgroup) {
	uid := types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012x", index))
	pod := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: podName(index), UID: uid, Generation: 1, CreationTimestamp: startTime()},
		Spec:       generated.Spec,
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: generated.QOSClass},
	}
	pod.Spec.NodeName = nodeName
	if s.node.release.minor >= 34 {
		pod.Status.ObservedGeneration = pod.Generation
	}
	ref := cri.PodRef{UID: string(uid), Namespace: pod.Namespace, Name: pod.Name}
	s.sandboxes = append(s.sandboxes, cri.Sandbox{ID: s.newID(), Pod: ref, Ready: true, CreatedAt: startTime().Time, Source: "api"})
	dir := s.node.podDir(generated.QOSClass, uid)
	s.addCgroup(dir, files)

	var statuses []corev1.ContainerStatus
	for i, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		id := s.newID()
		status := corev1.ContainerStatus{
			Name: container.Name, ContainerID: "containerd://" + id,
			AllocatedResources: container.Resources.Requests, Resources: &container.Resources,
		}
		if hasFinished := i < len(pod.Spec.InitContainers) && container.RestartPolicy == nil; hasFinished {
			status.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: startTime()}
		} else {
			status.State.Running = &corev1.ContainerStateRunning{StartedAt: startTime()}
			asked := s.node.release.containerSettings(generated, container.Resources)
			s.addCgroup(s.node.containerDir(dir, id), asked.cgroup(s.node.memoryQoS).withoutDefaults())
			s.containers = append(s.containers, cri.Container{ID: id, Name: container.Name, Pod: ref, State: cri.Running, Record: s.node.record(asked)})
		}
		statuses = append(statuses, status)
	}
	pod.Status.InitContainerStatuses = statuses[:len(pod.Spec.InitContainers)]
	pod.Status.ContainerStatuses = statuses[len(pod.Spec.InitContainers):]
	s.pods = append(s.pods, pod)
}

func (n node) record(asked settings) *cri.Resources {
	record := &cri.Resources{Shares: cri.Shares(asked.Shares), Quota: cri.Microseconds(asked.Quota), Period: periodMicros, MemoryLimit: cri.Bytes(asked.Memory)}
	if n.memoryQoS {
		record.Unified = asked.MemoryQoS
	}
	return record
}
