package actuals_test

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// A pod was created with 6 CPUs and shrunk to 200m. An autoscaler that moves it must find room for 6.
func ExampleFor() {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-1", Annotations: map[string]string{actuals.ActualsKey: `{
		"version": 1, "state": "OK", "validUntil": "2026-01-01T12:25:00Z",
		"pods": [{"uid": "1234", "reasons": ["Shrunk"], "corrected": {"cpu": "200m"}, "replacement": {"cpu": "6"}}]}`}}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "1234"}, Spec: corev1.PodSpec{NodeName: "node-1", Containers: []corev1.Container{{
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200m")}},
	}}}}

	for _, minute := range []int{10, 30} {
		figures, err := actuals.For(node, pod, time.Date(2026, 1, 1, 12, minute, 0, 0, time.UTC))
		fmt.Println(figures.Corrected.CPU, figures.Replacement.CPU, figures.Fresh, err)
	}
	// Output:
	// 200m 6 true <nil>
	// 200m 200m false <nil>
}
