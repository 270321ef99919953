package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/cpu"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

type explainFlags struct {
	source    sourceFlags
	selection selectionFlags
	output    outputFlags
	all       bool
}

func (a *app) explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain " + targetsUse,
		Short: "Say whether the kernel has a pod's size, and if not, why and what to do",
		Long: `Show what is wrong with a pod, its cause and the next step, and then its sizes at each layer side by side.
Of several pods it shows one for each reason. -o wide adds the cgroups. The exit status is that of verify, for these pods.

As "kubectl actuary", or with --remote, it needs only the right to read the pods. With the Role actuary-diagnose it
also asks the agents, and adds the runtime's record, the kernel's values, usage and the history. A node with no agent is
read through its kubelet, if you may get nodes/proxy. To tell a throttled container from a starved one, it reads the node
twice: 3 seconds apart through an agent, and 21 through kubelet.
A pod that was deleted in the last 24 hours still has its history; from elsewhere, give its node with --node.

` + kindsHelp,
		Example: `  actuary explain --demo
  kubectl actuary explain deploy/web -n shop
  kubectl actuary explain web-0 -n shop -o json
  sudo actuary explain shop/web-0`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.explain(cmd.Context(), &f) },
	}
	f.source.register(a, cmd)
	f.selection.register(a, cmd)
	f.output.register(cmd)
	cmd.Flags().BoolVar(&f.all, "all", false, "show every pod, and ask all their nodes")
	return cmd
}

func (a *app) explain(ctx context.Context, f *explainFlags) error {
	if f.selection.isEmpty() && f.source.isLive() {
		return errNoTarget
	}
	explain := a.explainOnNode
	if f.source.asksCluster() {
		explain = a.explainInCluster
	}
	result, err := explain(ctx, f)
	if err != nil {
		return err
	}
	if !f.output.isForPeople() {
		for i, pod := range result.Pods {
			if pod.Report != nil && len(pod.Report.Pods) > 0 {
				result.Pods[i].CPU = cpu.Explain(pod.NodeReport, &pod.Report.Pods[0])
			}
		}
		return cmp.Or(printData(a.stdout, &f.output, result, podNames(result.Pods)), exitFor(result.State))
	}
	page := a.page(&f.output)
	if f.selection.isEmpty() && !f.all {
		page.ExplainWorst(result)
	} else {
		page.ExplainPods(result, render.Detail(f.all))
	}
	return cmp.Or(page.Err(), exitFor(result.State))
}

func podNames(pods []verdict.PodResult) []string {
	return namesOf(pods, func(pod verdict.PodResult) string { return "pod/" + pod.Name })
}

func (a *app) explainInCluster(ctx context.Context, f *explainFlags) (verdict.Result, error) {
	a.asking.showsProgress = true
	selected, err := a.selected(ctx, &f.selection)
	if err != nil {
		return verdict.Result{}, err
	}
	explanation, err := query.Explain(ctx, selected, f.all)
	if targets := selected.Targets; len(targets) == 1 && targets[0].IsPod() && apierrors.IsNotFound(err) {
		return explainDeleted(ctx, selected.Cluster, targets[0], f.source.node.Name, err)
	}
	a.warnNotAsked(explanation.AskErr)
	return explanation.Result, err
}

// warnNotAsked says why some agents were not asked, if err is not nil.
func (a *app) warnNotAsked(err error) {
	switch {
	case errors.Is(err, cluster.ErrMayNotConsult):
		a.warn("this shows only what the API has, as " + err.Error())
	case err != nil:
		a.warn(err.Error())
	}
}

// explainDeleted asks an agent about a pod that the API does not have. Without a node, it goes by the pod's Events.
func explainDeleted(ctx context.Context, connection *cluster.Cluster, pod cluster.Target, node string, notFound error) (verdict.Result, error) {
	if node == "" {
		// A user who may not read Events can still name the node.
		node, _ = connection.LastNodeOf(ctx, pod.Namespace, pod.Name)
	}
	if node == "" {
		return verdict.Result{}, fmt.Errorf("%w. If it was deleted in the last 24 hours, give its node with --node to see its history", notFound)
	}
	checked, err := connection.Report(ctx, node)
	if err != nil {
		return verdict.Result{}, fmt.Errorf("%w, and its history cannot be read: %w", notFound, err)
	}
	result := presentOrDeleted(checked, query.Filter{Namespace: pod.Namespace, Args: []string{pod.Name}})
	if len(result.Pods) == 0 {
		return result, fmt.Errorf("%w, and node %s has no history of it", notFound, node)
	}
	return result, nil
}

// presentOrDeleted returns the pods of a node that a filter picks, or if there are none, the deleted pod of that name.
func presentOrDeleted(node *report.Report, filter query.Filter) verdict.Result {
	if result := query.FromReport(node, filter); len(result.Pods) > 0 {
		return result
	}
	return query.FromHistory(node, filter)
}

func (a *app) explainOnNode(ctx context.Context, f *explainFlags) (verdict.Result, error) {
	filter, err := a.filter(&f.selection)
	if err != nil {
		return verdict.Result{}, err
	}
	node, err := a.measure(ctx, &f.source, &evidence.CPUMeter{})
	if err != nil {
		return verdict.Result{}, err
	}
	result := presentOrDeleted(node, filter)
	if len(result.Pods) == 0 {
		return result, cmp.Or(errNoMatch(node, filter), fmt.Errorf("node %s has no pods", node.Node))
	}
	if isOneName := len(filter.Args) == 1 && !strings.Contains(filter.Args[0], "/"); isOneName && len(result.Pods) > 1 {
		matches := namesOf(result.Pods, func(pod verdict.PodResult) string {
			return fmt.Sprintf("%s/%s (UID %s)", pod.Namespace, pod.Name, pod.UID)
		})
		return result, fmt.Errorf("%d pods are named %s: give the namespace or the UID of one of %s", len(matches), filter.Args[0], strings.Join(matches, ", "))
	}
	return result, nil
}
