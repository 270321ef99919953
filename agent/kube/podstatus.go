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

// editField decodes one field of an object, which may be missing, and puts it back after an edit.
func editField[T any](object rawObject, name string, edit func(*T) error) (err error) {
	var value T
	if raw, isSet := object[name]; isSet && json.Unmarshal(raw, &value) != nil {
		// The decoder's own error may quote the pod.
		return fmt.Errorf("the pod's %s does not decode", name)
	}
	if err := edit(&value); err != nil {
		return err
	}
	object[name], err = json.Marshal(value)
	return err
}

// editInner is editField for a field of the pod's metadata or status.
func editInner[T any](pod rawObject, outer, name string, edit func(*T) error) error {
	return editField(pod, outer, func(object *rawObject) error {
		if *object == nil {
			*object = rawObject{}
		}
		return editField(*object, name, edit)
	})
}

// SetPodCondition adds or changes one condition, and returns the pod's new resource version. The other conditions
// stay. If another pod has taken the name, the pod with the UID is not found.
func (c *Client) SetPodCondition(ctx context.Context, name types.NamespacedName, uid types.UID, condition corev1.PodCondition) (version string, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		version, err = c.updateStatus(ctx, PodStatuses, name, func(pod rawObject) error {
			var metadata struct{ UID types.UID }
			if json.Unmarshal(pod["metadata"], &metadata) != nil || metadata.UID != uid {
				return podNotFound(name)
			}
			return editInner(pod, "status", "conditions", func(conditions *[]json.RawMessage) error { return setCondition(conditions, condition) })
		})
		return err
	})
	return version, err
}

func setCondition(conditions *[]json.RawMessage, condition corev1.PodCondition) error {
	encoded, err := json.Marshal(condition)
	index := slices.IndexFunc(*conditions, func(raw json.RawMessage) bool {
		var stored struct{ Type corev1.PodConditionType }
		return json.Unmarshal(raw, &stored) == nil && stored.Type == condition.Type
	})
	if index < 0 {
		*conditions = append(*conditions, encoded)
	} else {
		(*conditions)[index] = encoded
	}
	return err
}

// AnnotatePod changes a pod's annotations, and returns its new resource version. It fails with a conflict unless the pod
// is still at ifVersion.
func (c *Client) AnnotatePod(ctx context.Context, name types.NamespacedName, change Annotations, ifVersion string) (string, error) {
	setVersion := func(version *string) error {
		*version = ifVersion
		return nil
	}
	annotate := func(annotations *Annotations) error {
		merged := Annotations{}
		maps.Copy(merged, *annotations)
		maps.Copy(merged, change)
		maps.DeleteFunc(merged, func(_ string, value *string) bool { return value == nil })
		*annotations = merged
		return nil
	}
	return c.updateStatus(ctx, Pods, name, func(pod rawObject) error {
		return errors.Join(editInner(pod, "metadata", "resourceVersion", setVersion), editInner(pod, "metadata", "annotations", annotate))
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
