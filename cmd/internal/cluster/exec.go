package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/kube-actuary/actuary/agent/report"
)

// execTimeout allows for the settling time of a check, on a node that is overloaded.
const execTimeout = 2 * time.Minute

// agentSelector matches the agent's pods, as deploy labels them.
const agentSelector = "app.kubernetes.io/name=actuary,app.kubernetes.io/component=agent"

// Agent returns the agent's pod on a node. During a rollout it prefers the one that is staying.
func (c *Cluster) Agent(ctx context.Context, node string) (*corev1.Pod, error) {
	running := fields.Set{"spec.nodeName": node, "status.phase": string(corev1.PodRunning)}
	var agent *corev1.Pod
	_, err := c.EachPod(ctx, Scope{namespace: c.agentNamespace, labels: agentSelector, fields: running.String()}, func(pod *corev1.Pod) error {
		if agent == nil || pod.DeletionTimestamp == nil {
			agent = pod
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("looking for the agent: %w", err)
	}
	if agent == nil {
		return nil, fmt.Errorf("no agent runs on node %s in namespace %s: install it, or pass --agent-namespace", node, c.agentNamespace)
	}
	return agent, nil
}

// Output is how a command ended in an agent's pod.
type Output struct {
	Stdout, Stderr string
	Status         int
}

// RunOn runs `actuary` with arguments in the agent's pod on a node. An exit status other than 0 is not an error.
func (c *Cluster) RunOn(ctx context.Context, node string, args ...string) (Output, error) {
	agent, err := c.Agent(ctx, node)
	if err != nil {
		return Output{}, err
	}
	executor, err := c.executor(agent, append([]string{"actuary"}, args...)...)
	if err != nil {
		return Output{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, execTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
	exit, exited := errors.AsType[exec.CodeExitError](err)
	if err != nil && !exited {
		return Output{}, fmt.Errorf("exec in %s/%s, which needs the right to create pods/exec: %w", agent.Namespace, agent.Name, err)
	}
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Status: exit.Code}, nil
}

// CheckNode has the agent on a node check that node now.
func (c *Cluster) CheckNode(ctx context.Context, node string) (*report.Report, error) {
	output, err := c.RunOn(ctx, node, "verify", "--output", "json")
	if err != nil {
		return nil, err
	}
	// The exit status is not zero for Drift, so what counts is whether there is a report.
	var result report.Report
	err = json.Unmarshal([]byte(output.Stdout), &result)
	if result.Version > report.Version {
		return nil, fmt.Errorf("the agent's report has version %d, and this plugin reads version %d: upgrade it", result.Version, report.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("the agent on %s gave no report (%w), and exit status %d: %s", node, err, output.Status, strings.TrimSpace(output.Stderr))
	}
	return &result, nil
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
