package report

import "k8s.io/apimachinery/pkg/types"

// Outcome is how a repair went.
type Outcome string

// The outcomes.
const (
	// Planned is a repair that a dry run would make.
	Planned Outcome = "Planned"
	// Refused is one that would not be safe.
	Refused  Outcome = "Refused"
	Repaired Outcome = "Repaired"
	Failed   Outcome = "Failed"
)

// Repair is the applying again of one container's resources.
type Repair struct {
	Namespace   string    `json:"namespace"`
	Pod         string    `json:"pod"`
	UID         types.UID `json:"uid"`
	Container   string    `json:"container"`
	ContainerID string    `json:"containerID"`
	Outcome     Outcome   `json:"outcome"`
	// Refusal is a stable CamelCase code for why a repair would not be safe.
	Refusal string `json:"refusal,omitempty"`
	Message string `json:"message,omitempty"`
}
