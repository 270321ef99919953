package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/report"
)

type explainFlags struct {
	source         sourceFlags
	filter         podFilter
	remote         bool
	agentNamespace string
}

func (a *app) explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain [NAMESPACE/]POD",
		Short: "Show one pod layer by layer: did its resize really happen, and if not, why?",
		Long: `Show a pod's spec, allocation, status, runtime record and cgroups side by side, with the likely cause
of any difference. The exit status is that of verify, for this pod.

As "kubectl actuary", or with --remote, it runs the check in the agent on the pod's node. That needs the
right to exec into the agent's pod, which amounts to root on the node.`,
		Example: `  actuary explain oom-loop --demo
  sudo actuary explain shop/web-0
  kubectl actuary explain web-0 -n shop`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errNoPod
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			f.filter.pod = args[0]
			return a.explain(cmd.Context(), &f)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f.source.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.filter.namespace, "namespace", "n", "", "the pod's namespace (default: any on a node, the context's from elsewhere)")
	flags.BoolVar(&f.remote, "remote", a.isRemote(), "check through the agent on the pod's node")
	flags.StringVar(&f.agentNamespace, "agent-namespace", "actuary", "the namespace that the agent runs in")
	return cmd
}

func (a *app) explain(ctx context.Context, f *explainFlags) (err error) {
	if f.filter.namespace, f.filter.pod, err = f.filter.split(); err != nil {
		return err
	}
	var node *report.Report
	if f.remote && f.source.isLive() {
		node, err = a.checkRemotely(ctx, f)
	} else {
		node, err = a.check(ctx, &f.source)
	}
	if err != nil {
		return err
	}
	own, err := onePod(node, &f.filter)
	if err != nil {
		return err
	}
	a.exitWith(own.State)
	page := a.page()
	page.Explain(node, own)
	return page.Err()
}

func (a *app) checkRemotely(ctx context.Context, f *explainFlags) (*report.Report, error) {
	connection, err := a.cluster()
	if err != nil {
		return nil, err
	}
	a.credentials.Namespace = f.filter.namespace
	if f.filter.namespace, err = a.credentials.DefaultNamespace(); err != nil {
		return nil, err
	}
	return connection.CheckNodeOf(ctx, types.NamespacedName{Namespace: f.filter.namespace, Name: f.filter.pod}, f.agentNamespace)
}

func onePod(node *report.Report, filter *podFilter) (*report.Report, error) {
	keep, err := filter.compile()
	if err != nil {
		return nil, err
	}
	own := node.Filter(keep)
	if len(own.Pods) <= 1 {
		return own, filter.checkMatched(own)
	}
	var matches []string
	for i := range own.Pods {
		matches = append(matches, fmt.Sprintf("%s/%s (UID %s)", own.Pods[i].Namespace, own.Pods[i].Name, own.Pods[i].UID))
	}
	return nil, fmt.Errorf("%d pods are named %s: give the namespace or the UID of one of %s", len(matches), filter.pod, strings.Join(matches, ", "))
}
