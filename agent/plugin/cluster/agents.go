package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/serve"
)

// agentSelector matches the agent's pods, as deploy labels them.
const agentSelector = "app.kubernetes.io/name=actuary,app.kubernetes.io/component=agent"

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
	body, err := c.ask(ctx, node, serve.ReportPath+"?"+parameters.Encode())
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
	return c.ask(ctx, node, serve.SnapshotPath)
}

func (c *Cluster) ask(ctx context.Context, node, path string) ([]byte, error) {
	if refusal := c.agentsRefusal.Load(); refusal != nil {
		return nil, *refusal
	}
	agent, err := c.agentOn(ctx, node)
	var body []byte
	if err == nil {
		body, err = c.Forward(ctx, agent, serve.Port, path)
	}
	switch {
	case apierrors.IsForbidden(err):
		refusal := fmt.Errorf("%w: that needs the Role actuary-diagnose in namespace %s", ErrMayNotConsult, c.agentNamespace)
		c.agentsRefusal.Store(&refusal)
		return nil, refusal
	case err != nil && agent != nil:
		return nil, fmt.Errorf("the agent on %s: %w", node, err)
	default:
		return body, err
	}
}

// agentOn returns the agent's pod on a node. During a rollout it prefers one that is ready, and then one that is staying.
func (c *Cluster) agentOn(ctx context.Context, node string) (*corev1.Pod, error) {
	var agent *corev1.Pod
	running := scope{namespace: c.agentNamespace, labels: agentSelector, fields: both(onNode(node), "status.phase=Running")}
	_, err := c.eachPod(ctx, running, func(pod *corev1.Pod) error {
		if agent == nil || agent.DeletionTimestamp != nil || (IsReady(pod) && pod.DeletionTimestamp == nil) {
			agent = pod
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("looking for the agent: %w", err)
	}
	if agent == nil {
		return nil, fmt.Errorf("%w on node %s in namespace %s: install it, or pass --agent-namespace", ErrNoAgent, node, c.agentNamespace)
	}
	return agent, nil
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
