package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

var errNoPod = errors.New("name one pod, as [NAMESPACE/]POD")

// podFilter picks pods. The zero podFilter picks all.
type podFilter struct {
	namespace, pod, selector string
}

func (f *podFilter) register(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "only the pods in this namespace")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "only the pods that match this label selector")
	cmd.Flags().StringVar(&f.pod, "pod", "", "only this pod: [NAMESPACE/]NAME, or its UID")
}

// split returns the namespace and the name that were asked for. Either may be empty.
func (f *podFilter) split() (namespace, name string, err error) {
	namespace, name, qualified := strings.Cut(f.pod, "/")
	switch {
	case !qualified:
		return f.namespace, f.pod, nil
	case namespace == "" || name == "" || strings.Contains(name, "/"):
		return "", "", fmt.Errorf("%q is not [NAMESPACE/]POD", f.pod)
	// kubectl prints and accepts pod/NAME.
	case namespace == "pod" || namespace == "pods":
		return f.namespace, name, nil
	case cmp.Or(f.namespace, namespace) != namespace:
		return "", "", fmt.Errorf("%s is not in namespace %s: give the namespace once, or if %s is a kind of workload, select its pods with -l", f.pod, f.namespace, namespace)
	default:
		return namespace, name, nil
	}
}

func (f *podFilter) compile() (func(*report.Pod) bool, error) {
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	namespace, name, err := f.split()
	return func(pod *report.Pod) bool {
		return (namespace == "" || pod.Namespace == namespace) && (name == "" || pod.Name == name || string(pod.UID) == name) &&
			selector.Matches(labels.Set(pod.Labels))
	}, err
}

// checkMatched keeps a misspelt name from passing as OK.
func (f *podFilter) checkMatched(filtered *report.Report) error {
	if len(filtered.Pods) > 0 || *f == (podFilter{}) {
		return nil
	}
	message := fmt.Sprintf("no pod on node %s matches %s", filtered.Node, strings.Join(strings.Fields(f.namespace+" "+f.pod+" "+f.selector), ", "))
	for _, finding := range filtered.Findings {
		if finding.Layer == actuals.LayerAPI {
			message += "; " + finding.Message
		}
	}
	return errors.New(message)
}
