package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
)

// Installation says which agents to check.
type Installation struct {
	DaemonSet string
	// Publishes says that each agent should keep its Node's annotation up to date.
	Publishes bool
}

// Health is how the agents of an installation are doing.
type Health struct {
	// Nodes is the number of nodes that should have an agent.
	Nodes int
	// Problem is empty if each of them has one that sees its node, and the watchdog works.
	Problem string
	// Unchecked has the nodes of which no verdict is known. It is only set with a Problem.
	Unchecked []Node
	// WithoutRuntime has the nodes that are checked without the runtime's records, as when cri-reader is down.
	WithoutRuntime []Node
	// NewerKubelets counts the nodes whose kubelet is of a release that their agent does not know.
	NewerKubelets int
}

// HealthOf checks that each node which should have an agent has one that is ready, and has published a verdict.
// If the install has a watchdog, that must be ready too.
func HealthOf(ctx context.Context, source *cluster.Cluster, installation Installation) (Health, error) {
	set, err := source.DaemonSet(ctx, installation.DaemonSet)
	if err != nil {
		return Health{}, err
	}
	health := Health{Nodes: int(set.Status.DesiredNumberScheduled), Problem: problemOf(ctx, source, set)}
	if !installation.Publishes {
		return health, nil
	}
	watchdog, err := watchdogProblem(ctx, source, installation.DaemonSet)
	if err != nil {
		return Health{}, err
	}
	health.Problem = strings.Join(slices.DeleteFunc([]string{health.Problem, watchdog}, func(problem string) bool { return problem == "" }), "; ")
	all, err := Read(ctx, source, cluster.NodeSelection{})
	if err != nil {
		return Health{}, err
	}
	unchecked := all.Only([]actuals.State{actuals.Unknown}).Nodes
	// A node can be unchecked and rightly have no agent, as with a taint that the agent does not tolerate.
	checked := len(all.Nodes) - all.Totals().Excluded - len(unchecked)
	if health.Problem == "" && checked < health.Nodes {
		health.Problem = fmt.Sprintf("the agents are ready, but only %d of %d nodes have a verdict that holds", checked, health.Nodes)
	}
	for _, node := range all.Nodes {
		if node.State != actuals.Unknown && slices.Contains(node.Actuals.Unreadable, actuals.LayerRuntime) {
			health.WithoutRuntime = append(health.WithoutRuntime, node)
		}
		if node.State != actuals.Unknown && node.Actuals.KubeletIsNewer {
			health.NewerKubelets++
		}
	}
	// Such an agent is Ready, as its verdicts hold. But it is not what was installed.
	hasReader := slices.ContainsFunc(set.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return c.Name == "cri-reader" })
	if health.Problem == "" && hasReader && len(health.WithoutRuntime) > 0 {
		health.Problem = fmt.Sprintf("%d of %d agents cannot read the runtime", len(health.WithoutRuntime), health.Nodes)
	}
	if health.Problem != "" {
		causes := whyNotStarted(ctx, source, cluster.AgentComponent)
		for _, node := range unchecked {
			node.Problem = cmp.Or(causes[node.Name], node.Problem)
			health.Unchecked = append(health.Unchecked, node)
		}
	}
	return health, nil
}

func problemOf(ctx context.Context, source *cluster.Cluster, set *appsv1.DaemonSet) string {
	withWarning := func(problem string) string {
		// Without the right to read Events, only a detail is lost.
		if warning, _ := source.LastWarning(ctx, set); warning != "" {
			return problem + ": " + warning
		}
		return problem
	}
	status := set.Status
	desired := status.DesiredNumberScheduled
	switch {
	case status.ObservedGeneration < set.Generation:
		return withWarning("kube-controller-manager has not yet acted on the DaemonSet")
	case desired == 0:
		return "no node matches the DaemonSet's nodeSelector, affinity and tolerations"
	case status.CurrentNumberScheduled < desired:
		return withWarning(fmt.Sprintf("no agent on %d of %d nodes", desired-status.CurrentNumberScheduled, desired))
	case status.NumberReady < desired:
		return fmt.Sprintf("%d of %d agents are not ready", desired-status.NumberReady, desired)
	default:
		return ""
	}
}
