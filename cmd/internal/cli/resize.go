package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/resize"
	"github.com/kube-actuary/actuary/cmd/internal/render"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

type resizeFlags struct {
	selection selectionFlags
	request   resize.Request
	output    outputFlags
	timeout   time.Duration
	dryRun    dryRunFlag
	force     bool
}

func (a *app) resizeCommand() *cobra.Command {
	var f resizeFlags
	cmd := &cobra.Command{
		Use:   "resize " + targetsUse,
		Short: "Resize pods in place: predict it, apply it, and prove it in the kernel",
		Long: `Change the requests and limits of running pods, with your own right to patch pods/resize.

It first says what the resize will do to each pod, and what will not follow it. If it predicts a failure, a known bug
or the eviction of other pods, it changes nothing. Otherwise it resizes one pod at a time, waits until the kernel
enforces the new size, and stops at the first failure. It does not change a workload's template.

The exit status is 0 if all went well, 1 if a failure is predicted or happens, and 2 for an error or if an agent that
is installed gave no verdict. With no agent it goes by kubelet's word, and says so.

` + kindsHelp,
		Example: `  kubectl actuary resize deploy/web --limits memory=512Mi --dry-run
  kubectl actuary resize deploy/web -c app --requests cpu=200m --limits cpu=1,memory=512Mi
  kubectl actuary resize sts/db --to-template --or-evict`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.resize(cmd.Context(), &f) },
	}
	f.selection.register(a, cmd)
	f.output.register(cmd)
	flags := cmd.Flags()
	flags.Var((*valuesFlag)(&f.request.Size.Requests), "requests", "the new requests, such as cpu=100m,memory=256Mi")
	flags.Var((*valuesFlag)(&f.request.Size.Limits), "limits", "the new limits, such as cpu=1,memory=512Mi")
	flags.StringVarP(&f.request.Containers, "containers", "c", "*", "the containers to resize, as a name or a pattern; * is all but init containers and sidecars")
	flags.BoolVar(&f.request.ToTemplate, "to-template", false, "give each pod the sizes in its workload's template")
	flags.BoolVar(&f.request.OrEvict, "or-evict", false, "evict a pod that cannot be resized, if its replacement will have the wanted size")
	flags.VarPF(&f.dryRun, "dry-run", "", "only predict").NoOptDefVal = "server"
	flags.BoolVar(&f.force, "force", false, "go on although a failure or the eviction of other pods is predicted")
	flags.DurationVar(&f.timeout, "timeout", defaultWaitTimeout, "how long to wait for each pod")
	for _, name := range []string{"requests", "limits", "containers"} {
		cmd.MarkFlagsMutuallyExclusive("to-template", name)
	}
	return cmd
}

// valuesFlag is requests or limits, as `kubectl set resources` takes them.
type valuesFlag actuals.Values

func (*valuesFlag) String() string { return "" }
func (*valuesFlag) Type() string   { return "resources" }

func (f *valuesFlag) Set(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		var err error
		switch name, quantity, _ := strings.Cut(strings.TrimSpace(pair), "="); name {
		case "cpu":
			f.CPU, err = positive[actuals.Millicores](quantity, 1)
		case "memory":
			// 512 or 512m in place of 512Mi is a slip, and no container runs in less than this.
			f.Memory, err = positive[actuals.Bytes](quantity, 1<<20)
		default:
			err = fmt.Errorf("only cpu=QUANTITY and memory=QUANTITY can be resized, not %q", pair)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func positive[T actuals.Unit](text string, least T) (actuals.Value[T], error) {
	var value actuals.Value[T]
	if err := value.UnmarshalText([]byte(text)); err != nil {
		return value, err
	}
	if amount, _ := value.Get(); amount < least {
		return value, fmt.Errorf("%q is not an amount of at least %s; a resize cannot remove a request or limit", text, least)
	}
	return value, nil
}

// dryRunFlag also takes kubectl's values.
type dryRunFlag bool

func (*dryRunFlag) String() string { return "" }
func (*dryRunFlag) Type() string   { return "strategy" }

func (f *dryRunFlag) Set(text string) error {
	*f = dryRunFlag(slices.Contains([]string{"server", "client", "true"}, text))
	if !*f && text != "none" && text != "false" {
		return errors.New("use server or none")
	}
	return nil
}

func (f *resizeFlags) validate() error {
	_, patternErr := path.Match(f.request.Containers, "")
	switch {
	case f.selection.isEmpty():
		return errNoTarget
	case !f.request.ToTemplate && f.request.Size == actuals.Resources{}:
		return errors.New("give the new size with --requests and --limits, or pass --to-template")
	case patternErr != nil:
		return fmt.Errorf("--containers: %w", patternErr)
	case f.timeout <= 0:
		return errors.New("--timeout must be above zero")
	default:
		return nil
	}
}

func (a *app) resize(ctx context.Context, f *resizeFlags) error {
	if err := f.validate(); err != nil {
		return err
	}
	selected, err := a.selected(ctx, &f.selection)
	if err != nil {
		return err
	}
	plan, err := resize.PlanFor(ctx, selected, f.request)
	if err != nil {
		return err
	}
	// What is for people goes to standard error when standard output is for a program.
	page := a.page(&f.output)
	if !f.output.isForPeople() {
		page = render.NewPage(a.stderr, terminalOf(a.stderr))
	}
	page.Plan(plan)
	status := a.carryOut(ctx, f, &resize.Resizer{Cluster: selected.Cluster, Timeout: f.timeout}, plan, page)
	if f.output.isForPeople() {
		return cmp.Or(page.Err(), status)
	}
	return cmp.Or(printData(a.stdout, &f.output, plan, namesOf(plan.Pods, func(pod *resize.Pod) string { return "pod/" + pod.Name })), status)
}

// carryOut applies a plan unless something speaks against that, and returns how the command ends.
func (a *app) carryOut(ctx context.Context, f *resizeFlags, resizer *resize.Resizer, plan *resize.Plan, page *render.Page) error {
	objections := len(plan.Objections())
	switch {
	case plan.MissingRight() != nil:
		return plan.MissingRight()
	case objections > 0 && (bool(f.dryRun) || !f.force):
		page.Say(fmt.Sprintf("Nothing was changed, as it would not go well for %d of %s. --force tries anyway.", objections, units.Count(len(plan.Pods), "pod")))
		return exitDrift
	case bool(f.dryRun):
		page.Say("Nothing was changed, as this is a dry run.")
		return nil
	}
	progress := render.NewProgress(a.stderr, terminalOf(a.stderr))
	resizer.Progress = progress.Say
	results := map[resize.Result]int{}
	turn := 0
	resizer.Apply(ctx, plan, func(pod *resize.Pod) {
		turn++
		results[pod.Result]++
		progress.Clear()
		page.Resized(pod, turn, len(plan.Pods))
	})
	switch {
	case results[resize.Failed] > 0:
		page.Stopped(plan, a.connectionFlags())
		return exitDrift
	case results[resize.Unverified] > 0:
		return exitUnknown
	default:
		return nil
	}
}
