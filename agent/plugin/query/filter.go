package query

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// Filter picks pods from a node's report, where there is no API server to look names up in. The zero Filter picks all.
type Filter struct {
	// Namespace is empty for any, and Labels nil.
	Namespace string
	Labels    labels.Selector
	// Args is as in cluster.Selection. A pod may also be named by its UID.
	Args []string
}

// Keeps reports whether the filter picks a pod.
func (f Filter) Keeps(pod *report.Pod) bool {
	isInNamespace := f.Namespace == "" || f.Namespace == pod.Namespace
	hasLabels := f.Labels == nil || f.Labels.Matches(labels.Set(pod.Labels))
	return isInNamespace && hasLabels && f.names(pod)
}

func (f Filter) names(pod *report.Pod) bool {
	if len(f.Args) == 0 {
		return true
	}
	return slices.ContainsFunc(f.Args, func(arg string) bool {
		prefix, name, isQualified := strings.Cut(arg, "/")
		if isQualified {
			return (prefix == pod.Namespace && isNamed(pod, name)) || isOfType(pod, prefix, name)
		}
		return isNamed(pod, arg) || isOfType(pod, f.Args[0], arg)
	})
}

func isNamed(pod *report.Pod, name string) bool { return name == pod.Name || name == string(pod.UID) }

// isOfType reports whether TYPE/NAME stands for a pod.
func isOfType(pod *report.Pod, typeName, name string) bool {
	return (isKind(typeName, "Pod") && isNamed(pod, name)) || (name == pod.Owner.Name && isKind(typeName, pod.Owner.Kind))
}

// isKind reads a type as kubectl does: deploy, deployment, Deployments and deployment.apps are all the same.
func isKind(typeName, kind string) bool {
	shortNames := map[string]string{
		"po": "pod", "deploy": "deployment", "sts": "statefulset", "ds": "daemonset", "rs": "replicaset", "cj": "cronjob", "rc": "replicationcontroller",
	}
	name, _, _ := strings.Cut(strings.ToLower(typeName), ".")
	kind = strings.ToLower(kind)
	return kind != "" && (name == kind || name == kind+"s" || shortNames[name] == kind)
}

// FromReport returns the verdict on the pods of one node's report that a filter picks.
func FromReport(node *report.Report, filter Filter) verdict.Result {
	var pods []verdict.PodResult
	for i := range node.Pods {
		if pod := &node.Pods[i]; filter.Keeps(pod) {
			named := verdict.PodResult{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: node.Node}
			pods = append(pods, kills{}.withKills(named.WithReading(verdict.Reading{Report: node, Source: verdict.FromAgent})))
		}
	}
	return verdict.ResultOf(pods)
}
