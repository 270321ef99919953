package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	targetsUse = "(TYPE/NAME... | TYPE NAME... | POD... | -l SELECTOR | -f FILE)"
	kindsHelp  = `TYPE is pod, node, or any kind of workload, custom ones included, as kubectl spells it. A name without a
type is a pod's, and may be NAMESPACE/POD.`
)

var errNoTarget = errors.New("name a pod or workload, such as web-0 or deploy/web, or give a label selector with -l")

// selectionFlags picks pods, as kubectl's arguments and flags do.
type selectionFlags struct {
	args, files    []string
	labels, fields string
	allNamespaces  bool
}

func (f *selectionFlags) register(a *app, cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in all namespaces")
	flags.StringVarP(&f.labels, "selector", "l", "", "only the pods that match this label selector")
	flags.StringVar(&f.fields, "field-selector", "", "only the pods that match this field selector, such as spec.nodeName=node-1")
	flags.StringSliceVarP(&f.files, "filename", "f", nil, "the pods and workloads in these manifests; - is standard input")
	cmd.ValidArgsFunction = a.completeTarget
	cmd.Args = func(_ *cobra.Command, args []string) error {
		f.args = args
		return f.validate(*a.kubectl.Namespace)
	}
}

func (f *selectionFlags) validate(namespace string) error {
	// An unset variable in a script must not turn into a question about all pods.
	if slices.Contains(f.args, "") {
		return errNoTarget
	}
	for _, arg := range f.args {
		if parts := strings.Split(arg, "/"); len(parts) > 2 || slices.Contains(parts, "") {
			return fmt.Errorf("%q is not TYPE/NAME or [NAMESPACE/]POD", arg)
		}
	}
	byLabel, err := labels.Parse(f.labels)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	byField, err := fields.ParseSelector(f.fields)
	if err != nil {
		return fmt.Errorf("--field-selector: %w", err)
	}
	switch {
	case f.labels != "" && byLabel.Empty():
		return errBlank("selector")
	case f.fields != "" && byField.Empty():
		return errBlank("field-selector")
	case f.allNamespaces && namespace != "":
		return errors.New("give --namespace or --all-namespaces, not both")
	case f.allNamespaces && len(f.args) > 0 && !strings.HasPrefix(f.args[0], "node"):
		return fmt.Errorf("%s is in one namespace: give that with -n, or select pods in all namespaces with -l", f.args[0])
	default:
		return nil
	}
}

func errBlank(flag string) error {
	return fmt.Errorf("--%s is blank, and would select every pod: is a variable unset?", flag)
}

// registerForWriting is register for a command that changes pods, where even an empty selector is taken for a slip.
func (f *selectionFlags) registerForWriting(a *app, cmd *cobra.Command) {
	f.register(a, cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range []string{"selector", "field-selector"} {
			if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
				return errBlank(name)
			}
		}
		return nil
	}
}

func (f *selectionFlags) isEmpty() bool {
	return len(f.args)+len(f.files) == 0 && f.labels+f.fields == ""
}

// selected looks the selection up in the cluster.
func (a *app) selected(ctx context.Context, f *selectionFlags) (*cluster.Selected, error) {
	connection, err := a.cluster()
	if err != nil {
		return nil, err
	}
	selection := cluster.Selection{Args: f.args, Files: f.files, Labels: f.labels, Fields: f.fields, IsNamespaceGiven: *a.kubectl.Namespace != ""}
	if !f.allNamespaces {
		if selection.Namespace, err = a.namespace(); err != nil {
			return nil, err
		}
	}
	return connection.Select(ctx, selection)
}

// selectedOn is selected for a command with --node, which stands for that node's pods or narrows the others to them.
func (a *app) selectedOn(ctx context.Context, f selectionFlags, node string) (*cluster.Selected, error) {
	switch {
	case node == "":
	case len(f.args)+len(f.files) == 0:
		f.args = []string{"node/" + node}
	default:
		f.fields = strings.Trim(f.fields+",spec.nodeName="+node, ",")
	}
	return a.selected(ctx, &f)
}

// filter returns the selection for a node's report, where there is no API server to ask.
func (a *app) filter(f *selectionFlags) (query.Filter, error) {
	if len(f.files) > 0 || f.fields != "" {
		return query.Filter{}, errors.New("--filename and --field-selector need the cluster: pass --remote, or name the pods")
	}
	selector, err := labels.Parse(f.labels)
	return query.Filter{Namespace: *a.kubectl.Namespace, Labels: selector, Args: f.args}, err
}

// errNoMatch keeps a misspelt name from passing as OK. It returns nil if the filter picks all, as a node may have no pods.
func errNoMatch(node *report.Report, filter query.Filter) error {
	asked := strings.Fields(fmt.Sprintln(filter.Namespace, strings.Join(filter.Args, " "), filter.Labels))
	if len(asked) == 0 {
		return nil
	}
	message := fmt.Sprintf("no pod on node %s matches %s", node.Node, strings.Join(asked, ", "))
	for _, finding := range node.Findings {
		if finding.Layer == actuals.LayerAPI {
			message += "; " + finding.Message
		}
	}
	if node.HistoryError != "" {
		message += "; the history of deleted pods cannot be read: " + node.HistoryError
	}
	return errors.New(message)
}
