package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/cmd/internal/cluster"
	"github.com/kube-actuary/actuary/cmd/internal/render"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// Each try lists all agents and nodes, so the pause between tries grows.
const (
	firstHealthPause   = time.Second
	longestHealthPause = 30 * time.Second
)

func (a *app) healthCommand() *cobra.Command {
	var installation cluster.Installation
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Check that every node has an agent that can see it",
		Long: `Check that every node which should have an agent has one, and that the agent can see its node.
For each that does not, print the cause. This is what "helm test" runs.

The exit status is 0 if all agents work, 1 if one is missing or blind, and 2 if that cannot be told.
A wrong limit that an agent has found is not a failure here; "nodes" lists those.`,
		Example: `  kubectl actuary health --wait 2m`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.health(cmd.Context(), installation, wait) },
	}
	flags := cmd.Flags()
	flags.StringVar(&installation.DaemonSet.Namespace, "agent-namespace", "actuary", "the namespace that the agent runs in")
	flags.StringVar(&installation.DaemonSet.Name, "daemonset", "actuary", "the name of the agents' DaemonSet")
	flags.BoolVar(&installation.Publishes, "publish", true, "expect each agent to publish on its Node; turn it off if the agents have it off")
	flags.DurationVar(&wait, "wait", 0, "how long to wait for all agents to work")
	return cmd
}

func (a *app) health(ctx context.Context, installation cluster.Installation, wait time.Duration) error {
	connection, err := a.cluster(installation.DaemonSet.Namespace)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(wait)
	for pause := firstHealthPause; ; pause = min(2*pause, longestHealthPause) {
		health, err := connection.Health(ctx, installation)
		isHealthy := err == nil && len(health.Problems) == 0
		if isHealthy {
			_, err := fmt.Fprintf(a.stdout, "OK: the agent works on %s.\n", units.Count(health.Nodes, "node"))
			return err
		}
		if left := time.Until(deadline); left > 0 {
			select {
			case <-time.After(min(pause, left)):
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err != nil {
			return err
		}
		a.status = exitDrift
		_, err = fmt.Fprint(a.stdout, describeProblems(health))
		return err
	}
}

func describeProblems(health cluster.Health) string {
	var text strings.Builder
	for _, problem := range health.Problems {
		line := problem.Cause
		if problem.Node != "" {
			line = problem.Node + ": " + line
		}
		fmt.Fprintln(&text, render.Safe(line))
		for _, logged := range problem.Log {
			fmt.Fprintln(&text, "    "+render.Safe(logged))
		}
	}
	if health.Omitted > 0 {
		fmt.Fprintf(&text, "and %s\n", units.Count(health.Omitted, "more agent"))
	}
	return text.String()
}
