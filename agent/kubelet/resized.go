package kubelet

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// mergedManager takes the place of the oldest writers once an object has had more than ten, and has no subresource.
// https://github.com/kubernetes/apimachinery/blob/v0.37.2/pkg/util/managedfields/internal/capmanagers.go
const mergedManager = "ancient-changes"

// memoryRequestField finds a memory request in the fields of an entry of managedFields.
var memoryRequestField = regexp.MustCompile(`"f:requests":\{("[^"]*":\{\},)*"f:memory"`)

// ResizeEntries returns as much of a pod's managedFields as tells whether it was resized, when, and in which request.
func ResizeEntries(pod *corev1.Pod) []metav1.ManagedFieldsEntry {
	var kept []metav1.ManagedFieldsEntry
	for _, entry := range pod.ManagedFields {
		if entry.Subresource != ResizeSubresource {
			continue
		}
		trimmed := metav1.ManagedFieldsEntry{Subresource: entry.Subresource, Time: entry.Time}
		if hasMemoryRequest(entry) {
			trimmed.FieldsV1 = metav1.NewFieldsV1(`{"f:requests":{"f:memory":{}}}`)
		}
		kept = append(kept, trimmed)
	}
	// One entry that is no resize shows that the API server keeps them for this pod.
	if pod.Generation > 1 && WasNeverResized(pod) {
		return []metav1.ManagedFieldsEntry{{Operation: metav1.ManagedFieldsOperationUpdate}}
	}
	return kept
}

// WasNeverResized reports whether managedFields shows that. Lifting a scheduling gate raises a pod's generation too.
func WasNeverResized(pod *corev1.Pod) bool {
	mayBeResize := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == ResizeSubresource || entry.Manager == mergedManager
	}
	return len(pod.ManagedFields) > 0 && !slices.ContainsFunc(pod.ManagedFields, mayBeResize)
}

// KeptItsMemoryRequests reports whether managedFields shows a resize, and none of a memory request.
func KeptItsMemoryRequests(pod *corev1.Pod) bool {
	return !LastResize(pod).IsZero() && !slices.ContainsFunc(pod.ManagedFields, hasMemoryRequest)
}

func hasMemoryRequest(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == ResizeSubresource && entry.FieldsV1 != nil && memoryRequestField.Match(entry.FieldsV1.GetRawBytes())
}
