package actuals

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// EnforcedCondition is the pod condition that says whether the kernel enforces the spec of the condition's
// observedGeneration. It is the last thing that an agent said, and counts only while Status has the pod's node as Checked.
const EnforcedCondition corev1.PodConditionType = "actuary/Enforced"

// AgentSilent is the reason of a condition that the watchdog has turned from True to Unknown.
const AgentSilent Reason = "AgentSilent"

// Difference is a value in a pod's cgroups that is not the allocated one.
type Difference struct {
	// Container is empty for the pod's own cgroup.
	Container string `json:"container,omitempty"`
	// Field is as in a finding, such as memory.limit. Expected and Actual are quantities, "unlimited", or lists of CPUs.
	Field    string `json:"field"`
	Expected string `json:"expected"`
	Actual   string `json:"actual"`
	// KnownWriter names what the operator has declared to change the value.
	KnownWriter string `json:"knownWriter,omitempty"`
	// Flapping says that the value keeps changing.
	Flapping bool `json:"flapping,omitempty"`
}

// Differences is the list that ends the message of a False condition. It is all that a user with only the role edit has
// to tell whether a resize is safe.
type Differences struct {
	Values []Difference `json:"values"`
	// Omitted counts the values for which there was no room.
	Omitted int `json:"omitted,omitempty"`
}

// differencesLabel starts the list's line. JSON has no line break, so the last such line is always the agent's own.
const differencesLabel = "\nDiffers: "

// ErrNoDifferences means that a message has no list, as when an earlier release wrote it.
var ErrNoDifferences = errors.New("the condition does not list the values that differ")

// WithDifferences returns a message with the list at its end, in at most room bytes more.
func WithDifferences(message string, values []Difference, room int) string {
	for kept := len(values); ; kept-- {
		// Encoding text and numbers cannot fail.
		list, _ := json.Marshal(Differences{Values: append([]Difference{}, values[:kept]...), Omitted: len(values) - kept})
		if kept == 0 || len(differencesLabel)+len(list) <= room {
			return message + differencesLabel + string(list)
		}
	}
}

// ReadDifferences reads the list at the end of a condition's message.
func ReadDifferences(message string) (Differences, error) {
	start := strings.LastIndex(message, differencesLabel)
	if start < 0 {
		return Differences{}, ErrNoDifferences
	}
	var list Differences
	if err := json.Unmarshal([]byte(message[start+len(differencesLabel):]), &list); err != nil {
		return Differences{}, fmt.Errorf("%w: %w", ErrNoDifferences, err)
	}
	return list, nil
}

// WithoutDifferences returns the part of a condition's message that is for people.
func WithoutDifferences(message string) string {
	if start := strings.LastIndex(message, differencesLabel); start >= 0 {
		return message[:start]
	}
	return message
}
