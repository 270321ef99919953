package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

type verifyFlags struct {
	source sourceFlags
	// selection has --pod as its one argument.
	selection  selectionFlags
	output     outputFlags
	all, watch bool
}

func (a *app) verifyCommand() *cobra.Command {
	var f verifyFlags
	var pod string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check a node, or a recorded one",
		Long: `Compare what kubelet allocated with the runtime's records and the kernel's cgroups, and list the findings by cause.

A difference is reported only once it has lasted, so a check of this machine can take 15 seconds.
The exit status is 0 for OK or Resizing, 1 for Drift, and 2 for Unknown or an error.

As "kubectl actuary", or with --remote, it asks the agent on the node that --node or --pod names.
That needs the Role actuary-diagnose. A node with no agent is read through its kubelet, if you may get nodes/proxy.`,
		Example: `  actuary verify --demo
  kubectl actuary verify --node node-1
  sudo actuary verify -n shop -l app=web
  sudo actuary verify --pod shop/web-0 --watch
  actuary verify --snapshot node.tar.gz -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if pod != "" {
				f.selection.args = []string{pod}
			}
			return a.verify(cmd.Context(), &f)
		},
	}
	f.source.register(a, cmd)
	f.output.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.selection.labels, "selector", "l", "", "only the pods that match this label selector")
	flags.StringVar(&pod, "pod", "", "only this pod: [NAMESPACE/]NAME, or its UID")
	flags.BoolVar(&f.all, "all", false, "list expected differences too, such as rounding")
	flags.BoolVarP(&f.watch, "watch", "w", false, "go on to print each change, layer by layer")
	_ = cmd.RegisterFlagCompletionFunc("pod", a.completeType("pods"))
	cmd.MarkFlagsMutuallyExclusive("watch", "snapshot")
	cmd.MarkFlagsMutuallyExclusive("watch", "demo")
	return cmd
}

func (a *app) verify(ctx context.Context, f *verifyFlags) error {
	if err := f.selection.validate(*a.kubectl.Namespace); err != nil {
		return err
	}
	filter, err := a.filter(&f.selection)
	if err != nil {
		return err
	}
	check := func() (*report.Report, error) { return a.check(ctx, &f.source) }
	follow := func(ctx context.Context, deliver func(*report.Report)) error {
		return agent.Watch(ctx, a.thisNode(&f.source.nodeFlags), deliver)
	}
	if f.watch && a.asking.source == cluster.KubeletSource {
		return errors.New("--watch needs the agent, as kubelet keeps no history")
	}
	if f.source.asksCluster() {
		a.asking.showsProgress = true
		connection, node, err := a.findNode(ctx, f.source.node.Name, &filter)
		if err != nil {
			return err
		}
		check = func() (*report.Report, error) { return evidence.NewGatherer(connection).Report(ctx, node) }
		follow = func(ctx context.Context, deliver func(*report.Report)) error {
			return query.FollowNode(ctx, connection, node, deliver)
		}
	}
	if f.watch {
		return a.watch(ctx, f, filter, follow)
	}
	result, err := check()
	if err != nil {
		return err
	}
	result = result.Filter(filter.Keeps)
	if err := errNoMatch(result, filter); err != nil && len(result.Pods) == 0 {
		return err
	}
	return cmp.Or(a.printReport(f, result), exitFor(result.State))
}

// findNode returns the named node, or else that of the filter's pod. It then gives the filter that pod's UID, so that a
// pod of the same name in another namespace is not taken for it.
func (a *app) findNode(ctx context.Context, node string, filter *query.Filter) (*cluster.Cluster, string, error) {
	if node == "" && len(filter.Args) == 0 {
		return nil, "", errNoNode
	}
	if node != "" {
		connection, err := a.cluster()
		return connection, node, err
	}
	selected, err := a.selected(ctx, &selectionFlags{args: filter.Args})
	if err != nil {
		return nil, "", err
	}
	target := selected.Targets[0]
	if !target.IsPod() {
		return nil, "", fmt.Errorf("%s is no pod; `kubectl actuary explain` takes workloads", filter.Args[0])
	}
	pod, err := selected.Pod(ctx, target.Namespace, target.Name)
	if err != nil {
		return nil, "", err
	}
	if pod.Spec.NodeName == "" {
		return nil, "", fmt.Errorf("pod %s/%s is not on a node yet, so it has no cgroup", pod.Namespace, pod.Name)
	}
	filter.Args = []string{string(pod.UID)}
	return selected.Cluster, pod.Spec.NodeName, nil
}

func (a *app) printReport(f *verifyFlags, result *report.Report) error {
	if !f.output.isForPeople() {
		a.warnUnreadable(result)
		return printData(a.stdout, &f.output, result, podsWithAlarms(result))
	}
	page := a.page(&f.output)
	page.Findings(result, render.Detail(f.all || page.Wide))
	findings := verdict.KillingFirst(result.Findings)
	if i := slices.IndexFunc(findings, isAlarmOfAPod); i >= 0 && !f.watch {
		page.Hint("To follow one pod from its spec down to the kernel:", f.explainCommandFor(findings[i]))
	}
	return page.Err()
}

func isAlarmOfAPod(finding report.Finding) bool {
	return finding.Pod != "" && finding.Severity.Exceeds(actuals.Info)
}

func podsWithAlarms(result *report.Report) []string {
	alarms := slices.DeleteFunc(slices.Clone(result.Findings), func(finding report.Finding) bool { return !isAlarmOfAPod(finding) })
	return slices.Sorted(slices.Values(namesOf(alarms, func(finding report.Finding) string { return "pod/" + finding.Pod })))
}

// explainCommandFor names the pod only if that is safe to paste. A snapshot can come from anyone.
func (f *verifyFlags) explainCommandFor(finding report.Finding) string {
	pod := "NAMESPACE/POD"
	if len(validation.IsDNS1123Label(finding.Namespace))+len(validation.IsDNS1123Subdomain(finding.Pod)) == 0 {
		pod = finding.Namespace + "/" + finding.Pod
	}
	switch {
	case f.source.demo:
		return "actuary explain " + pod + " --demo"
	case !f.source.isLive():
		return "actuary explain " + pod + " --snapshot FILE"
	case f.source.asksCluster():
		return "kubectl actuary explain " + pod
	default:
		return "sudo actuary explain " + pod
	}
}

// watch prints a report, and then what changes. For a program it prints a whole report for each change.
func (a *app) watch(ctx context.Context, f *verifyFlags, filter query.Filter, follow func(context.Context, func(*report.Report)) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	state := actuals.Unknown
	var last *report.Report
	var printErr error
	err := follow(ctx, func(result *report.Report) {
		result = result.Filter(filter.Keeps)
		if err := errNoMatch(result, filter); err != nil && last == nil && len(result.Pods) == 0 {
			a.warn(err.Error() + "; waiting for one")
		}
		if printErr = a.printChange(f, last, result); printErr != nil {
			cancel()
		}
		state = result.State
		last = result
	})
	return cmp.Or(printErr, err, exitFor(state))
}

func (a *app) printChange(f *verifyFlags, last, result *report.Report) error {
	switch {
	case last == nil:
		return a.printReport(f, result)
	case f.output.isForPeople():
		page := a.page(&f.output)
		page.Changes(last, result)
		return page.Err()
	case len(result.Changes) == 0 && last.State == result.State:
		return nil
	default:
		return printNext(a.stdout, &f.output, result, podsWithAlarms(result))
	}
}
