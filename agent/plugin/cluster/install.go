package cluster

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Component is a kind of pod that the chart makes, as its label app.kubernetes.io/component has it.
type Component string

// The components.
const (
	AgentComponent    Component = "agent"
	WatchdogComponent Component = "watchdog"
	testComponent     Component = "test"
)

func (c Component) selector() string {
	return "app.kubernetes.io/name=actuary,app.kubernetes.io/component=" + string(c)
}

// EachPodOf visits the pods of one of the install's components.
func (c *Cluster) EachPodOf(ctx context.Context, component Component, visit func(*corev1.Pod) error) error {
	_, err := c.eachPod(ctx, scope{namespace: c.agentNamespace, labels: component.selector()}, visit)
	return err
}

// WatchdogDeployment returns the watchdog of the install whose DaemonSet has a name.
func (c *Cluster) WatchdogDeployment(ctx context.Context, daemonSet string) (*appsv1.Deployment, error) {
	name := daemonSet + "-" + string(WatchdogComponent)
	deployment, err := c.client.AppsV1().Deployments(c.agentNamespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading Deployment %s/%s: %w", c.agentNamespace, name, err)
	}
	return deployment, nil
}
