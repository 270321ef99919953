// Package report has the result of checking a node, as `actuary verify -o json` prints it.
package report

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Version is the version of the format. Fields are added without changing it.
const Version = 1

// Report is the result of checking a node.
type Report struct {
	Version    int           `json:"version"`
	Node       string        `json:"node"`
	ObservedAt time.Time     `json:"observedAt"`
	State      actuals.State `json:"state"`
	// Severity is the worst finding's.
	Severity actuals.Severity `json:"severity"`
	// Unreadable names the layers that could not be read, in whole or in part, whatever the state.
	Unreadable []actuals.Layer `json:"unreadable"`
	// Findings is ordered worst first.
	Findings []Finding      `json:"findings"`
	Totals   actuals.Totals `json:"totals"`
	Limits   actuals.Limits `json:"limits"`
	// Rounding is what rounding adds to the containers' limits, summed over the node.
	Rounding actuals.Amounts `json:"rounding"`
	// ReplacementUnknown counts the pods that have that field set.
	ReplacementUnknown int      `json:"replacementUnknown"`
	Coverage           Coverage `json:"coverage"`
	NodeInfo           NodeInfo `json:"nodeInfo"`
	// Pods has every pod, and every orphan, ordered by namespace and name.
	Pods []Pod `json:"pods"`
	// NodeCgroups has kubepods and the QoS cgroups, in which the pods' requests compete.
	NodeCgroups []NodeCgroup `json:"nodeCgroups,omitempty"`
	// Changes has what has happened since the last report of a watch, oldest first.
	Changes []Change `json:"changes,omitempty"`
	// History has what the agent has seen in the last 24 hours, also of deleted pods, ordered by namespace, name and age.
	// A watch leaves it out. HistoryError says why it could not be read.
	History      []PodHistory `json:"history,omitempty"`
	HistoryError string       `json:"historyError,omitempty"`
}

// NodeCgroup is a cgroup above the pods.
type NodeCgroup struct {
	Path string `json:"path"`
	// Weight is its cpu.weight, and ExpectedWeight what kubelet's rule gives, or 0 if that is not known.
	Weight         int64 `json:"weight"`
	ExpectedWeight int64 `json:"expectedWeight,omitempty"`
}

// Coverage says how much of the node was compared with the kernel.
type Coverage struct {
	// Running is the number of running containers.
	Running int `json:"running"`
	// Checked is the number of those whose cgroup was compared.
	Checked int `json:"checked"`
}

// NodeInfo is what the node runs, as far as it could be read.
type NodeInfo struct {
	Kubelet      string          `json:"kubelet,omitempty"`
	Runtime      string          `json:"runtime,omitempty"`
	CgroupDriver string          `json:"cgroupDriver,omitempty"`
	Allocatable  actuals.Amounts `json:"allocatable,omitzero"`
}

// Field is the setting that a finding is about.
type Field string

// The fields. Huge pages have the name of their resource, such as hugepages-2Mi.
const (
	CPURequest    Field = "cpu.request"
	CPULimit      Field = "cpu.limit"
	MemoryRequest Field = "memory.request"
	MemoryLimit   Field = "memory.limit"
	MemoryHigh    Field = "memory.high"
	MemorySwap    Field = "memory.swap"
	CPUSet        Field = "cpuset"
)

// Finding is one difference between layers, or one thing that could not be checked.
type Finding struct {
	Reason   actuals.Reason   `json:"reason"`
	Severity actuals.Severity `json:"severity"`
	// Namespace, Pod and UID are empty in a finding about the node.
	Namespace string    `json:"namespace,omitempty"`
	Pod       string    `json:"pod,omitempty"`
	UID       types.UID `json:"uid,omitempty"`
	Container string    `json:"container,omitempty"`
	Field     Field     `json:"field,omitempty"`
	// Expected and Actual are Kubernetes quantities or "unlimited"; for a cpuset, lists of CPUs.
	Expected string `json:"expected,omitempty"`
	Actual   string `json:"actual,omitempty"`
	// Values has the same two with their units, for a program to compute with.
	Values Comparison `json:"values,omitzero"`
	// Disagrees is the first layer that departs from the one before it.
	Disagrees Stage `json:"disagrees,omitempty"`
	// ActualRange is set where a CPU request is known only from a weight. Actual is then its top.
	ActualRange *Range `json:"actualRange,omitempty"`
	// Layer is the layer that could not be read, in an Unverifiable finding.
	Layer actuals.Layer `json:"layer,omitempty"`
	// Since is when it began, where the node shows that, and otherwise when it was first seen.
	Since   time.Time `json:"since"`
	Message string    `json:"message"`
	// Cause is a stable CamelCase code, which docs/reasons.md lists. It is "Undetermined" unless the evidence shows one.
	Cause string `json:"cause,omitempty"`
	// Explanation words the cause, or says what is possible. Advice is the next step.
	Explanation string `json:"explanation,omitempty"`
	Advice      string `json:"advice,omitempty"`
	// Arithmetic leads from the allocation to what the cgroup file should hold, in a mismatch.
	Arithmetic string `json:"arithmetic,omitempty"`
	// KnownWriter names what the operator has declared to change this field. The finding is then only info.
	KnownWriter string `json:"knownWriter,omitempty"`
	// Flapping says that the value keeps changing. The finding then stays as it is until the value has settled.
	Flapping bool `json:"flapping,omitempty"`
	// Resize is set in the findings about a resize.
	Resize *Resize `json:"resize,omitempty"`
	// Evidence is from the cgroup of the container or pod, for findings above info.
	Evidence *Evidence `json:"evidence,omitempty"`
}

// Resize is the timing of an unfinished resize.
type Resize struct {
	// AgeSeconds counts from the finding's Since.
	AgeSeconds int64 `json:"ageSeconds"`
	// VPAEvictsAt is the earliest time at which VPA's InPlaceOrRecreate mode would evict the pod.
	VPAEvictsAt time.Time `json:"vpaEvictsAt"`
	// VPAManaged says that VPA has marked the pod as one that it manages. VPAEvictsAt means nothing otherwise.
	VPAManaged bool `json:"vpaManaged,omitempty"`
}

// Range is the CPU requests that give one weight.
type Range struct {
	Min actuals.Millicores `json:"min"`
	Max actuals.Millicores `json:"max"`
}

// Evidence is what a cgroup has used and suffered since it was made.
type Evidence struct {
	MemoryUsage actuals.Bytes `json:"memoryUsage"`
	// FileCache is the part of MemoryUsage that the kernel can drop.
	FileCache actuals.Bytes `json:"fileCache"`
	// SharedMemory is the part of MemoryUsage in tmpfs and shared memory, which a restart does not free.
	SharedMemory actuals.Bytes `json:"sharedMemory,omitzero"`
	OOMKills     int64         `json:"oomKills"`
	// MemoryHighEvents counts the times that processes were throttled for going above memory.high.
	MemoryHighEvents int64 `json:"memoryHighEvents,omitempty"`
	// ThrottledPeriods counts the Periods in which the cgroup ran out of CPU quota.
	Periods          int64 `json:"periods"`
	ThrottledPeriods int64 `json:"throttledPeriods"`
}
