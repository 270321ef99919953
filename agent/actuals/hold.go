package actuals

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Autoscaler is one that a node can be held against. Later releases may add others.
type Autoscaler string

// The autoscalers.
const (
	Karpenter         Autoscaler = "karpenter"
	ClusterAutoscaler Autoscaler = "cluster-autoscaler"
)

// Hold says that the agent keeps autoscalers from removing its node.
type Hold struct {
	Against []Autoscaler `json:"against"`
	// Reason is Shrunk. Later releases may add others.
	Reason Reason `json:"reason"`
	// Extra is how much more than now the pods would ask for if they were created again.
	Extra Amounts `json:"extra"`
	// Pods has the pods that cause the hold, the largest part of Extra first.
	Pods []PodName `json:"pods"`
	// Omitted is the number of such pods that are left out.
	Omitted int       `json:"omitted,omitempty"`
	Since   time.Time `json:"since"`
	// Until is when the hold ends, even if its cause does not.
	Until time.Time `json:"until"`
	// DryRun says that the hold is only decided: no autoscaler sees it.
	DryRun bool `json:"dryRun,omitempty"`
	// Released says that the hold is lifted for as long as the controller's grant in ReleaseKey lasts.
	Released bool `json:"released,omitempty"`
}

// PodName identifies a pod by its UID. Earlier releases gave its namespace and name instead.
type PodName struct {
	UID       types.UID `json:"uid,omitempty"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name,omitempty"`
}
