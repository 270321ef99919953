package resize

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// ErrNoPods means that a selection has no pod to change.
var ErrNoPods = errors.New("found no pod")

// Request is the size that a user wants, and what may be done to get it.
type Request struct {
	// Size is for the containers that match the pattern Containers. The pattern * leaves out init containers and sidecars.
	Size       actuals.Resources
	Containers string
	// IsPodLevel gives Size to the pod's own spec.resources instead.
	IsPodLevel bool
	// ToTemplate takes the sizes from the template of each pod's workload instead.
	ToTemplate bool
	// OrEvict has a pod evicted if it cannot be resized, and eviction is known to help.
	OrEvict bool
	// Force overrules the objections that allow it, and goes on after a pod that cannot be proved.
	Force bool
	// IgnoreNotFound skips a pod that has gone.
	IgnoreNotFound bool
	// IsClientDryRun sends no write, not even as a dry run.
	IsClientDryRun bool
}

// propose returns the resize that the request means for one pod.
func (r Request) propose(ctx context.Context, facts *facts, known verdict.Evidence) (*proposal, error) {
	pod := known.Pod
	owners, err := facts.source.OwnersOf(ctx, pod)
	if err != nil {
		return nil, err
	}
	var asked *corev1.Pod
	switch {
	case r.ToTemplate:
		asked, err = sizedAsTemplate(pod, owners)
	case r.IsPodLevel:
		asked, err = r.sizedAtPodLevel(pod)
	default:
		asked, err = r.sized(pod)
	}
	if err != nil {
		return nil, fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return facts.propose(ctx, resizing, known, asked)
}

func sizedAsTemplate(pod *corev1.Pod, owners cluster.Owners) (*corev1.Pod, error) {
	owner := owners.WithTemplate()
	if owner == nil {
		return nil, errors.New("it has no owner with a pod template that you may read")
	}
	// What owns a ReplicaSet or a Job keeps the old ones, with their old templates. An operator changes its StatefulSet.
	isKeptCurrent := owner.Kind.Group == appsv1.GroupName && owner.Kind.Kind != "ReplicaSet"
	if unread := owners.Unread; unread != nil && !isKeptCurrent {
		return nil, fmt.Errorf("the template of %s may be an old one, and you cannot read its owner, %s %s", owner.Name, unread.Kind, unread.Name)
	}
	return predict.WithTemplate(pod, owner.Template), nil
}

// sizedAtPodLevel refuses a pod that has no such resources. Those would take over from its containers', and could not be removed.
func (r Request) sizedAtPodLevel(pod *corev1.Pod) (*corev1.Pod, error) {
	if kubelet.PodLevel(pod) == (actuals.Resources{}) {
		return nil, errors.New("it has no pod-level resources; leave out --pod-level to resize its containers")
	}
	sized := pod.DeepCopy()
	predict.Set(sized.Spec.Resources, r.Size)
	return sized, nil
}

// sized returns a copy of a pod with the wanted size.
func (r Request) sized(pod *corev1.Pod) (*corev1.Pod, error) {
	sized := pod.DeepCopy()
	containers := predict.Containers(sized)
	if r.Containers == "*" {
		containers = containers[len(sized.Spec.InitContainers):]
	}
	var names []string
	for _, container := range containers {
		names = append(names, container.Name)
	}
	containers = slices.DeleteFunc(containers, func(container *corev1.Container) bool {
		matches, _ := path.Match(r.Containers, container.Name)
		return !matches
	})
	if len(containers) == 0 {
		return nil, fmt.Errorf("no container matches %q; it has %s", r.Containers, strings.Join(names, ", "))
	}
	for _, container := range containers {
		predict.Set(&container.Resources, r.Size)
	}
	return sized, nil
}
