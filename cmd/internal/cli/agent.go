package cli

import (
	"log/slog"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent"
)

func (a *app) agentCommand() *cobra.Command {
	var node nodeFlags
	var options agent.Options
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Keep checking this node, and publish the result on its Node object",
		Example: `  actuary agent                  # as the DaemonSet runs it
  sudo actuary agent --kubeconfig agent.conf --node node-1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Log = slog.New(slog.NewJSONHandler(a.stderr, nil))
			// The daemon writes, so it never borrows kubelet's credentials.
			own := func(string) (*rest.Config, error) { return a.credentials.User() }
			return agent.Run(cmd.Context(), node.resolve(own), options)
		},
	}
	node.register(cmd)
	cmd.Flags().DurationVar(&options.Interval, "interval", agent.DefaultInterval, "the longest time between two full passes")
	return cmd
}
