package cluster

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

const (
	agentContainer = "agent"
	logLines       = 5
	logBytes       = 8 << 10
	cannotSee      = "the agent cannot see its node"
)

// whyNotReady finds the first step of an agent's start that failed. A request that fails here only costs a detail.
func (c *Cluster) whyNotReady(ctx context.Context, pod *corev1.Pod) Problem {
	problem := Problem{Node: targetNode(pod)}
	if pod.Spec.NodeName == "" {
		problem.Cause = withDetail("the agent's pod is not scheduled", podCondition(pod, corev1.PodScheduled).Message)
		return problem
	}
	var node corev1.Node
	if err := c.core.Get().Resource("nodes").Name(pod.Spec.NodeName).Timeout(requestTimeout).Do(ctx).Into(&node); err != nil {
		problem.Cause = withDetail("the agent is not ready, and its Node cannot be read", err.Error())
		return problem
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			problem.Cause = withDetail("the node is not ready", condition.Message)
			return problem
		}
	}

	status := agentStatus(pod)
	ended := status.State.Terminated
	if ended == nil {
		ended = status.LastTerminationState.Terminated
	}
	switch {
	case status.State.Running != nil:
		problem.Cause = whyRunningButNotReady(&node)
	case ended != nil:
		problem.Cause = withDetail("the agent keeps ending", ended.Reason)
	case status.State.Waiting != nil && status.State.Waiting.Message != "":
		problem.Cause = withDetail("the agent has not started", status.State.Waiting.Message)
		return problem
	default:
		// A volume that cannot be mounted shows only in an Event.
		problem.Cause = withDetail("the agent has not started", c.lastWarning(ctx, pod.ObjectMeta))
		return problem
	}
	problem.Log = c.lastLines(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
	return problem
}

func whyRunningButNotReady(node *corev1.Node) string {
	now := time.Now()
	published, err := actuals.Read(node, now)
	if err != nil || published.Expired(now) {
		return "the agent runs, but is not ready"
	}
	if published.State == actuals.Unknown || len(published.Unreadable) > 0 {
		return withDetail(cannotSee, published.Message)
	}
	return "the agent runs, but is not ready"
}

func agentStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == agentContainer {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func podCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// lastWarning returns the message of the latest warning about an object, or "".
func (c *Cluster) lastWarning(ctx context.Context, object metav1.ObjectMeta) string {
	selector := fields.Set{"involvedObject.uid": string(object.UID), "type": corev1.EventTypeWarning}
	options := &metav1.ListOptions{FieldSelector: selector.String(), Limit: pageSize}
	var events corev1.EventList
	err := c.core.Get().Namespace(object.Namespace).Resource("events").VersionedParams(options, c.params).Timeout(requestTimeout).Do(ctx).Into(&events)
	if err != nil {
		return "its Events cannot be read: " + err.Error()
	}
	var latest corev1.Event
	for _, event := range events.Items {
		if !event.LastTimestamp.Time.Before(latest.LastTimestamp.Time) {
			latest = event
		}
	}
	return latest.Message
}

// lastLines returns the end of an agent's log.
func (c *Cluster) lastLines(ctx context.Context, pod types.NamespacedName) []string {
	options := &corev1.PodLogOptions{Container: agentContainer, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes))}
	request := c.core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").VersionedParams(options, c.params)
	text, err := request.Timeout(requestTimeout).DoRaw(ctx)
	if err != nil {
		return []string{"(the log cannot be read: " + err.Error() + ")"}
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func withDetail(summary, detail string) string {
	if detail == "" {
		return summary
	}
	return summary + ": " + detail
}
