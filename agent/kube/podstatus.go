package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

// The agent writes to a pod only by an update of pods/status, as any other right to write would let it read the pods of
// other nodes. The API server refuses a patch that does not decode by quoting the whole patched pod, and an update of the pod
// itself by quoting how the spec differs. Both come before the admission policy.
// https://github.com/kubernetes/apiserver/blob/v0.37.2/pkg/endpoints/handlers/patch.go (applyPatchToCurrentObject)
//
// An update replaces the whole status. So all that is not changed goes back as it came, with the fields of later releases.

// rawObject is a JSON object whose fields have not been decoded.
type rawObject map[string]json.RawMessage

// decodeField leaves into as it is if the field is missing.
func decodeField[T any](object rawObject, name string, into *T) error {
	if raw, isSet := object[name]; isSet && json.Unmarshal(raw, into) != nil {
		// The decoder's own error may quote the pod.
		return fmt.Errorf("the pod's %s does not decode", name)
	}
	return nil
}

// editField changes one field of the pod's metadata or status.
func editField[T any](pod rawObject, outer, name string, edit func(T) T) (err error) {
	object := rawObject{}
	var value T
	if err := errors.Join(decodeField(pod, outer, &object), decodeField(object, name, &value)); err != nil {
		return err
	}
	if object == nil {
		return fmt.Errorf("the pod's %s is null", outer)
	}
	if object[name], err = json.Marshal(edit(value)); err != nil {
		return err
	}
	pod[outer], err = json.Marshal(object)
	return err
}

// SetPodCondition adds or changes one condition, and returns the pod's new resource version. The other conditions
// stay. If another pod has taken the name, the pod with the UID is not found.
func (c *Client) SetPodCondition(ctx context.Context, name types.NamespacedName, uid types.UID, condition corev1.PodCondition) (version string, err error) {
	encoded, err := json.Marshal(condition)
	if err != nil {
		return "", fmt.Errorf("encoding the condition: %w", err)
	}
	hasItsType := func(raw json.RawMessage) bool {
		var stored struct{ Type corev1.PodConditionType }
		return json.Unmarshal(raw, &stored) == nil && stored.Type == condition.Type
	}
	set := func(conditions []json.RawMessage) []json.RawMessage {
		index := slices.IndexFunc(conditions, hasItsType)
		if index < 0 {
			return append(conditions, encoded)
		}
		conditions[index] = encoded
		return conditions
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		version, err = c.updateStatus(ctx, PodStatuses, name, func(pod rawObject) error {
			var metadata struct{ UID types.UID }
			if decodeField(pod, "metadata", &metadata) != nil || metadata.UID != uid {
				return podNotFound(name)
			}
			return editField(pod, "status", "conditions", set)
		})
		return err
	})
	return version, err
}

// AnnotatePod changes a pod's annotations, and returns its new resource version. It fails with a conflict unless the pod
// is still at ifVersion.
func (c *Client) AnnotatePod(ctx context.Context, name types.NamespacedName, change Annotations, ifVersion string) (string, error) {
	annotate := func(stored Annotations) Annotations {
		merged := Annotations{}
		maps.Copy(merged, stored)
		maps.Copy(merged, change)
		maps.DeleteFunc(merged, func(_ string, value *string) bool { return value == nil })
		return merged
	}
	return c.updateStatus(ctx, Pods, name, func(pod rawObject) error {
		if err := editField(pod, "metadata", "resourceVersion", func(string) string { return ifVersion }); err != nil {
			return err
		}
		return editField(pod, "metadata", "annotations", annotate)
	})
}

// updateStatus reads a pod, edits it and sends it back. OnWrite learns of it as a write of counted.
func (c *Client) updateStatus(ctx context.Context, counted Resource, name types.NamespacedName, edit func(rawObject) error) (string, error) {
	pod, err := c.wholePod(ctx, name)
	if err == nil {
		err = edit(pod)
	}
	var body []byte
	if err == nil {
		body, err = json.Marshal(pod)
	}
	if err != nil {
		c.wrote(counted, err)
		return "", c.explain(err)
	}
	request := c.rest.Put().Namespace(name.Namespace).Resource(string(Pods)).Name(name.Name).SubResource("status")
	return c.write(ctx, counted, request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}

// wholePod has the pod's environment too, so it must go nowhere but back to the API server.
func (c *Client) wholePod(ctx context.Context, name types.NamespacedName) (rawObject, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := c.podRequest(name).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw()
	var list struct{ Items []rawObject }
	if json.Unmarshal(data, &list) != nil {
		// The decoder's own error may quote the pod.
		return nil, errors.New("the answer is not a list of pods")
	}
	if len(list.Items) == 0 || list.Items[0] == nil {
		return nil, podNotFound(name)
	}
	// The items of a list do not name their kind.
	pod := list.Items[0]
	pod["apiVersion"] = json.RawMessage(`"v1"`)
	pod["kind"] = json.RawMessage(`"Pod"`)
	return pod, nil
}

func podNotFound(name types.NamespacedName) error {
	return apierrors.NewNotFound(corev1.Resource(string(Pods)), name.Name)
}
