package cluster

import (
	"context"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// mostOwnerReads is how many owners of one kind are read one by one. Beyond that, a list of the kind is quicker.
const mostOwnerReads = 10

// TemplateSizes has the requests and limits that a template gives each container, by its name.
type TemplateSizes map[string]actuals.Resources

// Templates finds the template of each of many pods, with few requests. It is only for showing: an owner that cannot be
// read counts as none. It is safe for concurrent use.
type Templates struct {
	cluster *Cluster
	// namespace is the one that is listed, or "" for all.
	namespace string

	mu     sync.Mutex
	owners map[ownerName]templateOwner
	kinds  map[schema.GroupKind]*ownerKind
}

type ownerName struct {
	kind            schema.GroupKind
	namespace, name string
}

// templateOwner is the little that is kept of an owner. It is zero for one that could not be read.
type templateOwner struct {
	uid        types.UID
	sizes      TemplateSizes
	controller *metav1.OwnerReference
}

type ownerKind struct {
	resource schema.GroupVersionResource
	// reads counts the single reads, and refusals those that were forbidden.
	reads, refusals int
	// isDone says that a further read would find nothing.
	isDone bool
}

// Templates returns a Templates for the selected pods, which has read nothing yet.
func (s *Selected) Templates() *Templates {
	t := &Templates{cluster: s.Cluster, namespace: s.Selection.Namespace, owners: map[ownerName]templateOwner{}, kinds: map[schema.GroupKind]*ownerKind{}}
	for _, target := range s.Targets {
		if target.Namespace != t.namespace {
			t.namespace = corev1.NamespaceAll
		}
	}
	return t
}

// HasListed reports whether the owners were so many that reading them again would take a list.
func (t *Templates) HasListed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, kind := range t.kinds {
		if kind.reads > mostOwnerReads {
			return true
		}
	}
	return false
}

// Of returns the sizes of the highest of a pod's owners that has a template, or nil. That is the one that people edit.
func (t *Templates) Of(ctx context.Context, pod *corev1.Pod) (sizes TemplateSizes) {
	t.mu.Lock()
	defer t.mu.Unlock()
	reference := metav1.GetControllerOfNoCopy(pod)
	// A Deployment keeps ten old ReplicaSets, so a list of those is worth sparing. See owns for their names.
	if reference != nil && reference.Kind == "ReplicaSet" {
		name, hasHash := strings.CutSuffix(reference.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		deployment := &metav1.OwnerReference{APIVersion: reference.APIVersion, Kind: "Deployment", Name: name}
		if hasHash && t.owner(ctx, pod.Namespace, deployment).sizes != nil {
			reference = deployment
		}
	}
	for depth := 0; reference != nil && depth < longestOwnerChain; depth++ {
		owner := t.owner(ctx, pod.Namespace, reference)
		if reference.UID != "" && reference.UID != owner.uid {
			break
		}
		if owner.sizes != nil {
			sizes = owner.sizes
		}
		reference = owner.controller
	}
	return sizes
}

func (t *Templates) owner(ctx context.Context, namespace string, reference *metav1.OwnerReference) templateOwner {
	name := ownerName{schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind(), namespace, reference.Name}
	kind := t.kind(name.kind)
	if owner, isKnown := t.owners[name]; isKnown || kind.isDone {
		return owner
	}
	keep := func(object *unstructured.Unstructured) error {
		t.owners[ownerName{name.kind, object.GetNamespace(), object.GetName()}] = templateOwnerOf(object)
		return nil
	}
	objects := t.cluster.dynamic.Resource(kind.resource)
	t.owners[name] = templateOwner{}
	if kind.reads++; kind.reads == mostOwnerReads+1 {
		_, err := each(ctx, objects.Namespace(t.namespace).List, metav1.ListOptions{}, keep)
		if kind.isDone = err == nil || kind.refusals == mostOwnerReads; kind.isDone {
			return t.owners[name]
		}
	}
	if object, err := objects.Namespace(namespace).Get(ctx, name.name, metav1.GetOptions{}); err == nil {
		_ = keep(object)
	} else if apierrors.IsForbidden(err) {
		kind.refusals++
	}
	return t.owners[name]
}

// kind is done from the start for one that the server lacks, and for the Node that owns a mirror pod.
func (t *Templates) kind(name schema.GroupKind) *ownerKind {
	if t.kinds[name] != nil {
		return t.kinds[name]
	}
	kind := &ownerKind{isDone: true}
	t.kinds[name] = kind
	if mapper, err := t.cluster.discovery.ToRESTMapper(); err == nil {
		if mapping, err := mapper.RESTMapping(name); err == nil {
			*kind = ownerKind{resource: mapping.Resource, isDone: mapping.Scope.Name() == meta.RESTScopeNameRoot}
		}
	}
	return kind
}

func templateOwnerOf(object *unstructured.Unstructured) templateOwner {
	owner := templateOwner{uid: object.GetUID(), controller: metav1.GetControllerOf(object)}
	if template := templateOf(object); template != nil {
		owner.sizes = TemplateSizes{}
		for _, container := range kubelet.Containers(&corev1.Pod{Spec: template.Spec}) {
			owner.sizes[container.Name] = kubelet.Defaulted(kubelet.ResourcesOf(&container.Spec))
		}
	}
	return owner
}
