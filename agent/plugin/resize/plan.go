// Package resize changes the size of pods with the user's own rights: it predicts, applies one pod at a time, and proves.
// It also repairs a pod's cgroups, by a small resize and back.
package resize

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
)

// Request is the size that a user wants.
type Request struct {
	// Size is for the containers that match the pattern Containers. The pattern * leaves out init containers and sidecars.
	Size       actuals.Resources
	Containers string
	// ToTemplate takes the sizes from the template of each pod's workload instead.
	ToTemplate bool
	// OrEvict has a pod evicted if it cannot be resized, and its replacement would have the size.
	OrEvict bool
}

// Plan is a resize of some pods, as `actuary resize -o json` prints it.
type Plan struct {
	// Pods is in the order in which they are resized.
	Pods []*Pod `json:"pods"`
	// missingRight is set if the user may not resize.
	missingRight error
}

// Pod is one pod's part in a Plan.
type Pod struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Node      string    `json:"node,omitempty"`
	Changes   []Change  `json:"changes,omitempty"`
	predict.Prediction
	// CanEvict says that the request allows eviction, and that the pod's replacement would have the wanted size.
	CanEvict bool `json:"canEvict,omitempty"`
	// Result is empty until the pod has had its turn. Message says more about it.
	Result  Result `json:"result,omitempty"`
	Message string `json:"message,omitempty"`
	// IsChanged says that the pod has or may have the new spec, whatever came of that.
	IsChanged bool `json:"changed,omitempty"`

	input predict.Input
}

// Change is the old and the new spec of a container, or with no name of the pod itself.
type Change struct {
	Container string            `json:"container,omitempty"`
	From      actuals.Resources `json:"from"`
	To        actuals.Resources `json:"to"`
}

// WillEvict reports whether the pod is to be evicted without trying a resize.
func (p *Pod) WillEvict() bool { return p.CanEvict && !p.IsSafe() }

// Objections returns the pods for which the plan must not be applied, unless the user insists.
func (p *Plan) Objections() []*Pod {
	return slices.DeleteFunc(slices.Clone(p.Pods), func(pod *Pod) bool { return pod.IsSafe() || pod.CanEvict })
}

// MissingRight returns an error that names the right to resize, if the user lacks it.
func (p *Plan) MissingRight() error { return p.missingRight }

// PlanFor predicts a resize of the selected pods. It changes nothing.
func PlanFor(ctx context.Context, source *cluster.Selected, request Request) (*Plan, error) {
	plan := &Plan{}
	_, err := source.EachPod(ctx, func(pod *corev1.Pod) error {
		if pod.DeletionTimestamp != nil || kubelet.IsFinished(pod) {
			return nil
		}
		planned, err := request.podFor(ctx, source.Cluster, pod)
		plan.Pods = append(plan.Pods, planned)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(plan.Pods) == 0 {
		return nil, fmt.Errorf("found no pod for %s that has not ended", source)
	}
	nodes := newNodes(source.Cluster)
	asking, askingCtx := errgroup.WithContext(ctx)
	asking.SetLimit(cluster.MostAtOnce)
	tried := &trial{source: source.Cluster}
	for _, pod := range plan.Pods {
		asking.Go(func() error {
			if err := tried.dryRun(askingCtx, &pod.input); err != nil {
				return err
			}
			return nodes.fillIn(askingCtx, &pod.input)
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	plan.missingRight = tried.missingRight()
	plan.predict()
	return plan, nil
}

// predict goes through the pods in their order, as each takes room from the later ones on its node.
func (p *Plan) predict() {
	admitted := map[types.UID]*corev1.Pod{}
	for _, pod := range p.Pods {
		pod.input.Neighbours = slices.Clone(pod.input.Neighbours)
		for i, other := range pod.input.Neighbours {
			if resized := admitted[other.UID]; resized != nil {
				pod.input.Neighbours[i] = resized
			}
		}
		pod.Prediction = predict.Of(pod.input)
		pod.input.Neighbours = nil
		if !pod.Fails() {
			// With no status, its allocation is its spec.
			admitted[pod.UID] = &corev1.Pod{ObjectMeta: pod.input.After.ObjectMeta, Spec: pod.input.After.Spec}
		}
	}
}

func (r Request) podFor(ctx context.Context, source *cluster.Cluster, pod *corev1.Pod) (*Pod, error) {
	input := predict.Input{Before: pod}
	all, err := source.OwnersOf(ctx, pod)
	if err != nil {
		return nil, err
	}
	if owner := all.WithTemplate(); owner != nil {
		input.Template = owner.Template
		input.Owner = owner.Name
	}
	if input.After, err = r.sized(pod, input.Template); err != nil {
		return nil, fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	planned := &Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName, Changes: changesOf(pod, input.After), input: input}
	// The replacement comes from the pod's own controller. While a Deployment is paused, that has another template.
	if owners := all.Chain; r.OrEvict && len(owners) > 0 && owners[0].Template != nil {
		planned.CanEvict = !predict.ChangesSpec(input.After, predict.WithTemplate(pod, owners[0].Template))
	}
	return planned, nil
}

// sized returns a copy of a pod with the wanted size.
func (r Request) sized(pod *corev1.Pod, template *corev1.PodTemplateSpec) (*corev1.Pod, error) {
	if r.ToTemplate && template == nil {
		return nil, errors.New("it has no owner with a pod template that you may read")
	}
	if r.ToTemplate {
		return predict.WithTemplate(pod, template), nil
	}
	sized := pod.DeepCopy()
	containers := predict.Containers(sized)
	if r.Containers == "*" {
		containers = containers[len(sized.Spec.InitContainers):]
	}
	var names []string
	hasMatched := false
	for _, container := range containers {
		names = append(names, container.Name)
		if matches, _ := path.Match(r.Containers, container.Name); matches {
			predict.Set(&container.Resources, r.Size)
			hasMatched = true
		}
	}
	if !hasMatched {
		return nil, fmt.Errorf("no container matches %q; it has %s", r.Containers, strings.Join(names, ", "))
	}
	return sized, nil
}

func changesOf(before, after *corev1.Pod) []Change {
	changes := []Change{{From: kubelet.PodLevel(before), To: kubelet.PodLevel(after)}}
	resized := predict.Containers(after)
	for i, container := range predict.Containers(before) {
		changes = append(changes, Change{Container: container.Name, From: kubelet.ResourcesOf(&container.Resources), To: kubelet.ResourcesOf(&resized[i].Resources)})
	}
	return slices.DeleteFunc(changes, func(change Change) bool { return change.From == change.To })
}
