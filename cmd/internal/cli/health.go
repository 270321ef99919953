package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/plugin/fleet"
)

// Each try lists all nodes, so the pause between tries grows.
const (
	firstHealthPause   = time.Second
	longestHealthPause = 15 * time.Second
)

func (a *app) healthCommand() *cobra.Command {
	var installation fleet.Installation
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Check that every node has an agent that can see it",
		Long: `Check that every node which should have an agent has one, and that the agent can see its node.
For each that does not, print what is known of the cause. This is what "helm test" runs.

The exit status is 0 if all agents work, 1 if one is missing or blind, and 2 if that cannot be told.
A wrong limit that an agent has found is not a failure here; "nodes" lists those.`,
		Example: `  kubectl actuary health --wait 2m`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.health(cmd.Context(), installation, wait) },
	}
	flags := cmd.Flags()
	flags.StringVar(&installation.DaemonSet, "daemonset", "actuary", "the name of the agents' DaemonSet")
	flags.BoolVar(&installation.Publishes, "publish", true, "expect each agent to publish on its Node; turn it off if the agents have it off")
	flags.DurationVar(&wait, "wait", 0, "how long to wait for all agents to work")
	return cmd
}

func (a *app) health(ctx context.Context, installation fleet.Installation, wait time.Duration) error {
	connection, err := a.cluster()
	if err != nil {
		return err
	}
	deadline := time.Now().Add(wait)
	health, err := fleet.HealthOf(ctx, connection, installation)
	for pause := firstHealthPause; (err != nil || health.Problem != "") && time.Now().Before(deadline); pause = min(2*pause, longestHealthPause) {
		if !sleep(ctx, min(pause, time.Until(deadline))) {
			return ctx.Err()
		}
		health, err = fleet.HealthOf(ctx, connection, installation)
	}
	if err != nil {
		return err
	}
	page := a.page(&outputFlags{})
	page.Health(health, a.agentNamespace)
	if health.Problem != "" {
		return cmp.Or(page.Err(), error(exitDrift))
	}
	return page.Err()
}

// sleep reports whether ctx has outlasted it.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
