package snapshot

import (
	"fmt"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
)

// checkComplete refuses a pods.json that seems to lack pods which the API server had. Each of them would be judged an
// orphan, with the advice to stop it.
func checkComplete(reading *observation.Reading, head header) error {
	count := countPods(reading.Pods)
	isVouchedFor := head.Pods != nil && *head.Pods == count.listed
	_, lacksAPI := reading.Errors[actuals.LayerAPI]
	if count.missing == 0 || isVouchedFor || lacksAPI {
		return nil
	}
	var sign string
	switch {
	case head.Pods != nil:
		sign = fmt.Sprintf("it has %d pods where %s says %d", count.listed, headerFile, *head.Pods)
	case count.found == 0:
		sign = "it has none that run there, as after a wrong NODE"
	case len(count.namespaces) == 1 && (count.missing > 1 || count.missingElsewhere):
		sign = "all that it has are in one namespace, as without -A"
	case count.missing >= count.found && count.missing > 1:
		sign = fmt.Sprintf("it has only %d that run there", count.found)
	default:
		return nil
	}
	return fmt.Errorf("%s lacks %d of the pods that run on the node, and %s: save %s under that name. "+
		`If they were really deleted, put "pods": %d in %s`, podsFile, count.missing, sign, listCommand, count.listed, headerFile)
}

type podCount struct {
	// listed counts the pods in pods.json, and found those of them that have a cgroup.
	listed, found int
	namespaces    map[string]bool
	// missing counts the pods that run and are not listed. missingElsewhere says that one is known to be of no listed namespace.
	missing          int
	missingElsewhere bool
}

func countPods(pods []*observation.PodLayers) podCount {
	count := podCount{namespaces: map[string]bool{}}
	for _, pod := range pods {
		if pod.Object != nil {
			count.listed++
			count.namespaces[pod.Object.Namespace] = true
		}
		if pod.Object != nil && pod.Cgroup != nil {
			count.found++
		}
	}
	for _, pod := range pods {
		if pod.Object == nil && pod.HasProcesses() && !pod.MayBeStatic() {
			namespace := pod.Ref().Namespace
			count.missing++
			count.missingElsewhere = count.missingElsewhere || (namespace != "" && !count.namespaces[namespace])
		}
	}
	return count
}
