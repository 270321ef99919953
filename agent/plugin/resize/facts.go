package resize

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// facts reads what proposals need, for one plan or for one write. It reads each thing once, and is safe for concurrent use.
// What the user may not read is left out. Any other failure is an error.
type facts struct {
	source       *cluster.Cluster
	sendsNoWrite bool
	// deniedIn is a namespace in which the user may not resize, if there is one.
	deniedIn atomic.Pointer[string]

	nodes    once[string, *corev1.Node]
	podsOn   once[string, []*corev1.Pod]
	policies once[string, cluster.KubeletConfig]
	replicas once[types.UID, cluster.Replicas]
	budgets  once[string, []*policyv1.PodDisruptionBudget]
	version  once[struct{}, string]
}

func newFacts(source *cluster.Cluster) *facts { return &facts{source: source} }

// once keeps the first answer for each key.
type once[K comparable, V any] struct{ answers sync.Map }

func (o *once[K, V]) get(key K, read func() (V, error)) (V, error) {
	stored, _ := o.answers.LoadOrStore(key, sync.OnceValues(read))
	answer, _ := stored.(func() (V, error))
	return answer()
}

func unlessForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// propose returns the proposal to give a pod the sizes of asked. It still lacks its prediction.
func (f *facts) propose(ctx context.Context, kind action, known verdict.Evidence, asked *corev1.Pod) (*proposal, error) {
	p := &proposal{kind: kind, evidence: known, asked: asked, Input: predict.Input{Before: known.Pod, After: asked, Report: known.Reading.Report}}
	// Taking a change back must not wait for reads that could only forbid it needlessly.
	if err := f.dryRun(ctx, p); err != nil || kind == takingBack {
		return p, err
	}
	var err error
	if p.owners, err = f.source.OwnersOf(ctx, p.Before); err != nil {
		return nil, err
	}
	if owner := p.owners.WithTemplate(); owner != nil {
		p.Template = owner.Template
		p.Owner = owner.Name
	}
	if p.Before.Spec.NodeName == "" || p.Refusal != "" {
		return p, nil
	}
	return p, f.addNode(ctx, p)
}

// dryRun adds the API server's answer.
func (f *facts) dryRun(ctx context.Context, p *proposal) error {
	pod := p.Before
	p.IsTried = !predict.ChangesSpec(pod, p.asked)
	if denied := f.deniedIn.Load(); p.IsTried || f.sendsNoWrite || (denied != nil && *denied == pod.Namespace) {
		return nil
	}
	stored, err := f.source.Resize(ctx, p.asked, true)
	if apierrors.IsForbidden(err) {
		// A quota, a LimitRange and RBAC all answer so.
		right := authorizationv1.ResourceAttributes{Namespace: pod.Namespace, Name: pod.Name, Verb: "patch", Resource: "pods", Subresource: "resize"}
		if may, err := f.source.May(ctx, right); err != nil || !may {
			f.deniedIn.Store(&pod.Namespace)
			return err
		}
	}
	p.IsTried = true
	switch {
	case err == nil:
		p.After = stored
	case isRefusal(err):
		p.Refusal = err.Error()
	default:
		return fmt.Errorf("a dry run on pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// isRefusal reports whether the API server has said no, and would again.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) || apierrors.IsUnauthorized(err)
}

func (f *facts) missingRight() error {
	namespace := f.deniedIn.Load()
	if namespace == nil {
		return nil
	}
	return fmt.Errorf("you may not patch pods/resize in namespace %s. The built-in roles edit and admin lack that right: "+
		"ask the cluster's operator to add it to both, with Actuary's chart value resizeRole.enabled=true", *namespace)
}

func (f *facts) addNode(ctx context.Context, p *proposal) (err error) {
	name := p.Before.Spec.NodeName
	p.Node, err = f.nodes.get(name, func() (*corev1.Node, error) { return f.source.Node(ctx, name) })
	switch {
	case err == nil:
		p.Neighbours, err = f.allPodsOn(ctx, name)
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		var version string
		version, err = f.version.get(struct{}{}, func() (string, error) { return f.source.ServerVersion(ctx) })
		p.ServerVersion = kubelet.ParseVersion(version)
	}
	if predict.NeedsPolicies(p.Before, p.After) {
		p.Policies = f.policiesOf(ctx, p)
	}
	return unlessForbidden(err)
}

func (f *facts) allPodsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	return f.podsOn.get(node, func() ([]*corev1.Pod, error) { return f.source.PodsOn(ctx, node, corev1.NamespaceAll) })
}

// policiesOf prefers kubelet's own word. Without it, a policy that the cgroups do not show is not known, and the prediction says so.
func (f *facts) policiesOf(ctx context.Context, p *proposal) predict.Policies {
	name := p.Before.Spec.NodeName
	config, err := f.policies.get(name, func() (cluster.KubeletConfig, error) { return f.source.KubeletConfig(ctx, name) })
	if err != nil {
		return predict.PoliciesShown(p.Node, p.Report)
	}
	return predict.Policies{
		StaticCPU:    predict.FactOf(config.CPUManagerPolicy == "static"),
		StaticMemory: predict.FactOf(config.MemoryManagerPolicy == "Static"),
		LimitedSwap:  predict.FactOf(config.MemorySwap.SwapBehavior == "LimitedSwap"),
	}
}

// predict adds the prediction, in which the earlier steps have taken their room. If the pod would go down, it adds its workload too.
func (f *facts) predict(ctx context.Context, p *proposal) error {
	input := p.Input
	input.Neighbours = slices.Clone(input.Neighbours)
	for i, other := range input.Neighbours {
		if resized := p.earlier[other.UID]; resized != nil {
			input.Neighbours[i] = resized
		}
	}
	p.prediction = predict.Of(input)
	return f.addWorkload(ctx, p)
}

func (f *facts) addWorkload(ctx context.Context, p *proposal) (err error) {
	if !p.takesPodDown() {
		return nil
	}
	pod := p.Before
	key := pod.UID
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		key = controller.UID
	}
	if p.replicas, err = f.replicas.get(key, func() (cluster.Replicas, error) { return f.source.ReplicasOf(ctx, pod, p.owners) }); err != nil {
		return err
	}
	p.budgets, err = f.budgets.get(pod.Namespace, func() ([]*policyv1.PodDisruptionBudget, error) { return f.source.Budgets(ctx, pod.Namespace) })
	p.hasBudgets = err == nil
	return unlessForbidden(err)
}
