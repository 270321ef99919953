package report

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// ChangeKind says what happened.
type ChangeKind string

// The kinds of change. Later releases may add kinds.
const (
	// ValueChanged is a new value of a field at one layer.
	ValueChanged ChangeKind = "ValueChanged"
	// Restarted is a new run of a container.
	Restarted      ChangeKind = "Restarted"
	FindingStarted ChangeKind = "FindingStarted"
	FindingEnded   ChangeKind = "FindingEnded"
	// OOMKilled is the kernel's kill of a container, or of some of its processes, for lack of memory.
	OOMKilled ChangeKind = "OOMKilled"
	// PodDeleted is when the API ceased to have the pod. Its processes may outlive that.
	PodDeleted ChangeKind = "PodDeleted"
)

// Change is something that happened to a pod, or to the node.
type Change struct {
	// At is when it was seen. For an OOM kill that ended a container, it is when the container ended.
	At   time.Time  `json:"at"`
	Kind ChangeKind `json:"kind"`
	// Namespace, Pod and UID are empty in a change to the node.
	Namespace string    `json:"namespace,omitempty"`
	Pod       string    `json:"pod,omitempty"`
	UID       types.UID `json:"uid,omitempty"`
	Container string    `json:"container,omitempty"`
	Field     Field     `json:"field,omitempty"`
	// Stage is the layer at which a value changed.
	Stage Stage `json:"stage,omitempty"`
	// From and To are the old and the new value. For a finding they are the expected and the actual one. For an OOM
	// kill they are the allocated limit and the one that was last read, each as far as it is known.
	From Value `json:"from,omitzero"`
	To   Value `json:"to,omitzero"`
	// Reason and Severity are those of the finding that started or ended.
	Reason   actuals.Reason   `json:"reason,omitempty"`
	Severity actuals.Severity `json:"severity,omitempty"`
	// Since is when the finding began.
	Since time.Time `json:"since,omitzero"`
	// NoResize says that the kernel left the allocated value while no resize was under way.
	NoResize bool `json:"noResize,omitempty"`
	// Unwatched says that it happened while no agent ran. Except for an OOM kill, it happened some time before At.
	Unwatched bool `json:"unwatched,omitempty"`
	// Writer wrote the new value to the kernel, or the limit of an OOM kill. It is zero where writes were not watched.
	Writer Writer `json:"writer,omitzero"`
	// ImposedBy is whose limit caused an OOM kill. It is empty where the kernel's counters do not show that.
	ImposedBy Level `json:"imposedBy,omitempty"`
	// LimitWasLower says that the limit of an OOM kill was below To. Something lowered it, and the cgroup was gone
	// before the next reading.
	LimitWasLower bool `json:"limitWasLower,omitempty"`
	// BelowLimit says that an OOM kill came before the container had reached its allocated limit.
	BelowLimit bool `json:"belowLimit,omitempty"`
	// Processes counts the processes that were OOM-killed one by one while the container ran on. It is 0 if the container died.
	Processes int64 `json:"processes,omitempty"`
	// Held is the memory that something other than the victim held in an OOM kill: the container HeldBy, or with
	// InSharedMemory, files in tmpfs.
	Held           actuals.Bytes `json:"held,omitzero"`
	HeldBy         string        `json:"heldBy,omitempty"`
	InSharedMemory bool          `json:"inSharedMemory,omitempty"`
}

// Kills returns how many OOM kills the change stands for. One that ends a container counts once, whatever its processes.
func (c *Change) Kills() int64 { return max(c.Processes, 1) }

// IsUndated reports whether an OOM kill came some time before At. Only the end of a container is dated by the runtime.
func (c *Change) IsUndated() bool { return c.Unwatched && c.Processes > 0 }

// Victim words what an OOM kill has hit.
func (c *Change) Victim() string {
	whose := "the container"
	if c.Container == "" {
		whose = "the pod"
	}
	switch c.Processes {
	case 0:
		return whose
	case 1:
		return "a process of " + whose
	default:
		return fmt.Sprintf("%d processes of %s", c.Processes, whose)
	}
}

// Level is the place of a cgroup in the hierarchy.
type Level string

// The levels.
const (
	AtContainer Level = "container"
	AtPod       Level = "pod"
	// AtNode is a cgroup above the pods, or the node's memory as a whole.
	AtNode Level = "node"
)

// Writer is a process that wrote a cgroup file. Its arguments are never read.
type Writer struct {
	// Program is the name that the kernel has for the process, which is at most 15 bytes.
	Program string `json:"program,omitempty"`
	// Unit is its systemd unit, unless it ran in a pod.
	Unit string `json:"unit,omitempty"`
	// Pod is NAMESPACE/NAME, or the UID of a pod whose name is not known.
	Pod string `json:"pod,omitempty"`
	// Unknown says why the process could not be named.
	Unknown string `json:"unknown,omitempty"`
}

// String names the writer, as in "sh in tune.service".
func (w Writer) String() string {
	switch {
	case w.Unknown != "":
		return "an unknown process (" + w.Unknown + ")"
	case w.Pod != "":
		return w.Program + " in pod " + w.Pod
	case w.Unit != "":
		return w.Program + " in " + w.Unit
	default:
		return w.Program
	}
}

// PodHistory is what the agent has seen happen to one pod in the last 24 hours. The pod may have been deleted.
type PodHistory struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Dropped counts the older changes for which there was no room.
	Dropped int `json:"dropped,omitempty"`
	// Changes is ordered oldest first. They do not repeat the pod's name and UID.
	Changes []Change `json:"changes"`
}
