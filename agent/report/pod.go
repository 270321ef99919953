package report

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Layers is the requests and limits of a pod or container at each layer. What a layer does not hold is absent.
type Layers struct {
	// Spec is what is asked for.
	Spec actuals.Resources `json:"spec,omitzero"`
	// Allocated is what kubelet admitted, with the limits that a container inherits from its pod.
	Allocated actuals.Resources `json:"allocated,omitzero"`
	// Status is what kubelet reports. For a pod it is a lossy read-back, and is not checked.
	Status actuals.Resources `json:"status,omitzero"`
	// Runtime is the runtime's record.
	Runtime actuals.Resources `json:"runtime,omitzero"`
	// Kernel is what the cgroup itself holds.
	Kernel actuals.Resources `json:"kernel,omitzero"`
	// Actual has the requests that are held, and the effective limits: the lowest from the cgroup up to the root.
	Actual actuals.Resources `json:"actual,omitzero"`
}

// Pod is a pod, or an orphan.
type Pod struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	UID       types.UID         `json:"uid"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Owner is the workload that controls the pod, as far as the Pod itself shows it.
	Owner Owner `json:"owner,omitzero"`
	// Generation is that of the Pod that was judged. Enforced says that the kernel was seen to enforce that spec.
	Generation int64 `json:"generation,omitempty"`
	Enforced   bool  `json:"enforced,omitempty"`
	// Phase is empty where there is no Pod object.
	Phase string `json:"phase,omitempty"`
	Layers
	// Totals is the pod's part of the node's.
	Totals actuals.Totals `json:"totals"`
	// ReplacementUnknown says that the pod would be created again, at a size that is not known.
	ReplacementUnknown bool        `json:"replacementUnknown,omitempty"`
	Cgroup             *Cgroup     `json:"cgroup,omitempty"`
	Containers         []Container `json:"containers"`
	// Settings has what is checked besides requests and limits, where it is set.
	Settings []Setting `json:"settings,omitempty"`
	// Notes has what is worth knowing about the pod, and is no fault.
	Notes []string `json:"notes,omitempty"`
}

// Container returns the container of a name, or nil.
func (p *Pod) Container(name string) *Container {
	for i := range p.Containers {
		if p.Containers[i].Name == name {
			return &p.Containers[i]
		}
	}
	return nil
}

// CgroupOf returns the cgroup of a container, or with "" that of the pod. It is nil if there is none.
func (p *Pod) CgroupOf(name string) *Cgroup {
	if container := p.Container(name); container != nil {
		return container.Cgroup
	}
	return p.Cgroup
}

// Owner names a workload in the pod's namespace. For a pod of a Deployment it is the Deployment.
type Owner struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// Setting is a value that is in no Pod, or that Layers has no place for, such as memory.high.
type Setting struct {
	Field Field `json:"field"`
	// File is the cgroup file that holds it.
	File string `json:"file"`
	// Expected is what kubelet's rule gives for the allocation.
	Expected Value `json:"expected,omitzero"`
	Runtime  Value `json:"runtime,omitzero"`
	Kernel   Value `json:"kernel,omitzero"`
	// Effective is the lowest from the cgroup up to the root.
	Effective Value `json:"effective,omitzero"`
}

// Kind is the role of a container in its pod.
type Kind string

// The kinds of container.
const (
	App       Kind = "app"
	Init      Kind = "init"
	Sidecar   Kind = "sidecar"
	Ephemeral Kind = "ephemeral"
)

// Container is a container of a pod.
type Container struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// ID is the runtime's, without the scheme.
	ID       string `json:"id,omitempty"`
	Running  bool   `json:"running"`
	Restarts int32  `json:"restarts,omitempty"`
	// OOMKilled says that the container's last exit was an OOM kill.
	OOMKilled bool `json:"oomKilled,omitempty"`
	// OOMKills counts the kills that are known, over all its runs. One that ends the container counts once.
	OOMKills int64 `json:"oomKills,omitempty"`
	// Checked says that the container's cgroup was compared.
	Checked bool `json:"checked"`
	// RecordAgrees says that the runtime has a record, and that it and the OCI spec are what kubelet sends for the allocation.
	RecordAgrees bool `json:"recordAgrees"`
	// Unverified names the allocated fields that no cgroup file holds: the memory request, without MemoryQoS.
	Unverified []Field `json:"unverified,omitempty"`
	Layers
	Cgroup *Cgroup `json:"cgroup,omitempty"`
	// Settings is as in Pod.
	Settings []Setting `json:"settings,omitempty"`
}

// Cgroup is a cgroup's files, as the kernel prints them. Under crun each limit is the lower of scope and leaf.
type Cgroup struct {
	Path       string `json:"path"`
	CPUWeight  string `json:"cpu.weight,omitempty"`
	CPUMax     string `json:"cpu.max,omitempty"`
	CPUBurst   string `json:"cpu.max.burst,omitempty"`
	CPUs       string `json:"cpuset.cpus,omitempty"`
	MemoryMax  string `json:"memory.max,omitempty"`
	MemoryHigh string `json:"memory.high,omitempty"`
	MemoryLow  string `json:"memory.low,omitempty"`
	MemoryMin  string `json:"memory.min,omitempty"`
	SwapMax    string `json:"memory.swap.max,omitempty"`
	// HasLeaf says that the processes are in a child cgroup, as under crun.
	HasLeaf bool `json:"hasLeaf,omitempty"`
	// Evidence is left out by the daemon unless the pod has a finding above info.
	Evidence *Evidence `json:"evidence,omitempty"`
}
