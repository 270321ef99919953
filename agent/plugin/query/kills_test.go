package query

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

type storyWithEvents struct {
	*story
	kills []report.Finding
}

func (s storyWithEvents) EachKill(_ context.Context, _ string, visit func(report.Finding)) error {
	for _, kill := range s.kills {
		visit(kill)
	}
	return nil
}

func TestExplainGivesATenantTheLastKill(t *testing.T) {
	now := time.Now()
	event := func(namespace, cause string, age time.Duration) report.Finding {
		return report.Finding{Reason: actuals.OutOfMemory, Namespace: namespace, UID: "1", Container: "app", Cause: cause, Since: now.Add(-age)}
	}
	for want, events := range map[string][]report.Finding{
		"PodLimit":     {event("shop", "ContainerLimit", time.Hour), event("shop", "PodLimit", time.Minute), event("shop", "SharedMemory", 2*time.Hour)},
		"Undetermined": {event("elsewhere", "ContainerLimit", time.Minute)},
	} {
		pod := running(1, enforced(1))
		pod.Namespace = "shop"
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: actuals.Mebibyte.Quantity()}
		pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.NewTime(now.Add(-time.Minute)),
		}
		source := storyWithEvents{&story{start: now, pods: []step{{0, pod}}, liveness: actuals.Checked}, events}
		result, err := Explain(t.Context(), source, false)
		if err != nil || result.State != actuals.OK || len(result.Pods[0].Kills) != 1 || result.Pods[0].Kills[0].Cause != want {
			t.Errorf("want OK with one kill by %s: %+v, %v", want, result, err)
		}
	}
}
