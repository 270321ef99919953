package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// longestOwnerChain is more than any known operator has between itself and its pods. It also ends a cycle.
const longestOwnerChain = 5

// Workload is an object that controls pods, itself or through others.
type Workload struct {
	// Name is as kubectl prints it, such as deployment/web.
	Name string
	// Template is nil if the object has none in a usual place.
	Template *corev1.PodTemplateSpec

	owner *metav1.OwnerReference
}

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

// Owners returns a pod's controller, then that one's controller, and so on, as far as the user may read them.
func (c *Cluster) Owners(ctx context.Context, pod *corev1.Pod) []*Workload {
	var chain []*Workload
	for reference := metav1.GetControllerOfNoCopy(pod); reference != nil && len(chain) < longestOwnerChain; {
		owner := c.owner(ctx, pod.Namespace, reference)
		if owner == nil {
			break
		}
		chain = append(chain, owner)
		reference = owner.owner
	}
	return chain
}

// TemplateOwner returns the highest of a pod's owners that has a template, or nil. That is the one that people edit.
func (c *Cluster) TemplateOwner(ctx context.Context, pod *corev1.Pod) *Workload {
	for _, owner := range slices.Backward(c.Owners(ctx, pod)) {
		if owner.Template != nil {
			return owner
		}
	}
	return nil
}

// owner reads an owner once, and returns nil if it cannot.
func (c *Cluster) owner(ctx context.Context, namespace string, reference *metav1.OwnerReference) *Workload {
	stored, _ := c.owners.LoadOrStore(reference.UID, sync.OnceValue(func() *Workload {
		mapper, err := c.discovery.ToRESTMapper()
		if err != nil {
			return nil
		}
		mapping, err := mapper.RESTMapping(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind())
		if err != nil {
			return nil
		}
		object, err := c.object(ctx, Target{Resource: mapping.Resource, Namespace: namespace, Name: reference.Name})
		if err != nil || object.GetUID() != reference.UID {
			return nil
		}
		name := strings.ToLower(reference.Kind) + "/" + reference.Name
		return &Workload{Name: name, Template: templateOf(object), owner: metav1.GetControllerOf(object)}
	}))
	read, _ := stored.(func() *Workload)
	return read()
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
func (c *Cluster) owns(ctx context.Context, workload *unstructured.Unstructured, pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	switch {
	case controller == nil:
		return false
	case controller.UID == workload.GetUID():
		return true
	case workload.GroupVersionKind() == appsv1.SchemeGroupVersion.WithKind("Deployment"):
		// A ReplicaSet's name is its Deployment's and then the hash of the template, which spares reading it:
		// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/controller/deployment/sync.go
		// One that the Deployment adopted has no hash, and there the selector decides.
		hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		return controller.Kind == "ReplicaSet" && (hash == "" || controller.Name == workload.GetName()+"-"+hash)
	default:
		return slices.ContainsFunc(c.Owners(ctx, pod), func(owner *Workload) bool { return owner.owner != nil && owner.owner.UID == workload.GetUID() })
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
