package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/clusterwide/watchdog"
	"github.com/kube-actuary/actuary/cmd/internal/program"
)

func (a *app) watchdogCommand() *cobra.Command {
	options := watchdog.DefaultOptions()
	cmd := &cobra.Command{
		Use:   "watchdog",
		Short: "Say which nodes have a Ready agent, and take back the verdicts and holds of the others",
		Long: `Make sure that no verdict outlives its agent. The chart runs it unless watchdog.enabled=false.

It lists the nodes that have a Ready agent in the ConfigMap kube-public/actuary-status, which expires after 5 minutes.
On the other nodes it turns each True condition actuary/Enforced to Unknown, and ends the hold against Cluster Autoscaler.`,
		Example: `  actuary watchdog --namespace actuary`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, err := a.restConfig()
			if err != nil {
				return err
			}
			collectGarbageSooner()
			options.Log = program.Log(a.stderr)
			return watchdog.Run(cmd.Context(), api, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.Namespace, "namespace", "n", os.Getenv("POD_NAMESPACE"), "the namespace of the agents (default: POD_NAMESPACE)")
	flags.DurationVar(&options.Grace, "grace", options.Grace, "how long a node may have no Ready agent before its conditions become Unknown")
	flags.DurationVar(&options.HoldLasts, "hold-lease", options.HoldLasts, "how long a hold against Cluster Autoscaler outlasts the node's last Ready agent")
	flags.BoolVar(&options.Conditions, "conditions", options.Conditions, "turn conditions to Unknown")
	flags.BoolVar(&options.Holds, "holds", options.Holds, "end holds")
	flags.StringVar(&options.PodConditions, "pod-conditions", options.PodConditions, "the --pod-conditions of an agent whose pod lacks the annotation actuary/pod-conditions")
	flags.StringVar(&options.Listen, "listen", "", "the address for /metrics, /healthz and /readyz (default: none)")
	return cmd
}
