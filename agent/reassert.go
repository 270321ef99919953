package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/kube-actuary/actuary/agent/internal/reassert"
	"github.com/kube-actuary/actuary/agent/report"
)

// Reassert has the runtime apply again the resources of each container with a KernelMismatch, among the pods
// that keep accepts, and checks that it worked. With dryRun it only plans. It also returns its last report.
func Reassert(ctx context.Context, node Node, keep func(*report.Pod) bool, dryRun bool) ([]report.Repair, *report.Report, error) {
	checker, runtime, err := node.checker(node.directAPI())
	if err != nil {
		return nil, nil, err
	}
	defer runtime.Close()
	latest, err := checker.Once(ctx)
	if err != nil {
		return nil, nil, err
	}
	repairs := reassert.Plan(latest.Filter(keep))
	for i, repair := range repairs {
		// Each repair is decided anew on the latest reading, as an earlier one may have taken seconds.
		if dryRun || repair.Outcome != report.Planned {
			continue
		}
		if !slices.Contains(reassert.Plan(latest), repair) {
			repairs[i].Outcome, repairs[i].Message = report.Refused, "the container changed meanwhile"
			continue
		}
		failure := runtime.Reapply(ctx, repair.ContainerID)
		if latest, err = checker.Once(ctx); err != nil {
			return nil, nil, fmt.Errorf("after repairing %s/%s: %w", repair.Namespace, repair.Pod, err)
		}
		if repairs[i] = reassert.Conclude(repair, latest); failure != nil {
			repairs[i].Outcome, repairs[i].Message = report.Failed, failure.Error()
		}
	}
	return repairs, latest.Filter(keep), nil
}
