package cli

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/clusterwide/controller"
	"github.com/kube-actuary/actuary/cmd/internal/program"
)

// collectGarbageSooner trades CPU for memory, as nearly all of the heap is the picture of the cluster, which stays.
func collectGarbageSooner() {
	const percent = 50
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

func (a *app) controllerCommand() *cobra.Command {
	options := controller.DefaultOptions()
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Let autoscalers remove held nodes whose pods fit elsewhere, and reserve room that the scheduler overlooks",
		Long: `Act across nodes on what the agents publish. The chart runs it with controller.enabled=true.

It releases a held node once that node's pods would fit on the others at their replacement size.
With --placeholder-image, it binds a placeholder pod to each node where the kernel holds more than the scheduler counts.`,
		Example: `  actuary controller --namespace actuary --dry-run`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, err := a.restConfig()
			if err != nil {
				return err
			}
			collectGarbageSooner()
			options.Log = program.Log(a.stderr)
			return controller.Run(cmd.Context(), api, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.Namespace, "namespace", "n", os.Getenv("POD_NAMESPACE"), "the namespace of the Lease and the placeholders (default: POD_NAMESPACE)")
	flags.DurationVar(&options.Interval, "interval", options.Interval, "the time between two decisions")
	flags.DurationVar(&options.LeaseLasts, "lease", options.LeaseLasts, "how long other replicas wait for a leader that has died")
	flags.BoolVar(&options.Release, "release", options.Release, "release held nodes whose pods fit on the others")
	flags.DurationVar(&options.GrantLasts, "grant", options.GrantLasts, "how long an autoscaler has to remove a released node")
	flags.IntVar(&options.MaxGrants, "max-grants", options.MaxGrants, "how many nodes may be released at once")
	flags.Float64Var(&options.UtilizationThreshold, "utilization-threshold", options.UtilizationThreshold, "Cluster Autoscaler's --scale-down-utilization-threshold")
	flags.BoolVar(&options.AskTemplates, "ask-templates", false, "find the size of replacements by creating their templates in a server-side dry run")
	flags.StringVar(&options.PlaceholderImage, "placeholder-image", "", "an image of this program, for placeholder pods (default: reserve nothing)")
	flags.StringSliceVar(&options.PullSecrets, "placeholder-pull-secrets", nil, "the Secrets that pulling that image needs")
	flags.DurationVar(&options.PlaceholderLasts, "placeholder-lease", options.PlaceholderLasts, "how long a placeholder can outlast the controller")
	flags.BoolVar(&options.DryRun, "dry-run", false, "change nothing, and only report each action in logs, Events and metrics")
	flags.StringVar(&options.Listen, "listen", "", "the address for /metrics, /healthz and /readyz (default: none)")
	return cmd
}

func (a *app) placeholderCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "placeholder",
		Short:  "Sleep until this placeholder pod's time is up",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(cmd *cobra.Command, _ []string) error { return controller.RunPlaceholder(cmd.Context()) },
	}
}
