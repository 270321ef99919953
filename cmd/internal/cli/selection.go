package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/cmd/internal/cluster"
)

const kindsHelp = `TYPE is pod, deployment, statefulset, daemonset, replicaset, job, cronjob or replicationcontroller, or
kubectl's short name for one. A name without a type is a pod's.`

// selectionFlags picks pods in a cluster, as kubectl's flags do.
type selectionFlags struct {
	namespace, selector string
	allNamespaces       bool
	// target is the argument: TYPE/NAME, NAMESPACE/POD, POD, or nothing.
	target string
}

func (f *selectionFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the pods' namespace (default: the context's)")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in all namespaces")
	flags.StringVarP(&f.selector, "selector", "l", "", "only the pods that match this label selector")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(_ *cobra.Command, args []string) error { return f.setTarget(args) }
}

func (f *selectionFlags) setTarget(args []string) error {
	switch {
	case len(args) == 0:
		return nil
	// An unset variable in a script must not turn into a question about all pods.
	case len(args) == 1 && args[0] != "":
		f.target = args[0]
		return nil
	default:
		return errNoTarget
	}
}

var errNoTarget = errors.New("name one pod or workload, such as web-0 or deploy/web, or give a label selector with -l")

func (f *selectionFlags) requireTarget() error {
	if f.target == "" && f.selector == "" {
		return errNoTarget
	}
	return nil
}

// parse returns the selection as it was typed. Its namespace is empty if none was.
func (f *selectionFlags) parse() (cluster.Selection, error) {
	selection := cluster.Selection{Namespace: f.namespace, Labels: f.selector}
	if _, err := labels.Parse(f.selector); err != nil {
		return selection, fmt.Errorf("--selector: %w", err)
	}
	if f.target == "" {
		return selection, nil
	}
	prefix, name, _ := strings.Cut(f.target, "/")
	kind, isKind := cluster.ParseKind(prefix)
	var err error
	if isKind && name != "" && !strings.Contains(name, "/") {
		selection.Kind = kind
		selection.Name = name
	} else {
		selection.Kind = cluster.Pod
		selection.Namespace, selection.Name, err = (&podFilter{namespace: f.namespace, pod: f.target}).split()
	}
	if err == nil && selection.Kind == cluster.Pod && f.selector != "" {
		err = errors.New("name a pod or give a label selector, not both")
	}
	return selection, err
}

// namespacedPod returns the other reading of a target such as job/web: the pod web in a namespace that is called job.
func (f *selectionFlags) namespacedPod() (cluster.Selection, bool) {
	namespace, name, isQualified := strings.Cut(f.target, "/")
	isPossible := isQualified && f.selector == "" && (f.namespace == "" || f.namespace == namespace)
	return cluster.Selection{Kind: cluster.Pod, Namespace: namespace, Name: name}, isPossible
}

// connect returns the cluster, and the selection with its default namespace.
func (a *app) connect(f *selectionFlags, agentNamespace string) (*cluster.Cluster, cluster.Selection, error) {
	selection, err := f.parse()
	if err != nil {
		return nil, selection, err
	}
	if f.allNamespaces && selection.Name != "" {
		return nil, selection, fmt.Errorf("%s is in one namespace: give that with -n, or select pods in all namespaces with -l", f.target)
	}
	connection, err := a.cluster(agentNamespace)
	if err == nil && !f.allNamespaces {
		selection.Namespace, err = a.namespaceOr(selection.Namespace)
	}
	return connection, selection, err
}
