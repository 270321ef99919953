package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

// The agent writes to a pod only by an update of pods/status, as any other right to write would let it read the pods of
// other nodes. The API server refuses a patch that does not decode by quoting the whole patched pod, and an update of the pod
// itself by quoting how the spec differs. Both come before the admission policy.
// https://github.com/kubernetes/apiserver/blob/v0.37.2/pkg/endpoints/handlers/patch.go (applyPatchToCurrentObject)
//
// An update replaces the whole status. So the pod is read and sent untyped, which keeps the fields of later releases.

// SetPodCondition adds or changes one condition, and returns the pod's new resource version. The other conditions
// stay. If another pod has taken the name, the pod with the UID is not found.
func (c *Client) SetPodCondition(ctx context.Context, name types.NamespacedName, uid types.UID, condition corev1.PodCondition) (version string, err error) {
	untyped, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&condition)
	if err != nil {
		return "", fmt.Errorf("encoding the condition: %w", err)
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		version, err = c.updateStatus(ctx, PodStatuses, name, func(pod *unstructured.Unstructured) error {
			if pod.GetUID() != uid {
				return podNotFound(name)
			}
			return setCondition(pod, untyped)
		})
		return err
	})
	return version, err
}

func setCondition(pod *unstructured.Unstructured, condition map[string]any) error {
	conditions, _, err := unstructured.NestedSlice(pod.Object, "status", "conditions")
	if err != nil {
		return err
	}
	index := slices.IndexFunc(conditions, func(stored any) bool {
		fields, _ := stored.(map[string]any)
		return fields["type"] == condition["type"]
	})
	if index < 0 {
		conditions = append(conditions, condition)
	} else {
		conditions[index] = condition
	}
	return unstructured.SetNestedSlice(pod.Object, conditions, "status", "conditions")
}

// AnnotatePod changes a pod's annotations, and returns its new resource version. It fails with a conflict unless the pod
// is still at ifVersion.
func (c *Client) AnnotatePod(ctx context.Context, name types.NamespacedName, change Annotations, ifVersion string) (string, error) {
	return c.updateStatus(ctx, Pods, name, func(pod *unstructured.Unstructured) error {
		pod.SetResourceVersion(ifVersion)
		for key, value := range change {
			if value == nil {
				unstructured.RemoveNestedField(pod.Object, "metadata", "annotations", key)
			} else if err := unstructured.SetNestedField(pod.Object, *value, "metadata", "annotations", key); err != nil {
				return err
			}
		}
		return nil
	})
}

// updateStatus reads a pod, edits it and sends it back. OnWrite learns of it as a write of counted.
func (c *Client) updateStatus(ctx context.Context, counted Resource, name types.NamespacedName, edit func(*unstructured.Unstructured) error) (string, error) {
	pod, err := c.wholePod(ctx, name)
	if err == nil {
		err = edit(pod)
	}
	var body []byte
	if err == nil {
		body, err = json.Marshal(pod.Object)
	}
	if err != nil {
		c.wrote(counted, err)
		return "", c.explain(err)
	}
	request := c.rest.Put().Namespace(name.Namespace).Resource(string(Pods)).Name(name.Name).SubResource("status")
	return c.write(ctx, counted, request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}

// wholePod has the pod's environment too, so it must go nowhere but back to the API server.
func (c *Client) wholePod(ctx context.Context, name types.NamespacedName) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := c.podRequest(name).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw()
	var list unstructured.UnstructuredList
	if list.UnmarshalJSON(data) != nil {
		// The decoder's own error may quote the pod.
		return nil, errors.New("the answer is not a list of pods")
	}
	if len(list.Items) == 0 {
		return nil, podNotFound(name)
	}
	return &list.Items[0], nil
}

func podNotFound(name types.NamespacedName) error {
	return apierrors.NewNotFound(corev1.Resource(string(Pods)), name.Name)
}
