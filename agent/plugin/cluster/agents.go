package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/serve"
)

// mostNamedPods keeps a request's URL short. For more pods the whole node's report is fetched.
const mostNamedPods = 100

// Why an agent could not be asked.
var (
	ErrNoAgent       = errors.New("no agent runs")
	ErrMayNotConsult = errors.New("you may not ask the agents")
)

// Report returns the settled report of the agent on a node, on at least the pods with some UIDs, or with none on all.
func (c *Cluster) Report(ctx context.Context, node string, pods ...types.UID) (*report.Report, error) {
	parameters := url.Values{}
	if len(pods) <= mostNamedPods {
		for _, uid := range pods {
			parameters.Add(serve.PodParameter, string(uid))
		}
	}
	body, err := c.ask(ctx, node, serve.ReportPath+"?"+parameters.Encode(), c.access.timeout)
	if err != nil {
		return nil, err
	}
	var result report.Report
	err = json.Unmarshal(body, &result)
	if result.Version > report.Version {
		return nil, fmt.Errorf("the agent's report has version %d, and this plugin reads version %d: upgrade it", result.Version, report.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("the report of the agent on %s: %w", node, err)
	}
	return &result, nil
}

// Snapshot returns a snapshot of a node, from its agent.
func (c *Cluster) Snapshot(ctx context.Context, node string) ([]byte, error) {
	return c.ask(ctx, node, serve.SnapshotPath, c.config.Timeout)
}

// silence is an agent's failure to answer in time. Until it runs out, the agent is not waited for again.
type silence struct {
	err   error
	until time.Time
}

func (c *Cluster) ask(ctx context.Context, node, path string, timeout time.Duration) ([]byte, error) {
	const silenceLasts = 30 * time.Second
	stored, _ := c.access.silences.Load(node)
	if last, _ := stored.(silence); time.Now().Before(last.until) {
		return nil, last.err
	}
	agent, err := c.agentOn(ctx, node)
	if err != nil {
		return nil, err
	}
	asking, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := c.Forward(asking, agent, serve.Port, path)
	if err == nil {
		return body, nil
	}
	// The pod may have been replaced.
	c.access.agents.Delete(node)
	err = c.orRefusal(fmt.Errorf("the agent on %s: %w", node, err))
	if asking.Err() != nil && ctx.Err() == nil {
		c.access.silences.Store(node, silence{err: err, until: time.Now().Add(silenceLasts)})
	}
	return nil, err
}

// orRefusal turns a 403 into ErrMayNotConsult, and spares all later requests for an agent.
func (c *Cluster) orRefusal(err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	refusal := fmt.Errorf("%w: that needs the Role actuary-diagnose in namespace %s", ErrMayNotConsult, c.agentNamespace)
	c.agentsRefusal.Store(&refusal)
	return refusal
}

// NoAgentOn returns the ErrNoAgent of a node.
func (c *Cluster) NoAgentOn(node string) error {
	return fmt.Errorf("%w on node %s in namespace %s: install it, or pass --agent-namespace", ErrNoAgent, node, c.agentNamespace)
}

// agentOn returns the agent's pod on a node, if that is running.
func (c *Cluster) agentOn(ctx context.Context, node string) (*corev1.Pod, error) {
	if _, err := c.FindAgents(ctx, []string{node}); err != nil {
		return nil, err
	}
	stored, _ := c.access.agents.Load(node)
	agent, _ := stored.(*corev1.Pod)
	if agent == nil || agent.Status.Phase != corev1.PodRunning {
		c.access.agents.Delete(node)
		return nil, c.NoAgentOn(node)
	}
	return agent, nil
}

// FindAgents looks up the agents' pods for Report, and returns the nodes that have none, running or not.
func (c *Cluster) FindAgents(ctx context.Context, nodes []string) (without []string, err error) {
	if refusal := c.agentsRefusal.Load(); refusal != nil {
		return nil, *refusal
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		_, isKnown := c.access.agents.Load(node)
		return isKnown
	})
	agents, err := c.agentsOn(ctx, c.agentNamespace, nodes)
	if err != nil {
		return nil, c.orRefusal(fmt.Errorf("looking for the agent: %w", err))
	}
	for node, agent := range agents {
		c.access.agents.Store(node, agent)
	}
	return slices.DeleteFunc(nodes, func(node string) bool { return agents[node] != nil }), nil
}

// NodesWithNoAgentAnywhere returns those of some nodes that have no agent's pod in any namespace.
func (c *Cluster) NodesWithNoAgentAnywhere(ctx context.Context, nodes []string) ([]string, error) {
	agents, err := c.agentsOn(ctx, corev1.NamespaceAll, nodes)
	if err != nil {
		return nil, fmt.Errorf("looking for the agents in all namespaces: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return agents[node] != nil }), nil
}

// agentsOn returns the agent's pod by its node, with only its name and phase. For more than a few nodes it lists all.
func (c *Cluster) agentsOn(ctx context.Context, namespace string, nodes []string) (map[string]*corev1.Pod, error) {
	const mostLookups = 8
	selectors := []string{""}
	if len(nodes) <= mostLookups {
		selectors = nil
		for _, node := range nodes {
			selectors = append(selectors, onNode(node))
		}
	}
	agents := map[string]*corev1.Pod{}
	fitness := map[string]int{}
	for _, selector := range selectors {
		_, err := c.eachPod(ctx, scope{namespace: namespace, labels: AgentComponent.selector(), fields: selector}, func(pod *corev1.Pod) error {
			if node := pod.Spec.NodeName; fitnessOf(pod) > fitness[node] {
				fitness[node] = fitnessOf(pod)
				name := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
				agents[node] = &corev1.Pod{ObjectMeta: name, Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: pod.Status.Phase}}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return agents, nil
}

// fitnessOf ranks a node's agents during a rollout. The highest is the one to ask.
func fitnessOf(agent *corev1.Pod) int {
	switch {
	case agent.Status.Phase != corev1.PodRunning:
		return 1
	case agent.DeletionTimestamp != nil:
		return 2
	case !IsReady(agent):
		return 3
	default:
		return 4
	}
}

// IsReady reports whether a pod has the condition Ready.
func IsReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// DaemonSet returns the agents' DaemonSet by its name.
func (c *Cluster) DaemonSet(ctx context.Context, name string) (*appsv1.DaemonSet, error) {
	set, err := c.client.AppsV1().DaemonSets(c.agentNamespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("DaemonSet %s/%s: %w", c.agentNamespace, name, err)
	}
	return set, nil
}

// AgentPodSpec returns the spec that the DaemonSet gives the agent's pods.
func (c *Cluster) AgentPodSpec(ctx context.Context) (*corev1.PodSpec, error) {
	sets, err := c.client.AppsV1().DaemonSets(c.agentNamespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=actuary"})
	if err != nil {
		return nil, err
	}
	if len(sets.Items) != 1 {
		return nil, fmt.Errorf("namespace %s has %d DaemonSets of Actuary's", c.agentNamespace, len(sets.Items))
	}
	return &sets.Items[0].Spec.Template.Spec, nil
}
