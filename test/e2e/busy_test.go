//go:build e2e

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

var busyFor = flag.Duration("busy-for", 5*time.Minute, "how long TestABusyNodeIsNotBlind saturates the CPU")

// TestABusyNodeIsNotBlind has three pods take all the CPU that their weights give them, which is when people ask.
func TestABusyNodeIsNotBlind(t *testing.T) {
	const reportedWithin = 30 * time.Second
	s := begin(t)
	viewer := s.viewer()
	admin := s.userWith(cluster.Kubeconfig())
	loops := map[string]fixture.Size{"loop-1": "100m/ 32Mi/64Mi", "loop-2": "200m/ 32Mi/64Mi", "loop-3": "400m/ 32Mi/64Mi"}
	all := []*corev1.Pod{fixture.Pod("healthy", usual), fixture.Pod("limited", usual), fixture.Pod("weighted", usual)}
	for name, size := range loops {
		all = append(all, fixture.Pod(name, size))
	}
	s.start(all...)
	_, limited := s.cgroups("limited")
	_, weighted := s.cgroups("weighted")
	viewer.expect(0, "", "actuary", "wait", "pod/healthy", "--timeout="+patience.String())
	readiness := s.agentReadiness()

	script := ""
	for name := range loops {
		_, container := s.cgroups(name)
		// crun keeps the processes in a child.
		script += fmt.Sprintf(`setsid sh -c 'cd %s; cd container; echo $$ >cgroup.procs && while :; do :; done' </dev/null >/dev/null 2>&1 &`+"\n", container)
	}
	s.sh(script)
	// A loop ends with its container.
	t.Cleanup(s.deleteAll)
	busySince := time.Now()
	stayHealthyUntil := func(share float64) {
		for ; time.Since(busySince).Seconds() < share*busyFor.Seconds(); time.Sleep(10 * time.Second) {
			if got := viewer.kubectl("actuary", "wait", "pod/healthy", "--timeout=2s"); got.status != 0 {
				t.Errorf("after %s: %s", time.Since(busySince).Round(time.Second), got.text)
			}
		}
	}

	stayHealthyUntil(0.3)
	s.write(limited, "memory.max", "64M")
	if took := s.timeUntilNotEnforced("limited"); took > reportedWithin {
		t.Errorf("a wrong limit took %s", took)
	}
	asked := time.Now()
	admin.expect(1, `RUNTIME KERNEL .* \[64Mi\]`, "actuary", "explain", "limited")
	t.Logf("explain took %s", time.Since(asked).Round(100*time.Millisecond))
	stayHealthyUntil(0.6)
	s.write(weighted, "cpu.weight", "1")
	s.timeUntilNotEnforced("weighted")
	stayHealthyUntil(1)

	if now := s.agentReadiness(); now != readiness {
		t.Errorf("the agent's readiness was %s, and is %s", readiness, now)
	}
	t.Logf("the node's pressure: %s", s.sh("cat /sys/fs/cgroup/cpu.pressure /proc/loadavg"))
}

// agentReadiness returns the agent's condition Ready, whose time shows any change.
func (s *scenario) agentReadiness() string {
	for _, condition := range s.agentPods()[0].Status.Conditions {
		if condition.Type == corev1.PodReady {
			return asJSON(condition)
		}
	}
	return ""
}

func (s *scenario) timeUntilNotEnforced(name string) time.Duration {
	s.Helper()
	start := time.Now()
	s.await("the fault of "+name, func(context.Context) error {
		for _, condition := range s.pod(name).Status.Conditions {
			if condition.Type == actuals.EnforcedCondition && condition.Status == corev1.ConditionFalse {
				return nil
			}
		}
		return errors.New("its condition is not False")
	})
	return time.Since(start)
}
