package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// maxProblems bounds the requests for causes. On a large cluster most agents fail for the same reason.
const maxProblems = 10

// Installation says which agents to check.
type Installation struct {
	DaemonSet types.NamespacedName
	// Publishes says that each agent should keep its Node's annotation up to date.
	Publishes bool
}

// Health is how the agents of an installation are doing.
type Health struct {
	// Nodes is the number of nodes that should have an agent.
	Nodes int
	// Problems is empty if each of them has one that sees its node.
	Problems []Problem
	// Omitted is the number of further problems.
	Omitted int
}

// Problem is an agent that does not work, or agents that do not exist.
type Problem struct {
	// Node is empty if the problem is the DaemonSet's.
	Node  string
	Cause string
	// Log has the last lines of the agent's log, if it has run.
	Log []string
}

// daemonSet has the fields that are needed. Linking apps/v1 for them would add to the agent's memory.
type daemonSet struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		ObservedGeneration     int64 `json:"observedGeneration"`
		DesiredNumberScheduled int   `json:"desiredNumberScheduled"`
		CurrentNumberScheduled int   `json:"currentNumberScheduled"`
	} `json:"status"`
}

// agentPods is what a pass over the agents' pods keeps of them.
type agentPods struct {
	// byNode has the name of the pod on each node, and whether all the node's agents are ready. There are two in a rollout.
	byNode map[string]agentPod
	// unready has the first few pods that are not ready, and unreadyCount the number of all.
	unready      []*corev1.Pod
	unreadyCount int
}

type agentPod struct {
	name    string
	isReady bool
}

// Health checks that each node which should have an agent has one, and that the agent sees its node.
func (c *Cluster) Health(ctx context.Context, installation Installation) (Health, error) {
	set, err := c.daemonSet(ctx, installation.DaemonSet)
	if err != nil {
		return Health{}, err
	}
	pods, err := c.agentPods(ctx, set.Namespace)
	if err != nil {
		return Health{}, err
	}
	health := Health{Nodes: set.Status.DesiredNumberScheduled, Omitted: pods.unreadyCount - len(pods.unready)}
	if cause := c.whyMissing(ctx, set, len(pods.byNode)); cause != "" {
		health.Problems = append(health.Problems, Problem{Cause: cause})
	}
	for _, pod := range pods.unready {
		health.Problems = append(health.Problems, c.whyNotReady(ctx, pod))
	}
	if !installation.Publishes {
		return health, nil
	}
	err = c.EachNode(ctx, "", func(node *corev1.Node) error {
		agent := pods.byNode[node.Name]
		if !agent.isReady {
			return nil
		}
		cause := whyNotPublished(node)
		if cause == "" {
			return nil
		}
		if len(health.Problems) >= maxProblems {
			health.Omitted++
			return nil
		}
		log := c.lastLines(ctx, types.NamespacedName{Namespace: set.Namespace, Name: agent.name})
		health.Problems = append(health.Problems, Problem{Node: node.Name, Cause: cause, Log: log})
		return nil
	})
	return health, err
}

func (c *Cluster) daemonSet(ctx context.Context, name types.NamespacedName) (*daemonSet, error) {
	request := c.core.Get().AbsPath("/apis/apps/v1").Namespace(name.Namespace).Resource("daemonsets").Name(name.Name)
	result := request.SetHeader("Accept", "application/json").Timeout(requestTimeout).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, fmt.Errorf("DaemonSet %s: %w", name, err)
	}
	body, _ := result.Raw()
	var set daemonSet
	if err := json.Unmarshal(body, &set); err != nil {
		return nil, fmt.Errorf("DaemonSet %s: %w", name, err)
	}
	return &set, nil
}

func (c *Cluster) agentPods(ctx context.Context, namespace string) (*agentPods, error) {
	pods := &agentPods{byNode: map[string]agentPod{}}
	options := &metav1.ListOptions{LabelSelector: agentSelector, Limit: pageSize}
	for {
		var page corev1.PodList
		err := c.core.Get().Namespace(namespace).Resource("pods").VersionedParams(options, c.params).Timeout(requestTimeout).Do(ctx).Into(&page)
		if err != nil {
			return nil, fmt.Errorf("listing the agents: %w", err)
		}
		for i := range page.Items {
			pods.add(&page.Items[i])
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return pods, nil
		}
	}
}

func (p *agentPods) add(pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil {
		return
	}
	node := targetNode(pod)
	isReady := podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
	if _, hasOther := p.byNode[node]; !hasOther || !isReady {
		p.byNode[node] = agentPod{name: pod.Name, isReady: isReady}
	}
	if isReady {
		return
	}
	p.unreadyCount++
	if len(p.unready) < maxProblems {
		// A copy lets the rest of the page go.
		p.unready = append(p.unready, pod.DeepCopy())
	}
}

// targetNode returns a pod's node. Until the pod is scheduled, that is in the affinity which the DaemonSet controller gave it.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/controller/daemon/util/daemonset_util.go
func targetNode(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	hasAffinity := affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil
	if pod.Spec.NodeName != "" || !hasAffinity {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// whyMissing returns "" if every node that should have an agent has a pod.
func (c *Cluster) whyMissing(ctx context.Context, set *daemonSet, nodesWithPod int) string {
	desired := set.Status.DesiredNumberScheduled
	// The status counts pods that are being deleted, and the list counts pods on nodes that should no longer have one.
	missing := desired - min(nodesWithPod, set.Status.CurrentNumberScheduled)
	switch {
	case set.Status.ObservedGeneration < set.Generation:
		return withDetail("kube-controller-manager has not yet acted on the DaemonSet", c.lastWarning(ctx, set.ObjectMeta))
	case desired == 0:
		return "no node matches the DaemonSet's nodeSelector, affinity and tolerations"
	case missing > 0:
		return withDetail(fmt.Sprintf("no agent on %d of %s", missing, units.Count(desired, "node")), c.lastWarning(ctx, set.ObjectMeta))
	default:
		return ""
	}
}

// whyNotPublished returns "" if the Node has a verdict that still holds.
func whyNotPublished(node *corev1.Node) string {
	now := time.Now()
	published, err := actuals.Read(node, now)
	switch {
	case errors.Is(err, actuals.ErrMissing):
		return "the agent is ready, but has published nothing on the Node"
	case err != nil:
		return err.Error()
	case published.Expired(now):
		return "the agent is ready, but what it published expired at " + published.ValidUntil.Format(time.RFC3339)
	case published.State == actuals.Unknown:
		return withDetail(cannotSee, published.Message)
	default:
		return ""
	}
}
