// Package report has the result of checking a node, as `actuary verify -o json` prints it.
package report

import (
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Version is the version of the format. Fields are added without changing it.
const Version = 1

// Report is the result of checking a node.
type Report struct {
	Version    int           `json:"version"`
	Node       string        `json:"node"`
	ObservedAt time.Time     `json:"observedAt"`
	Source     Source        `json:"source,omitempty"`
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
	ReplacementUnknown int              `json:"replacementUnknown"`
	Coverage           actuals.Coverage `json:"coverage"`
	NodeInfo           NodeInfo         `json:"nodeInfo"`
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

// NodeInfo is what the node runs, as far as it could be read.
type NodeInfo struct {
	Kubelet      string          `json:"kubelet,omitempty"`
	Runtime      string          `json:"runtime,omitempty"`
	CgroupDriver string          `json:"cgroupDriver,omitempty"`
	Allocatable  actuals.Amounts `json:"allocatable,omitzero"`
	// KubeletIsNewer says that kubelet is of a later release than Actuary knows. A value that kubelet chose is then no fault.
	KubeletIsNewer bool `json:"kubeletIsNewer,omitempty"`
	// PageSize is what the kernel rounds memory to.
	PageSize actuals.Bytes `json:"pageSize,omitzero"`
}
