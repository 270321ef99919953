package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PodStatuses is the subresource that has a pod's conditions.
const PodStatuses Resource = "pods/status"

type conditionPatch struct {
	Metadata struct {
		UID types.UID `json:"uid"`
	} `json:"metadata"`
	Status struct {
		Conditions []corev1.PodCondition `json:"conditions"`
	} `json:"status"`
}

// SetPodCondition adds or changes one condition, and returns the pod's new resource version. The other conditions
// stay. The UID makes the write fail if another pod has taken the name.
func (c *Client) SetPodCondition(ctx context.Context, pod types.NamespacedName, uid types.UID, condition corev1.PodCondition) (string, error) {
	var patch conditionPatch
	patch.Metadata.UID = uid
	patch.Status.Conditions = []corev1.PodCondition{condition}
	body, err := json.Marshal(patch)
	if err != nil {
		return "", fmt.Errorf("encoding the patch: %w", err)
	}
	request := c.rest.Patch(types.StrategicMergePatchType).Namespace(pod.Namespace).Resource(string(Pods)).Name(pod.Name).SubResource("status")
	return c.write(ctx, PodStatuses, request.Body(body))
}
