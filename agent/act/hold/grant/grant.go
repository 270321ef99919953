// Package grant is the value of the Node annotation actuary/release, which the controller writes and the agent obeys.
package grant

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Ending is how a grant ended.
type Ending string

// The endings.
const (
	// Expired means that no autoscaler removed the node in time.
	Expired Ending = "Expired"
	// Withdrawn means that the node's pods may no longer fit on the others.
	Withdrawn Ending = "Withdrawn"
	// Added is no grant at all. It marks a node that a release caused to be added, and which gets none before Until.
	Added Ending = "Added"
)

// Grant tells a node's agent to drop its hold for a time. The zero Grant is none.
type Grant struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Ended is set once the controller has ended the grant. The annotation stays, so that other nodes get the next turn.
	Ended Ending `json:"ended,omitempty"`
	// Expiries counts the node's grants that no autoscaler used.
	Expiries int `json:"expiries,omitempty"`
}

// On returns the grant on a node, and whether the annotation is there. A damaged one gives the zero Grant.
func On(node *corev1.Node) (Grant, bool) {
	text, present := node.Annotations[actuals.ReleaseKey]
	var grant Grant
	if err := json.Unmarshal([]byte(text), &grant); err != nil {
		return Grant{}, present
	}
	return grant, present
}

// InForce reports whether the agent should not hold its node now.
func (g Grant) InForce(now time.Time) bool { return g.Ended == "" && now.Before(g.Until) }

// String returns the annotation's value.
func (g Grant) String() string {
	// Encoding fails only for a year beyond 9999.
	text, _ := json.Marshal(g)
	return string(text)
}
