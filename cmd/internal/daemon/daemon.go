// Package daemon has the flags of the agent that runs on each node.
package daemon

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/act/hold"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/credentials"
	"github.com/kube-actuary/actuary/cmd/internal/nodeflags"
	"github.com/kube-actuary/actuary/cmd/internal/program"
)

// Command returns the command that runs the agent, under a name.
func Command(name string) *cobra.Command {
	var kubeconfig, kubeContext string
	var against []string
	options := agent.DefaultOptions()
	cmd := &cobra.Command{
		Use:   name,
		Short: "Keep checking this node, and publish the result on its Node object",
		Example: `  actuary-agent --listen :9464
  actuary-agent --hold karpenter --reassert --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := limitMemory(); err != nil {
				return err
			}
			options.Log = program.Log(cmd.ErrOrStderr())
			options.Hold.Self = types.NamespacedName{Namespace: os.Getenv("POD_NAMESPACE"), Name: os.Getenv("POD_NAME")}
			for _, name := range against {
				options.Hold.Against = append(options.Hold.Against, actuals.Autoscaler(name))
			}
			// The daemon writes, so it never borrows kubelet's credentials.
			options.Node = nodeflags.Resolve(options.Node, func(string) (*rest.Config, error) { return credentials.Own(kubeconfig, kubeContext) })
			return agent.Run(cmd.Context(), options)
		},
	}
	flags := cmd.Flags()
	nodeflags.Register(flags, &options.Node)
	registerOptions(flags, &options)
	registerHold(flags, &options.Hold)
	flags.StringSliceVar(&against, "hold", nil, "the autoscalers to keep from removing a node that only looks idle: karpenter, cluster-autoscaler")
	flags.StringVar(&kubeconfig, "kubeconfig", "", "the kubeconfig to use (default: as kubectl, else the pod's service account)")
	flags.StringVar(&kubeContext, "context", "", "the kubeconfig context to use")
	return cmd
}

func registerOptions(flags *pflag.FlagSet, options *agent.Options) {
	flags.DurationVar(&options.Interval, "interval", options.Interval, "the longest time between two checks for changes, and how often cgroups are polled if they are not watched")
	flags.DurationVar(&options.Resync, "resync", options.Resync, "how often all pods are read again, even if no change was noticed")
	flags.BoolVar(&options.WatchCgroups, "watch-cgroups", options.WatchCgroups, "watch the cgroups with inotify")
	flags.BoolVar(&options.NameWriters, "name-writers", false, "name the processes that change cgroups; needs CAP_SYS_ADMIN and the node's PID namespace")
	flags.BoolVar(&options.Publish, "publish", options.Publish, "write the Node's annotations")
	flags.BoolVar(&options.Events, "events", options.Events, "write Events on pods")
	flags.StringVar((*string)(&options.PodConditions), "pod-conditions", string(options.PodConditions), "which pods get the condition actuary/Enforced: off, resized or all")
	flags.BoolVar(&options.Watchdog, "watchdog", false, "say on the Node that its state counts only while the watchdog's status lists it")
	flags.StringVar(&options.Listen, "listen", "", "the address for /metrics, /healthz and /readyz (default: none)")
	flags.StringVar(&options.Diagnose, "diagnose", "", "the address on loopback at which the plugin can ask for reports; it looks for 127.0.0.1:19464 (default: none)")
	flags.StringVar(&options.MetricsTokenFile, "metrics-token-file", "", "a file with the bearer token for the series that name pods")
	flags.BoolVar(&options.ContainerMetrics, "container-metrics", false, "export the enforced requests and limits of every container, to a scraper with that token")
	flags.BoolVar(&options.Reassert, "reassert", false, "have the runtime repair each KernelMismatch that is reported")
	flags.BoolVar(&options.DryRun, "dry-run", false, "make no holds or repairs, and only report them in logs, Events and metrics")
}

func registerHold(flags *pflag.FlagSet, config *hold.Config) {
	flags.Func("hold-selector", "a label selector for the pods that can cause a hold, as a `string` (default: all)", func(text string) (err error) {
		config.Selector, err = labels.Parse(text)
		return err
	})
	flags.TextVar(&config.Threshold.CPU, "hold-cpu", config.Threshold.CPU, "hold the node if its pods would need more than this `quantity` of extra CPU when re-created")
	flags.TextVar(&config.Threshold.Memory, "hold-memory", config.Threshold.Memory, "hold the node if its pods would need more than this `quantity` of extra memory when re-created")
	flags.DurationVar(&config.Longest, "hold-max", config.Longest, "the longest that one cause can hold the node")
	flags.DurationVar(&config.Lease, "hold-lease", config.Lease, "how long a hold against Karpenter outlasts the agent")
}
