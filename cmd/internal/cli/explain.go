package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/cluster"
	"github.com/kube-actuary/actuary/cmd/internal/render"
	"github.com/kube-actuary/actuary/cmd/internal/workload"
)

type explainFlags struct {
	source    sourceFlags
	remote    remoteFlags
	selection selectionFlags
	output    format
	all       bool
}

func (a *app) explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain (TYPE/NAME | [NAMESPACE/]POD | -l SELECTOR)",
		Short: "Show pods layer by layer: did a resize really happen, and if not, why?",
		Long: `Show a pod's sizes at each layer side by side, with the cause of any difference and the next step.
Of several pods it shows one for each reason. The exit status is that of verify, for these pods.

As "kubectl actuary", or with --remote, it needs only the right to read the pods. If you may also exec into the
agents, which amounts to root on their nodes, it adds the runtime's record, the cgroups and the history.
A pod that was deleted in the last 24 hours still has its history; from elsewhere, give its node with --node.

` + kindsHelp,
		Example: `  actuary explain oom-loop --demo
  kubectl actuary explain deploy/web -n shop
  kubectl actuary explain web-0 -n shop -o json
  sudo actuary explain shop/web-0`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.explain(cmd.Context(), &f) },
	}
	f.source.register(cmd)
	f.remote.register(cmd, a.isRemote())
	f.selection.register(cmd)
	f.output.register(cmd)
	cmd.Flags().Lookup("namespace").Usage = "the pods' namespace (default: any on a node, the context's from elsewhere)"
	cmd.Flags().BoolVar(&f.all, "all", false, "show every pod, and ask the agents on all their nodes")
	return cmd
}

func (a *app) explain(ctx context.Context, f *explainFlags) error {
	if err := f.selection.requireTarget(); err != nil {
		return err
	}
	explain := a.explainOnNode
	if f.source.isLive() && f.remote.applies(&f.source.nodeFlags) {
		explain = a.explainInCluster
	}
	result, err := explain(ctx, f)
	if err != nil {
		return err
	}
	a.exitWith(result.State)
	if f.output != tableFormat {
		return encodeResult(a.stdout, f.output, result)
	}
	page := a.page()
	page.ExplainPods(result, render.Detail(f.all))
	return page.Err()
}

func (a *app) explainInCluster(ctx context.Context, f *explainFlags) (workload.Result, error) {
	connection, selection, err := a.connect(&f.selection, f.remote.agentNamespace)
	if err != nil {
		return workload.Result{}, err
	}
	explanation, err := workload.Explain(ctx, connection, selection, f.all)
	noSuchWorkload := selection.Kind != cluster.Pod && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err))
	if pod, isPossible := f.selection.namespacedPod(); noSuchWorkload && isPossible {
		if other, otherErr := workload.Explain(ctx, connection, pod, f.all); otherErr == nil {
			explanation = other
			err = nil
		}
	}
	noSuchPod := selection.Kind == cluster.Pod && apierrors.IsNotFound(err)
	if noSuchPod {
		return explainDeleted(ctx, connection, selection, f.source.node.Name, err)
	}
	switch {
	case explanation.CheckErr == nil:
		// Every agent that was asked has answered.
	case apierrors.IsForbidden(explanation.CheckErr):
		a.warn("the runtime's record and the cgroups are left out, as you may not exec into the agent")
	default:
		a.warn(explanation.CheckErr.Error())
	}
	return explanation.Result, err
}

func (a *app) explainOnNode(ctx context.Context, f *explainFlags) (workload.Result, error) {
	selection, err := f.selection.parse()
	if err != nil {
		return workload.Result{}, err
	}
	node, err := a.check(ctx, &f.source)
	if err != nil {
		return workload.Result{}, err
	}
	result := presentOrDeleted(node, selection)
	if pod, isPossible := f.selection.namespacedPod(); len(result.Pods) == 0 && isPossible {
		result = presentOrDeleted(node, pod)
	}
	if len(result.Pods) == 0 {
		asked := podFilter{namespace: f.selection.namespace, pod: f.selection.target, selector: f.selection.selector}
		return result, fmt.Errorf("%w%s", asked.checkMatched(node.Filter(func(*report.Pod) bool { return false })), historyProblem(node))
	}
	if selection.Kind == cluster.Pod && len(result.Pods) > 1 {
		return result, errAmbiguous(selection.Name, result.Pods)
	}
	return result, nil
}

func errAmbiguous(name string, pods []workload.Pod) error {
	var matches []string
	for i := range pods {
		matches = append(matches, fmt.Sprintf("%s/%s (UID %s)", pods[i].Namespace, pods[i].Name, pods[i].UID))
	}
	return fmt.Errorf("%d pods are named %s: give the namespace or the UID of one of %s", len(matches), name, strings.Join(matches, ", "))
}
