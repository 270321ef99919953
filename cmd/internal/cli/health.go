package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-actuary/actuary/agent/plugin/fleet"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// healthPause is the time between two tries. Each lists all nodes.
const healthPause = 5 * time.Second

func (a *app) healthCommand() *cobra.Command {
	var installation fleet.Installation
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Check that every node has an agent that can see it",
		Long: `Check that every node which should have an agent has one, and that the agent can see its node.
If the install has a watchdog, check that too. For each that fails, print what is known of the cause. This is what "helm test" runs.

The exit status is 0 if all work, 1 if one is missing or blind, and 2 if that cannot be told.
A wrong limit that an agent has found is not a failure here; "nodes" lists those.`,
		Example: `  kubectl actuary health --wait 2m`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.health(cmd.Context(), installation, timeout) },
	}
	flags := cmd.Flags()
	flags.StringVar(&installation.DaemonSet, "daemonset", "actuary", "the name of the agents' DaemonSet")
	flags.BoolVar(&installation.Publishes, "publish", true, "expect each agent to publish on its Node; turn it off if the agents have it off")
	flags.DurationVar(&timeout, "wait", 0, "how long to wait for all agents to work")
	return cmd
}

func (a *app) health(ctx context.Context, installation fleet.Installation, timeout time.Duration) error {
	connection, err := a.cluster()
	if err != nil {
		return err
	}
	var health fleet.Health
	var lastErr error
	// A try goes by ctx, so that the end of the wait does not cut it short.
	_ = wait.PollUntilContextTimeout(ctx, healthPause, timeout, true, func(context.Context) (bool, error) {
		health, lastErr = fleet.HealthOf(ctx, connection, installation)
		return lastErr == nil && health.Problem == "", nil
	})
	if err := cmp.Or(ctx.Err(), lastErr); err != nil {
		return err
	}
	page := a.page(&outputFlags{})
	page.Health(health, a.agentNamespace)
	if health.NewerKubelets > 0 {
		a.warn("Actuary is older than the cluster: it does not know the kubelet of " + units.Count(health.NewerKubelets, "node") +
			", so the values that kubelet chose there are not verified. Upgrade Actuary.")
	}
	if health.Problem != "" {
		return cmp.Or(page.Err(), error(exitDrift))
	}
	return page.Err()
}
