package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/kube-actuary/actuary/agent/report"
)

// execTimeout allows for the settling time of a check, on a node that is overloaded.
const execTimeout = 2 * time.Minute

// CheckNodeOf has the agent on a pod's node check that node.
func (c *Cluster) CheckNodeOf(ctx context.Context, name types.NamespacedName, agentNamespace string) (*report.Report, error) {
	var pod corev1.Pod
	if err := c.core.Get().Namespace(name.Namespace).Resource("pods").Name(name.Name).Timeout(requestTimeout).Do(ctx).Into(&pod); err != nil {
		return nil, fmt.Errorf("pod %s: %w", name, err)
	}
	if pod.Spec.NodeName == "" {
		return nil, fmt.Errorf("pod %s is not on a node yet, so it has no cgroup", name)
	}
	running := fields.Set{"spec.nodeName": pod.Spec.NodeName, "status.phase": string(corev1.PodRunning)}
	agents, err := c.agents(ctx, agentNamespace, running.String())
	if err != nil {
		return nil, err
	}
	if len(agents) == 0 {
		return nil, fmt.Errorf("no agent runs on node %s in namespace %s: install it, or pass --agent-namespace", pod.Spec.NodeName, agentNamespace)
	}
	agent := &agents[0]
	for i := range agents {
		if agents[i].DeletionTimestamp == nil {
			agent = &agents[i]
		}
	}
	return c.verifyIn(ctx, agent)
}

func (c *Cluster) verifyIn(ctx context.Context, agent *corev1.Pod) (*report.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, execTimeout)
	defer cancel()
	executor, err := c.executor(agent, "actuary", "verify", "--output", "json")
	if err != nil {
		return nil, err
	}
	var stdout, stderr bytes.Buffer
	// The exit status is not zero for Drift, so what counts is whether there is a report.
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
	var result report.Report
	decodeErr := json.Unmarshal(stdout.Bytes(), &result)
	switch {
	case result.Version > report.Version:
		return nil, fmt.Errorf("the agent's report has version %d, and this plugin reads version %d: upgrade it", result.Version, report.Version)
	case decodeErr == nil:
		return &result, nil
	case err == nil:
		err = decodeErr
	}
	return nil, fmt.Errorf("exec in %s/%s, which needs the right to create pods/exec: %w %s", agent.Namespace, agent.Name, err, strings.TrimSpace(stderr.String()))
}

// executor tries WebSockets and then SPDY, as kubectl does.
func (c *Cluster) executor(pod *corev1.Pod, command ...string) (remotecommand.Executor, error) {
	options := &corev1.PodExecOptions{Container: pod.Spec.Containers[0].Name, Command: command, Stdout: true, Stderr: true}
	url := c.core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").VersionedParams(options, c.params).URL()
	websocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, url.String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, url)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}
