package query

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/diagnose"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// kills has the last OOM kill of each container, by its pod.
type kills map[types.UID][]report.Finding

// readKills takes them from the agents' Events, which have the cause, and else from the last exit in a pod's status.
func readKills(ctx context.Context, source Cluster, pods []*verdict.Evidence) kills {
	const mostLists = 8
	namespaceOf := map[types.UID]string{}
	namespaces := map[string]bool{}
	for _, known := range pods {
		namespaceOf[known.Pod.UID] = known.Pod.Namespace
		namespaces[known.Pod.Namespace] = true
	}
	if len(namespaces) > mostLists {
		namespaces = map[string]bool{corev1.NamespaceAll: true}
	}
	found := kills{}
	for namespace := range namespaces {
		// Without the Events, a kill has no cause.
		_ = source.EachKill(ctx, namespace, func(kill report.Finding) {
			if namespaceOf[kill.UID] == kill.Namespace {
				found.add(kill, func(other report.Finding) bool { return kill.Since.After(other.Since) })
			}
		})
	}
	for _, known := range pods {
		judged := verify.FromAPI(known.Pod, known.Now)
		for _, finding := range diagnose.Pod(judged, judged.Candidates, nil) {
			if isKill(*finding) {
				// A crash loop gets few Events, so an earlier one stands for the later kills too.
				found.add(finding.AsOf(known.Now), func(report.Finding) bool { return false })
			}
		}
	}
	return found
}

func (k kills) add(kill report.Finding, replaces func(other report.Finding) bool) {
	own := k[kill.UID]
	switch i := slices.IndexFunc(own, func(other report.Finding) bool { return other.Container == kill.Container }); {
	case i < 0:
		k[kill.UID] = append(own, kill)
	case replaces(own[i]):
		own[i] = kill
	}
}

func isKill(finding report.Finding) bool { return finding.Class() == actuals.OverLimit }

// withKills returns the pod with its kills. Where its node has given a report, that has them.
func (k kills) withKills(pod verdict.PodResult) verdict.PodResult {
	pod.Kills = k[pod.UID]
	if pod.Report != nil {
		pod.Kills = slices.DeleteFunc(slices.Clone(pod.Report.Findings), func(finding report.Finding) bool { return !isKill(finding) })
	}
	return pod
}
