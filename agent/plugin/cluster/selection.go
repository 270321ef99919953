package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"
)

// Selection is the pods that a user asks about, as it was typed.
type Selection struct {
	// Namespace is empty for all namespaces. IsNamespaceGiven says that it is not just the context's.
	Namespace        string
	IsNamespaceGiven bool
	// Args is kubectl's TYPE/NAME... or TYPE NAME..., or pods as [NAMESPACE/]NAME. Files has manifests.
	Args, Files []string
	// Labels and Fields are selectors, which narrow the pods further.
	Labels, Fields string
}

// String describes the selection, as in "deploy/web in namespace shop".
func (s Selection) String() string {
	text := strings.Join(slices.Concat(s.Args, s.Files), " ")
	if text == "" {
		text = "the pods"
	}
	if selectors := strings.Trim(s.Labels+","+s.Fields, ","); selectors != "" {
		text += " with " + selectors
	}
	if s.Namespace == "" {
		return text + " in all namespaces"
	}
	return text + " in namespace " + s.Namespace
}

// Target is an object that stands for some pods: a pod, a workload or a node.
type Target struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
}

// PodTarget returns the Target of one pod.
func PodTarget(namespace, name string) Target {
	return Target{Resource: corev1.SchemeGroupVersion.WithResource("pods"), Namespace: namespace, Name: name}
}

// NodeTarget returns the Target of the pods on a node.
func NodeTarget(name string) Target {
	return Target{Resource: corev1.SchemeGroupVersion.WithResource("nodes"), Name: name}
}

// IsPod reports whether the target is a pod itself.
func (t Target) IsPod() bool { return t == PodTarget(t.Namespace, t.Name) }

func (t Target) isNode() bool { return t == NodeTarget(t.Name) }

// Selected is a Selection whose names have been looked up.
type Selected struct {
	*Cluster
	Selection Selection
	// Targets is empty if the selectors alone decide.
	Targets []Target
}

// Select finds the objects that a Selection names.
func (c *Cluster) Select(ctx context.Context, selection Selection) (*Selected, error) {
	targets, err := c.targetsOfArgs(ctx, selection)
	if err != nil {
		return nil, err
	}
	inFiles, err := c.targetsOfFiles(selection)
	if err != nil {
		return nil, err
	}
	targets = append(targets, inFiles...)
	if slices.ContainsFunc(targets, Target.IsPod) && selection.Labels+selection.Fields != "" {
		return nil, errors.New("name a pod or give a selector, not both")
	}
	return &Selected{Cluster: c, Selection: selection, Targets: targets}, nil
}

func (c *Cluster) builder(selection Selection) *resource.Builder {
	return resource.NewBuilder(c.discovery).Unstructured().RequireObject(false).NamespaceParam(selection.Namespace).DefaultNamespace()
}

func (c *Cluster) targetsOfArgs(ctx context.Context, selection Selection) ([]Target, error) {
	args := selection.Args
	hasSlash := slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "/") })
	if len(args) > 1 && !hasSlash {
		// The first is a type, as in "deploy web", or else all are pods.
		if isType, err := c.isType(args[0]); err != nil || isType {
			infos, builderErr := c.builder(selection).ResourceTypeOrNameArgs(false, args...).Do().Infos()
			return targetsOf(infos), cmp.Or(err, builderErr)
		}
	}
	var targets []Target
	for _, arg := range args {
		target, err := c.targetOf(ctx, selection, arg)
		if err != nil {
			return nil, err
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// targetOf reads POD, TYPE/NAME or NAMESPACE/POD. A namespace may be called as a type is, such as ingress or jobs.
func (c *Cluster) targetOf(ctx context.Context, selection Selection, arg string) (Target, error) {
	prefix, name, isQualified := strings.Cut(arg, "/")
	if !isQualified {
		return PodTarget(selection.Namespace, arg), nil
	}
	pod := PodTarget(prefix, name)
	mayBePod := !selection.IsNamespaceGiven || selection.Namespace == prefix
	isType, err := c.isType(prefix)
	if err != nil || (!isType && mayBePod) {
		return pod, err
	}
	infos, err := c.builder(selection).ResourceTypeOrNameArgs(false, arg).Do().Infos()
	if err != nil {
		return Target{}, fmt.Errorf("%s: %w", arg, err)
	}
	typed := targetsOf(infos)[0]
	if !mayBePod || typed.IsPod() {
		return typed, nil
	}
	if _, err := c.object(ctx, typed); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		if _, err := c.Pod(ctx, prefix, name); err == nil {
			return pod, nil
		}
	}
	return typed, nil
}

// isType reports whether the server has a type of some name. It fails if the server cannot be asked.
func (c *Cluster) isType(name string) (bool, error) {
	mapper, err := c.discovery.ToRESTMapper()
	if err != nil {
		return false, err
	}
	withVersion, plain := schema.ParseResourceArg(name)
	if _, err = mapper.KindsFor(plain.WithVersion("")); meta.IsNoMatchError(err) && withVersion != nil {
		_, err = mapper.KindsFor(*withVersion)
	}
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("asking the API server for its types: %w", err)
	}
	return true, nil
}

// DropMissingPods takes the pods that do not exist out of the targets. It reports false if that leaves nothing selected.
func (s *Selected) DropMissingPods(ctx context.Context) (bool, error) {
	var kept []Target
	for _, target := range s.Targets {
		if target.IsPod() {
			_, err := s.Pod(ctx, target.Namespace, target.Name)
			if apierrors.IsNotFound(err) {
				continue
			}
			if err != nil {
				return false, err
			}
		}
		kept = append(kept, target)
	}
	// With no targets at all, the selectors alone would decide.
	if len(kept) == 0 && len(s.Targets) > 0 {
		return false, nil
	}
	s.Targets = kept
	return true, nil
}

// targetsOfFiles leaves out what is beside the workloads in a manifest, such as Services and ConfigMaps.
func (c *Cluster) targetsOfFiles(selection Selection) ([]Target, error) {
	if len(selection.Files) == 0 {
		return nil, nil
	}
	files := &resource.FilenameOptions{Filenames: selection.Files}
	infos, err := c.builder(selection).FilenameParam(selection.IsNamespaceGiven, files).Flatten().Do().Infos()
	if err != nil {
		return nil, err
	}
	infos = slices.DeleteFunc(infos, func(info *resource.Info) bool {
		object, _ := info.Object.(*unstructured.Unstructured)
		return object == nil || (object.GetKind() != "Pod" && templateOf(object) == nil)
	})
	if len(infos) == 0 {
		return nil, fmt.Errorf("found no pod and no workload with a pod template in %s", strings.Join(selection.Files, ", "))
	}
	return targetsOf(infos), nil
}

func targetsOf(infos []*resource.Info) []Target {
	targets := make([]Target, len(infos))
	for i, info := range infos {
		targets[i] = Target{Resource: info.Mapping.Resource, Namespace: info.Namespace, Name: info.Name}
	}
	return targets
}

// Names returns the names of the objects of a type in a namespace, for completion.
func (c *Cluster) Names(namespace, typeName string) ([]string, error) {
	infos, err := c.builder(Selection{Namespace: namespace}).ResourceTypeOrNameArgs(true, typeName).Flatten().Do().Infos()
	names := make([]string, len(infos))
	for i, info := range infos {
		names[i] = info.Name
	}
	return names, err
}
