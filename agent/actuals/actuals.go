// Package actuals reads the annotations that Actuary publishes on each Node.
//
// It is meant for autoscalers and other controllers, and imports only apimachinery and core/v1.
package actuals

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// The Node annotations.
const (
	// ActualsKey holds Actuals as JSON.
	ActualsKey = "actuary/actuals"
	// StateKey repeats Actuals.State, for kubectl's custom columns.
	StateKey = "actuary/state"
	// ValidUntilKey repeats Actuals.ValidUntil, in RFC 3339.
	ValidUntilKey = "actuary/valid-until"
)

// The annotations of a hold.
const (
	// HoldKey is on the Node. It has the reason, since and until of the hold, and marks AutoscalerHoldKey as Actuary's.
	HoldKey = "actuary/hold"
	// AutoscalerHoldKey is on the Node, and is Cluster Autoscaler's own.
	AutoscalerHoldKey = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	// KarpenterHoldKey is on the agent's pod, and is Karpenter's own.
	KarpenterHoldKey = "karpenter.sh/do-not-disrupt"
	// ReleaseKey is on the Node. It is the controller's grant, which tells the agent to drop its hold until the grant expires.
	ReleaseKey = "actuary/release"
)

// PlaceholderLabel is on each pod that the controller makes to reserve what the scheduler does not count.
const PlaceholderLabel = "actuary/placeholder"

// Version is the version of the format. Fields are added without changing it.
const Version = 1

// Actuals is what the agent last published about its node.
type Actuals struct {
	Version    int       `json:"version"`
	ObservedAt time.Time `json:"observedAt"`
	// ValidUntil is when the figures expire, unless the agent renews them.
	ValidUntil time.Time `json:"validUntil"`
	// Watchdog says that the install has a watchdog. The state then counts only while the watchdog's Status lists the node.
	Watchdog   bool     `json:"watchdog,omitempty"`
	State      State    `json:"state"`
	Severity   Severity `json:"severity"`
	Unreadable []Layer  `json:"unreadable"`
	// Message is the worst finding about the node as a whole, such as why its state is Unknown.
	Message string `json:"message,omitempty"`
	Totals  Totals `json:"totals"`
	Limits  Limits `json:"limits"`
	// Rounding is what rounding adds to the containers' limits, summed over the node. It is negative for memory.
	Rounding Amounts `json:"rounding"`
	// ReplacementUnknown counts the pods whose size at creation is not known, and which Totals.Replacement takes as they are.
	ReplacementUnknown int `json:"replacementUnknown,omitempty"`
	// Coverage is left out if no container runs, and by agents that are older than the field.
	Coverage Coverage `json:"coverage,omitzero"`
	// KubeletIsNewer says that kubelet is of a later release than the agent knows. A value that kubelet chose is then no fault.
	KubeletIsNewer bool `json:"kubeletIsNewer,omitempty"`
	// Hold is nil unless the agent holds the node, or would but for a dry run or a release.
	Hold *Hold `json:"hold,omitempty"`
	// Generations has the metadata.generation that the figures are for, of each pod whose spec has changed since it was
	// created and whose replacement is known. The key is the first 8 characters of the pod's UID. It is nil if the agent
	// is older than the field.
	Generations map[string]int64 `json:"generations,omitzero"`
	// Counts has the number of findings for each reason, including those of omitted pods.
	Counts map[Reason]int `json:"counts"`
	// Pods has the pods that differ by more than rounding, worst first.
	Pods []Pod `json:"pods"`
	// Omitted is the number of such pods that did not fit.
	Omitted int `json:"omitted"`
}

// Coverage says how much of the node was compared with the kernel.
type Coverage struct {
	// Running is the number of running containers.
	Running int `json:"running"`
	// Checked is the number of those whose cgroup was compared.
	Checked int `json:"checked"`
}

// Amounts is an amount of each resource.
type Amounts struct {
	CPU    Millicores `json:"cpu"`
	Memory Bytes      `json:"memory"`
}

// Add returns the sum for each resource.
func (a Amounts) Add(b Amounts) Amounts {
	return Amounts{CPU: a.CPU + b.CPU, Memory: a.Memory + b.Memory}
}

// Max returns the larger amount for each resource.
func (a Amounts) Max(b Amounts) Amounts {
	return Amounts{CPU: max(a.CPU, b.CPU), Memory: max(a.Memory, b.Memory)}
}

// Totals is requests, counted five ways, for a pod or summed over a node.
type Totals struct {
	// Spec is what is asked for.
	Spec Amounts `json:"spec"`
	// Scheduler is what kube-scheduler counts.
	Scheduler Amounts `json:"scheduler"`
	// Actual is what is held now.
	Actual Amounts `json:"actual"`
	// Corrected is, pod by pod, the larger of Scheduler and Actual. It is always safe to pack by.
	Corrected Amounts `json:"corrected"`
	// Replacement is, pod by pod, the larger of Corrected and what a re-created pod is known to ask for.
	Replacement Amounts `json:"replacement"`
}

// Limits sums the limits of a node's containers.
type Limits struct {
	Allocated Amounts `json:"allocated"`
	Enforced  Amounts `json:"enforced"`
	// Unlimited counts the containers that Enforced leaves out, as no limit holds them.
	Unlimited ContainerCounts `json:"unlimited"`
}

// ContainerCounts is a number of containers for each resource.
type ContainerCounts struct {
	CPU    int `json:"cpu"`
	Memory int `json:"memory"`
}

// Resources is the requests and limits of a pod or container at one layer.
type Resources struct {
	Requests Values `json:"requests,omitzero"`
	Limits   Values `json:"limits,omitzero"`
}

// Values is a Value for each resource.
type Values struct {
	CPU    Value[Millicores] `json:"cpu,omitzero"`
	Memory Value[Bytes]      `json:"memory,omitzero"`
}

// Pod is a pod that differs by more than rounding.
type Pod struct {
	UID types.UID `json:"uid"`
	// Namespace and Name come only from earlier releases. Everyone who can read Nodes could read them.
	Namespace string   `json:"namespace,omitempty"`
	Name      string   `json:"name,omitempty"`
	Severity  Severity `json:"severity"`
	// Reasons is ordered worst first.
	Reasons   []Reason  `json:"reasons"`
	Since     time.Time `json:"since"`
	Allocated Resources `json:"allocated,omitzero"`
	Actual    Resources `json:"actual,omitzero"`
	// Corrected is the pod's part of the total of that name.
	Corrected Amounts `json:"corrected"`
	// Replacement is likewise. It is left out unless it is more than Corrected.
	Replacement Amounts `json:"replacement,omitzero"`
	// Containers has the containers that differ by more than rounding.
	Containers []Container `json:"containers,omitempty"`
}

// Container is a container that differs by more than rounding.
type Container struct {
	Name      string    `json:"name"`
	Allocated Resources `json:"allocated,omitzero"`
	// Actual has the effective limits: the lowest from the container's cgroup up to the root.
	Actual Resources `json:"actual,omitzero"`
}
