package query

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Agents is the way to the agents' reports.
type Agents interface {
	Report(ctx context.Context, node string, pods ...types.UID) (*report.Report, error)
}

// Proof returns what an agent says of a pod's present generation: from its report if the user may ask for that, and
// otherwise from the condition. It is only for a generation that is seconds old, as it does not ask who is watching.
// The verdict is the zero one if there is none yet. hasAgent says that there is a sign of an agent.
func Proof(ctx context.Context, agents Agents, object *corev1.Pod) (verdict Verdict, hasAgent bool) {
	reported, _ := Reported(object)
	if reported.State == actuals.OK {
		return reported, true
	}
	answer, err := agents.Report(ctx, object.Spec.NodeName, object.UID)
	if err != nil {
		return reported, conditionOf(object).Type != ""
	}
	pod := Pod{UID: object.UID, Generation: object.Generation}.withReport(answer)
	if pod.State == actuals.Drift || (pod.Report != nil && pod.Report.Pods[0].Enforced) {
		return pod.Verdict, true
	}
	// An undated condition may be from before the resize, and the report will know better.
	if conditionOf(object).ObservedGeneration == 0 {
		return Verdict{}, true
	}
	return reported, true
}
