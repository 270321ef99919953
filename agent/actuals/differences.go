package actuals

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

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

// IsAbout reports whether two differences are about the same value.
func (d Difference) IsAbout(other Difference) bool {
	return d.Container == other.Container && d.Field == other.Field
}

// RaisedMemoryLimit returns the kernel's memory limit, if that is above the allocated one. A limit that keeps changing or
// cannot be read may be anything, and so is unlimited.
func (d Difference) RaisedMemoryLimit() (Value[Bytes], bool) {
	if d.Field != "memory.limit" {
		return Value[Bytes]{}, false
	}
	var expected, actual Value[Bytes]
	err := errors.Join(expected.UnmarshalText([]byte(d.Expected)), actual.UnmarshalText([]byte(d.Actual)))
	if err != nil || actual.IsAbsent() || expected.IsAbsent() || d.Flapping {
		return Unlimited[Bytes](), true
	}
	return actual, expected.Less(actual)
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
