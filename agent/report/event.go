package report

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
)

// findingKey is the annotation of an Event that has its finding as JSON.
const findingKey = "actuary/finding"

// AttachTo gives an Event the finding that it tells of, so that a program need not read its message.
func (f *Finding) AttachTo(event *corev1.Event) {
	// Encoding cannot fail, as a finding has only strings, numbers and times of our own making.
	data, _ := json.Marshal(f)
	event.Annotations = map[string]string{findingKey: string(data)}
}

// FindingOf returns the finding that is attached to an Event, and reports false if there is none about the Event's pod.
// Whoever may create Events in the namespace can have written it.
func FindingOf(event *corev1.Event) (Finding, bool) {
	var finding Finding
	err := json.Unmarshal([]byte(event.Annotations[findingKey]), &finding)
	return finding, err == nil && finding.UID == event.InvolvedObject.UID && string(finding.Reason) == event.Reason
}
