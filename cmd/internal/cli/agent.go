package cli

import (
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent"
)

// agentGCPercent trades CPU for memory, as the agent makes little garbage and runs on every node.
const agentGCPercent = 25

func (a *app) agentCommand() *cobra.Command {
	var node nodeFlags
	var against []string
	options := agent.DefaultOptions()
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Keep checking this node, and publish the result on its Node object",
		Example: `  actuary agent --listen :9464
  actuary agent --hold karpenter --reassert --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(agentGCPercent)
			}
			options.Log = slog.New(slog.NewJSONHandler(escaping{a.stderr}, nil))
			options.Hold.Pod = types.NamespacedName{Namespace: os.Getenv("POD_NAMESPACE"), Name: os.Getenv("POD_NAME")}
			for _, name := range against {
				options.Hold.Against = append(options.Hold.Against, agent.Autoscaler(name))
			}
			// The daemon writes, so it never borrows kubelet's credentials.
			own := func(string) (*rest.Config, error) { return a.credentials.User() }
			return agent.Run(cmd.Context(), node.resolve(own), options)
		},
	}
	node.register(cmd)
	flags := cmd.Flags()
	hold := &options.Hold
	flags.DurationVar(&options.Interval, "interval", options.Interval, "the longest time between two checks for changes, and how often cgroups are polled if they are not watched")
	flags.DurationVar(&options.Resync, "resync", options.Resync, "how often all pods are read again, even if no change was noticed")
	flags.BoolVar(&options.WatchCgroups, "watch-cgroups", options.WatchCgroups, "watch the cgroups with inotify")
	flags.BoolVar(&options.NameWriters, "name-writers", false, "name the processes that change cgroups; needs CAP_SYS_ADMIN and the node's PID namespace")
	flags.BoolVar(&options.Publish, "publish", options.Publish, "write the Node's annotations")
	flags.BoolVar(&options.Events, "events", options.Events, "write Events on pods")
	flags.StringVar((*string)(&options.PodConditions), "pod-conditions", string(options.PodConditions), "which pods get the condition actuary/Enforced: off, resized or all")
	flags.StringVar(&options.Listen, "listen", "", "the address for /metrics, /healthz and /readyz (default: none)")
	flags.StringVar(&options.MetricsTokenFile, "metrics-token-file", "", "a file with the bearer token for the series that name pods")
	flags.StringSliceVar(&against, "hold", nil, "the autoscalers to keep from removing a node that only looks idle: karpenter, cluster-autoscaler")
	flags.StringVar(&hold.Selector, "hold-selector", "", "a label selector for the pods that can cause a hold (default: all)")
	flags.TextVar(&hold.Threshold.CPU, "hold-cpu", hold.Threshold.CPU, "hold the node if its pods would need more than this `quantity` of extra CPU when re-created")
	flags.TextVar(&hold.Threshold.Memory, "hold-memory", hold.Threshold.Memory, "hold the node if its pods would need more than this `quantity` of extra memory when re-created")
	flags.DurationVar(&hold.Longest, "hold-max", hold.Longest, "the longest that one cause can hold the node")
	flags.DurationVar(&hold.Lease, "hold-lease", hold.Lease, "how long a hold against Karpenter outlasts the agent")
	flags.BoolVar(&options.Reassert, "reassert", false, "have the runtime repair each KernelMismatch that is reported")
	flags.BoolVar(&options.DryRun, "dry-run", false, "make no holds or repairs, and only report them in logs, Events and metrics")
	return cmd
}
