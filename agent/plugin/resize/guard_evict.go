package resize

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/vpa"
)

// replacement is what is known of the pod that would follow an evicted one.
type replacement struct {
	// failures is why the old pod is not resized in place. It is empty while a plan expects that to work.
	failures []Objection
	// pod is what the API server would store, and refusal why it would not.
	pod     *corev1.Pod
	refusal string
	// hasPlace says whether it could be scheduled.
	hasPlace bool
}

// checkEviction objects unless a new pod is known to come, to have the wanted size, and to be spared the old one's failure.
func checkEviction(p *proposal) []Objection {
	if p.kind != evicting {
		return nil
	}
	next := p.replacement
	for _, failure := range next.failures {
		if refusals[failure.Code].newPod == meetsItToo {
			return object(EvictionWouldNotHelp, "a new pod does not get around %s", failure.Code)
		}
	}
	switch {
	case replacerOf(p.owners) == nil:
		return object(NoReplacement, "only the pods of a Deployment, a ReplicaSet or a StatefulSet are sure to be replaced")
	case next.refusal != "":
		return object(NoReplacement, "a dry run of its replacement is refused: %s", next.refusal)
	case next.pod == nil:
		return object(NoReplacement, "its replacement was not tried, as that is a write")
	case !hasSizes(next.pod, p.asked) || replacerOf(p.owners).MayUseOldTemplate() || vpa.Manages(p.Before):
		return object(ReplacementDiffers, "its replacement may not have the wanted size")
	case !next.hasPlace:
		return object(NotFreeToMove, "no node is known to take its replacement")
	default:
		return nil
	}
}

// replacerOf returns the controller that makes a new pod for an evicted one, or nil. While a Deployment is paused or
// rolling, its ReplicaSet has another template than it has itself.
func replacerOf(owners cluster.Owners) *cluster.Workload {
	if len(owners.Chain) == 0 {
		return nil
	}
	own := owners.Chain[0]
	if own.Kind.Group != appsv1.GroupName || own.Template == nil || (own.Kind.Kind != "ReplicaSet" && own.Kind.Kind != "StatefulSet") {
		return nil
	}
	return own
}

// hasSizes reports whether a pod has each request and limit of another. It may have more, from admission.
func hasSizes(pod, wanted *corev1.Pod) bool {
	sizes := sizesOf(pod)
	for container, size := range sizesOf(wanted) {
		if !has(sizes[container], size) {
			return false
		}
	}
	return true
}

// evictionFor returns the proposal to evict a pod, after some failures to resize it.
func (f *facts) evictionFor(ctx context.Context, resize *proposal, failures []Objection) (*proposal, error) {
	p := new(*resize)
	p.kind = evicting
	p.replacement.failures = failures
	replacer := replacerOf(p.owners)
	if replacer == nil || f.sendsNoWrite {
		return p, nil
	}
	created, err := f.source.TryCreate(ctx, newPodOf(replacer.Template, p.Before))
	if isRefusal(err) {
		p.replacement.refusal = err.Error()
		return p, nil
	}
	if err != nil {
		return nil, err
	}
	p.replacement.pod = created
	mustMove := slices.ContainsFunc(failures, func(failure Objection) bool { return refusals[failure.Code].newPod == needsOtherNode })
	if p.replacement.hasPlace, err = f.hasPlace(ctx, created, p.Before, mustMove); err != nil {
		return nil, err
	}
	return p, f.addWorkload(ctx, p)
}

// newPodOf returns the pod that a controller would make in place of an old one.
func newPodOf(template *corev1.PodTemplateSpec, old *corev1.Pod) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, GenerateName: old.Name + "-", Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	// A StatefulSet adds its claims to the template.
	for _, volume := range old.Spec.Volumes {
		isInTemplate := slices.ContainsFunc(pod.Spec.Volumes, func(other corev1.Volume) bool { return other.Name == volume.Name })
		if volume.PersistentVolumeClaim != nil && !isInTemplate {
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
		}
	}
	return pod
}

// mostNodesTried is for how many nodes the pods are listed, in search of room for one replacement.
const mostNodesTried = 50

// hasPlace reports whether a node can take a new pod once an old one has gone. A user who cannot see the nodes has to go
// by whether the pod is tied to one.
func (f *facts) hasPlace(ctx context.Context, pod, old *corev1.Pod, mustMove bool) (bool, error) {
	errEnough := errors.New("no more nodes are needed")
	hasPlace := false
	tried := 0
	err := f.source.EachWholeNode(ctx, func(node *corev1.Node) error {
		isOwn := node.Name == old.Spec.NodeName
		if (isOwn && mustMove) || (!isOwn && isTiedToNode(pod)) || !predict.Fits(pod, node, kubelet.AmountsOf(node.Status.Allocatable)) {
			return nil
		}
		others, err := f.allPodsOn(ctx, node.Name)
		tried++
		hasPlace = err == nil && predict.Fits(pod, node, predict.FreeOn(node, others, old))
		if hasPlace || tried == mostNodesTried {
			return errEnough
		}
		return err
	})
	switch {
	case apierrors.IsForbidden(err):
		return !mustMove || !isTiedToNode(pod), nil
	case errors.Is(err, errEnough):
		return hasPlace, nil
	default:
		return false, err
	}
}

// isTiedToNode reports whether a pod names its node, or has something that may be only there: a volume, a device, or a pod to be near.
func isTiedToNode(pod *corev1.Pod) bool {
	spec := pod.Spec
	hasLocalData := func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil || volume.HostPath != nil }
	if spec.NodeName != "" || spec.NodeSelector[corev1.LabelHostname] != "" || len(spec.ResourceClaims) > 0 || slices.ContainsFunc(spec.Volumes, hasLocalData) {
		return true
	}
	if spec.Affinity == nil {
		return false
	}
	if near := spec.Affinity.PodAffinity; near != nil && len(near.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		return true
	}
	nodes := spec.Affinity.NodeAffinity
	if nodes == nil || nodes.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	namesHost := func(rule corev1.NodeSelectorRequirement) bool {
		return rule.Key == corev1.LabelHostname && rule.Operator == corev1.NodeSelectorOpIn
	}
	return slices.ContainsFunc(nodes.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return len(term.MatchFields) > 0 || slices.ContainsFunc(term.MatchExpressions, namesHost)
	})
}
