// Package cri has what a container runtime records about pods and containers. Package client asks for it.
//
// These are plain values that hold no environment, command or mount, although the runtime sends those.
package cri

import "time"

// The labels and annotations by which kubelet marks what it creates.
const (
	PodUIDLabel        = "io.kubernetes.pod.uid"
	labelPodName       = "io.kubernetes.pod.name"
	labelPodNamespace  = "io.kubernetes.pod.namespace"
	SourceAnnotation   = "kubernetes.io/config.source"
	sourceAPIServer    = "api"
	stateSandboxReady  = "SANDBOX_READY"
	stateSandboxClosed = "SANDBOX_NOTREADY"
)

// ReaderSocketName is the file name of the socket on which cri-reader serves.
const ReaderSocketName = "cri-reader.sock"

// Version names the runtime.
type Version struct {
	Name    string `json:"runtimeName"`
	Version string `json:"runtimeVersion"`
}

// PodRef names the pod that a sandbox or container belongs to.
type PodRef struct {
	UID       string `json:"uid"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Sandbox is a pod's sandbox. Its JSON form is that of `crictl inspectp`.
type Sandbox struct {
	ID        string
	Pod       PodRef
	Ready     bool
	CreatedAt time.Time
	// Handler is the RuntimeClass's handler, or "" for the default.
	Handler string
	// Source is where kubelet got the pod: "api", "file" or "http".
	Source string
}

// IsStatic reports whether kubelet got the pod from somewhere other than the API server.
func (s Sandbox) IsStatic() bool { return s.Source != "" && s.Source != sourceAPIServer }

// State is a container's state, as CRI names it.
type State string

// The states that say whether a container has processes.
const (
	Running State = "CONTAINER_RUNNING"
	Exited  State = "CONTAINER_EXITED"
)

// Container is a container. Its JSON form is that of `crictl inspect`.
type Container struct {
	ID    string
	Name  string
	Pod   PodRef
	State State

	// Record is what the runtime reports to kubelet. It is nil if the runtime reports nothing, as cri-dockerd.
	Record *Resources
	// Spec is what the runtime gave the OCI runtime. Unlike Record it has NRI's edits at creation. It may be nil.
	Spec *Resources
	// Creation is what kubelet asked for when it created the container, or nil if the runtime does not say.
	Creation *Resources
	// CreationShares is the Shares of that request, or 0. Snapshots of the first release have only this part of it.
	CreationShares Shares
	// CgroupsPath is the OCI spec's linux.cgroupsPath.
	CgroupsPath string
	// RuntimeType is containerd's name for the shim, such as io.containerd.runsc.v1.
	RuntimeType string
}

// Shares is a CPU request in cgroup v1's unit, which CRI still uses: 1024 to a CPU.
type Shares int64

// Microseconds is an amount of CPU time.
type Microseconds int64

// Bytes is an amount of memory.
type Bytes int64

// Resources follows CRI's conventions: a Quota or MemoryLimit that is not positive means no limit.
type Resources struct {
	Shares Shares
	// Quota is -1 where kubelet lifted the limit of a container with exclusive CPUs.
	Quota Microseconds
	// Period is 0 where kubelet runs with cpuCFSQuota: false.
	Period      Microseconds
	MemoryLimit Bytes
	// CPUs is a list such as "0-3,8", or "" for any.
	CPUs string
	// Unified has the cgroup v2 files that kubelet sets by name, such as memory.high.
	Unified map[string]string
}

// OrNil tells an empty record, which says nothing, from a record of no limits, which has shares.
func (r Resources) OrNil() *Resources {
	if r.Shares == 0 && r.Quota == 0 && r.Period == 0 && r.MemoryLimit == 0 {
		return nil
	}
	return &r
}

// Labels returns the labels by which kubelet marks a container as the pod's.
func (p PodRef) Labels() map[string]string {
	return map[string]string{PodUIDLabel: p.UID, labelPodNamespace: p.Namespace, labelPodName: p.Name}
}

// PodFromLabels is the inverse of PodRef.Labels.
func PodFromLabels(labels map[string]string) PodRef {
	return PodRef{UID: labels[PodUIDLabel], Namespace: labels[labelPodNamespace], Name: labels[labelPodName]}
}
