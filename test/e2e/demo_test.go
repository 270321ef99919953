//go:build e2e

package e2e

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// TestDemo makes the node that cmd/internal/demo has a recording of. -record saves a new one.
func TestDemo(t *testing.T) {
	s := begin(t)
	shown := slices.DeleteFunc(faults(), func(f fault) bool {
		return !slices.Contains([]string{"update-ignored", "shrink-blocked", "deferred", "runtime-edited"}, f.pod.Name)
	})
	all := []*corev1.Pod{
		fixture.Pod("oom-loop", "50m/1 16Mi/256Mi", fixture.Args("-hold-mib=100")),
		fixture.Pod("bystander", usual),
		fixture.Pod("busy", "50m/200m 32Mi/128Mi", fixture.Args("-spin")),
	}
	for _, f := range shown {
		all = append(all, f.pod)
	}
	s.start(all...)
	// The agent has then seen each right value.
	s.awaitAnnotation("all containers", func(a *actuals.Actuals) bool {
		return a.Coverage.Checked > len(all) && a.Coverage.Checked == a.Coverage.Running
	})
	for _, f := range shown {
		f.cause(s, f.pod.Name)
	}
	pod, _ := s.cgroups("oom-loop")
	s.write(pod, "memory.max", "32M")
	s.awaitPod("oom-loop", "to crash-loop", func(pod *corev1.Pod) error {
		if status := pod.Status.ContainerStatuses[0]; status.RestartCount < 3 || status.State.Running != nil {
			return errors.New(asJSON(status))
		}
		return nil
	})
	s.awaitAnnotation("the failed resize", func(a *actuals.Actuals) bool { return a.Counts[actuals.ResizeFailed] == 1 })
	s.record("demo")
	assertFindings(t, s.verify(), []string{"oom-loop  PodCgroupMismatch memory.limit 256Mi 32Mi", "update-ignored app KernelMismatch memory.limit"})
}
