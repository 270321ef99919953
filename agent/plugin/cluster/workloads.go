package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// longestOwnerChain is more than any known operator has between itself and its pods. It also ends a cycle.
const longestOwnerChain = 5

// Workload is an object that controls pods, itself or through others.
type Workload struct {
	// Name is as kubectl prints it, such as deployment/web.
	Name string
	// Template is nil if the object has none in a usual place.
	Template *corev1.PodTemplateSpec
	Kind     schema.GroupKind

	object *unstructured.Unstructured
}

// Owners is a pod's controller, then that one's controller, and so on.
type Owners struct {
	Chain []*Workload
	// Unread is the next one, if that has gone or the user may not read it.
	Unread *metav1.OwnerReference
}

// WithTemplate returns the highest owner that has a template, or nil. That is the one that people edit.
func (o Owners) WithTemplate() *Workload {
	for _, owner := range slices.Backward(o.Chain) {
		if owner.Template != nil {
			return owner
		}
	}
	return nil
}

// Nearest returns only the pod's own controller.
func (o Owners) Nearest() Owners { return Owners{Chain: o.Chain[:min(1, len(o.Chain))]} }

func (c *Cluster) object(ctx context.Context, target Target) (*unstructured.Unstructured, error) {
	return c.dynamic.Resource(target.Resource).Namespace(target.Namespace).Get(ctx, target.Name, metav1.GetOptions{})
}

func templateOf(object *unstructured.Unstructured) *corev1.PodTemplateSpec {
	for _, path := range [][]string{{"spec", "template"}, {"spec", "jobTemplate", "spec", "template"}} {
		var template corev1.PodTemplateSpec
		content, _, _ := unstructured.NestedMap(object.Object, path...)
		if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &template) == nil && len(template.Spec.Containers) > 0 {
			return &template
		}
	}
	return nil
}

// OwnersOf reads a pod's owners, each of them once. A read that fails is an error, and never the end of the chain.
func (c *Cluster) OwnersOf(ctx context.Context, pod *corev1.Pod) (Owners, error) {
	var owners Owners
	for reference := metav1.GetControllerOfNoCopy(pod); reference != nil && len(owners.Chain) < longestOwnerChain; {
		stored, _ := c.owners.LoadOrStore(reference.UID, sync.OnceValues(func() (*Workload, error) { return c.readOwner(ctx, pod.Namespace, reference) }))
		read, _ := stored.(func() (*Workload, error))
		owner, err := read()
		if err != nil {
			c.owners.Delete(reference.UID)
			return Owners{}, fmt.Errorf("reading %s %s/%s: %w", reference.Kind, pod.Namespace, reference.Name, err)
		}
		if owner == nil {
			owners.Unread = reference
			break
		}
		owners.Chain = append(owners.Chain, owner)
		reference = metav1.GetControllerOf(owner.object)
	}
	return owners, nil
}

// readOwner returns nil for an owner that has gone, or that the user may not read.
func (c *Cluster) readOwner(ctx context.Context, namespace string, reference *metav1.OwnerReference) (*Workload, error) {
	mapper, err := c.discovery.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
	mapping, err := mapper.RESTMapping(kind)
	// Only a custom kind can be gone. One of Kubernetes' own is missing only where discovery has failed.
	if meta.IsNoMatchError(err) && !scheme.Scheme.Recognizes(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	object, err := c.object(ctx, Target{Resource: mapping.Resource, Namespace: namespace, Name: reference.Name})
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err), err == nil && object.GetUID() != reference.UID:
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return &Workload{Name: strings.ToLower(kind.Kind) + "/" + reference.Name, Template: templateOf(object), Kind: kind, object: object}, nil
	}
}

// ForgetOwners has the owners read again, for a command that follows changes.
func (c *Cluster) ForgetOwners() { c.owners.Clear() }

// podSelectorOf returns "" for an object that has no selector, such as a CronJob.
func podSelectorOf(object *unstructured.Unstructured) (string, error) {
	if set, isSet, err := unstructured.NestedStringMap(object.Object, "spec", "selector"); isSet && err == nil {
		return labels.Set(set).String(), nil
	}
	content, hasSelector, _ := unstructured.NestedMap(object.Object, "spec", "selector")
	if !hasSelector {
		return "", nil
	}
	var spec metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, &spec); err != nil {
		return "", fmt.Errorf("spec.selector: %w", err)
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	if err != nil {
		return "", fmt.Errorf("spec.selector: %w", err)
	}
	return selector.String(), nil
}

// owns reports whether a pod is a workload's. Its selector alone can match the pods of others too.
func (c *Cluster) owns(ctx context.Context, workload *unstructured.Unstructured, pod *corev1.Pod) (bool, error) {
	controller := metav1.GetControllerOfNoCopy(pod)
	switch {
	case controller == nil:
		return false, nil
	case controller.UID == workload.GetUID():
		return true, nil
	case workload.GroupVersionKind() == appsv1.SchemeGroupVersion.WithKind("Deployment"):
		// A ReplicaSet's name is its Deployment's and then the hash of the template, which spares reading it:
		// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/controller/deployment/sync.go
		// One that the Deployment adopted has no hash, and there the selector decides.
		hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		return controller.Kind == "ReplicaSet" && (hash == "" || controller.Name == workload.GetName()+"-"+hash), nil
	default:
		owners, err := c.OwnersOf(ctx, pod)
		return slices.ContainsFunc(owners.Chain, func(owner *Workload) bool { return metav1.IsControlledBy(owner.object, workload) }), err
	}
}

// replicasOf returns how many pods a workload should have, or 0 if it does not say.
func replicasOf(object *unstructured.Unstructured) int {
	replicas, _, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
	onNodes, _, _ := unstructured.NestedInt64(object.Object, "status", "desiredNumberScheduled")
	return int(max(replicas, onNodes))
}

// controllerLags reports whether a workload's controller has yet to see its latest spec.
func controllerLags(object *unstructured.Unstructured) bool {
	observed, isReported, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	alwaysReports := object.GroupVersionKind().Group == appsv1.GroupName || object.GetKind() == "ReplicationController"
	return (isReported || alwaysReports) && observed < object.GetGeneration()
}
