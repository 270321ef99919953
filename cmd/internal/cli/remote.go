package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/cluster"
	"github.com/kube-actuary/actuary/cmd/internal/program"
)

// remoteFlags chooses between this machine and an agent in the cluster.
type remoteFlags struct {
	remote         bool
	agentNamespace string
}

func (f *remoteFlags) register(cmd *cobra.Command, byDefault bool) {
	cmd.Flags().BoolVar(&f.remote, "remote", byDefault, "ask the cluster, and do not examine this machine")
	registerAgentNamespace(cmd, &f.agentNamespace)
}

func registerAgentNamespace(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVar(namespace, "agent-namespace", "actuary", "the namespace that the agent runs in")
}

// applies reports whether the command is for the cluster. A user who says where the node's files are means this machine.
func (f *remoteFlags) applies(local *nodeFlags) bool {
	return f.remote && local.node.HostRoot == "" && local.node.CgroupRoot == ""
}

func (a *app) cluster(agentNamespace string) (*cluster.Cluster, error) {
	config, err := a.credentials.User()
	if err != nil {
		return nil, err
	}
	config.UserAgent = "kubectl-actuary/" + program.Version()
	return cluster.New(config, agentNamespace)
}

// namespaceOr returns a namespace, or if that is empty the one that kubectl would use.
func (a *app) namespaceOr(namespace string) (string, error) {
	if namespace != "" {
		return namespace, nil
	}
	return a.credentials.DefaultNamespace()
}

// findNode returns the named node, or else that of the filter's pod. It then gives the filter that pod's namespace,
// so that a pod of the same name in another namespace is not taken for it.
func (a *app) findNode(ctx context.Context, remote *remoteFlags, node string, filter *podFilter) (*cluster.Cluster, string, error) {
	if node == "" && filter.pod == "" {
		return nil, "", errors.New("this command examines one node: name it with --node, or name one of its pods. " +
			"`kubectl actuary nodes` and `kubectl actuary pods -A` show the whole cluster, and --remote=false examines this machine")
	}
	connection, err := a.cluster(remote.agentNamespace)
	if err != nil || node != "" {
		return connection, node, err
	}
	if filter.namespace, filter.pod, err = filter.split(); err != nil {
		return nil, "", err
	}
	if filter.namespace, err = a.namespaceOr(filter.namespace); err != nil {
		return nil, "", err
	}
	pod, err := connection.Pod(ctx, filter.namespace, filter.pod)
	if err != nil {
		return nil, "", err
	}
	if pod.Spec.NodeName == "" {
		return nil, "", fmt.Errorf("pod %s/%s is not on a node yet, so it has no cgroup", pod.Namespace, pod.Name)
	}
	return connection, pod.Spec.NodeName, nil
}

// errRunInAgent names the kubectl command for what has to run in the agent's own pod.
func errRunInAgent(ctx context.Context, connection *cluster.Cluster, node, execFlags, command string) error {
	agent, err := connection.Agent(ctx, node)
	if err != nil {
		return err
	}
	exec := strings.TrimSpace("kubectl exec " + execFlags)
	return fmt.Errorf("run this in the agent's pod: %s -n %s %s -- actuary %s", exec, agent.Namespace, agent.Name, command)
}

// warnIfNoNode helps a user who has run the program on a Linux laptop under its own name.
func (a *app) warnIfNoNode(result *report.Report) {
	if slices.Contains(result.Unreadable, actuals.LayerKernel) && slices.Contains(result.Unreadable, actuals.LayerRuntime) {
		a.warn("this examined the machine that it runs on. If that is not a node, pass --remote to ask the cluster")
	}
}
