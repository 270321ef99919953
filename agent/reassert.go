package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/kube-actuary/actuary/agent/act/reassert"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// Reassert has the runtime apply again the resources of each container with a KernelMismatch, among the pods
// that keep accepts, and checks that it worked. With dryRun it only plans. It also returns its last report.
func Reassert(ctx context.Context, node Node, keep func(*report.Pod) bool, dryRun bool) ([]report.Repair, *report.Report, error) {
	checker, runtime, err := node.checker(node.directAPI(), track.Options{Mode: track.Once})
	if err != nil {
		return nil, nil, err
	}
	defer runtime.Close()
	latest, err := checker.Check(ctx)
	if err != nil {
		return nil, nil, err
	}
	var repairs []report.Repair
	for _, pod := range latest.Pods {
		if keep(&pod.Pod) {
			repairs = append(repairs, reassert.Plan(pod, latest.Runtime)...)
		}
	}
	for i, repair := range repairs {
		if dryRun || repair.Outcome != report.Planned {
			continue
		}
		// Each repair is decided anew on the latest reading, as an earlier one may have taken seconds.
		if pod := latest.Pod(repair.UID); pod == nil || !slices.Contains(reassert.Plan(pod, latest.Runtime), repair) {
			repairs[i].Outcome = report.Refused
			repairs[i].Message = "the container changed meanwhile"
			continue
		}
		failure := runtime.Reapply(ctx, repair.ContainerID)
		for _, other := range repairs[i:] {
			checker.RereadSoon(other.UID)
		}
		if latest, err = checker.Check(ctx); err != nil {
			return nil, nil, fmt.Errorf("after repairing %s/%s: %w", repair.Namespace, repair.Pod, err)
		}
		repairs[i] = reassert.Conclude(repair, latest.Pod(repair.UID))
		if failure != nil {
			repairs[i].Outcome = report.Failed
			repairs[i].Message = failure.Error()
		}
	}
	return repairs, latest.Report().Filter(keep), nil
}
