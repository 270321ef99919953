package resize

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/report"
)

// trial makes the server-side dry runs of a command. It is safe for concurrent use.
type trial struct {
	source *cluster.Cluster
	// deniedIn is a namespace in which the user may not resize, if there is one.
	deniedIn atomic.Pointer[string]
}

// dryRun adds the API server's answer to an input.
func (t *trial) dryRun(ctx context.Context, input *predict.Input) error {
	pod := input.Before
	if !predict.ChangesSpec(pod, input.After) {
		input.IsTried = true
		return nil
	}
	if denied := t.deniedIn.Load(); denied != nil && *denied == pod.Namespace {
		return nil
	}
	stored, err := t.source.Resize(ctx, input.After, true)
	if apierrors.IsForbidden(err) {
		// A quota, a LimitRange and RBAC all answer so.
		right := authorizationv1.ResourceAttributes{Namespace: pod.Namespace, Name: pod.Name, Verb: "patch", Resource: "pods", Subresource: "resize"}
		if may, err := t.source.May(ctx, right); err != nil || !may {
			t.deniedIn.Store(&pod.Namespace)
			return err
		}
	}
	input.IsTried = true
	switch {
	case err == nil:
		// Admission may have changed it.
		input.After = stored
	case apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err):
		input.Refusal = err.Error()
	default:
		return fmt.Errorf("a dry run on pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

func (t *trial) missingRight() error {
	namespace := t.deniedIn.Load()
	if namespace == nil {
		return nil
	}
	return fmt.Errorf("you may not patch pods/resize in namespace %s. The built-in roles edit and admin lack that right: "+
		"ask the cluster's operator to add it to both, with Actuary's chart value resizeRole.enabled=true", *namespace)
}

// nodes reads what a prediction needs of each node, once. What the user may not read stays nil. It is safe for concurrent use.
type nodes struct {
	source *cluster.Cluster
	mu     sync.Mutex
	byName map[string]*node
}

type node struct {
	read         sync.Once
	object       *corev1.Node
	pods         []*corev1.Pod
	report       *report.Report
	err          error
	readPolicies sync.Once
	policies     predict.Policies
}

func newNodes(source *cluster.Cluster) *nodes {
	return &nodes{source: source, byName: map[string]*node{}}
}

func (n *nodes) named(name string) *node {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byName[name] == nil {
		n.byName[name] = &node{}
	}
	return n.byName[name]
}

// fillIn adds to an input what is known of its pod's node.
func (n *nodes) fillIn(ctx context.Context, input *predict.Input) error {
	name := input.Before.Spec.NodeName
	if name == "" || input.Refusal != "" {
		return nil
	}
	known := n.named(name)
	known.read.Do(func() { known.err = n.read(ctx, name, known) })
	input.Node = known.object
	input.Neighbours = known.pods
	input.Report = known.report
	if predict.NeedsPolicies(input.Before, input.After) {
		known.readPolicies.Do(func() { known.policies = n.policiesOf(ctx, name, known) })
		input.Policies = known.policies
	}
	return known.err
}

func (n *nodes) read(ctx context.Context, name string, into *node) (err error) {
	// A resize must work with no agent, and with one that does not answer.
	into.report, _ = n.source.Report(ctx, name)
	if into.object, err = n.source.Node(ctx, name); err == nil {
		into.pods, err = n.source.PodsOn(ctx, name, corev1.NamespaceAll)
	}
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// policiesOf prefers kubelet's own word.
func (n *nodes) policiesOf(ctx context.Context, name string, known *node) predict.Policies {
	config, err := n.source.KubeletPolicies(ctx, name)
	if err != nil || config == nil {
		return predict.PoliciesShown(known.object, known.report)
	}
	return predict.Policies{
		StaticCPU:    predict.FactOf(config.CPUManagerPolicy == "static"),
		StaticMemory: predict.FactOf(config.MemoryManagerPolicy == "Static"),
		LimitedSwap:  predict.FactOf(config.MemorySwap.SwapBehavior == "LimitedSwap"),
	}
}
