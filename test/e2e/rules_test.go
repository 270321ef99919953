//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// TestResizeDuringInit raises the app's limit while an init container runs, as a migration would.
func TestResizeDuringInit(t *testing.T) {
	s := begin(t)
	s.create(fixture.Pod("migrating", usual, func(spec *corev1.PodSpec) {
		spec.InitContainers = []corev1.Container{fixture.Container("migrate", usual)}
	}))
	s.awaitPod("migrating", "to run its init container", func(pod *corev1.Pod) error {
		if statuses := pod.Status.InitContainerStatuses; len(statuses) == 0 || statuses[0].State.Running == nil {
			return errors.New(asJSON(statuses))
		}
		return nil
	})
	s.resize("migrating", "100m/900m 64Mi/512Mi")
	// That is twice what a mismatch takes to settle.
	time.Sleep(30 * time.Second)
	assertCauses(t, s.verify())
	s.assertNoAlarm()

	_, id, _ := strings.Cut(s.pod("migrating").Status.InitContainerStatuses[0].ContainerID, "://")
	s.sh("crictl stop --timeout 30 " + id)
	s.awaitSettled("migrating")
	pod, _ := s.cgroups("migrating")
	if held := strings.TrimSpace(s.sh("cat " + pod + "/memory.max")); held != fmt.Sprint(512<<20) {
		t.Logf("kubelet has left the pod's cgroup at %s", held)
		assertCauses(t, s.verify(), "migrating PodCgroupMismatch cpu.limit CrashLoopResize",
			"migrating PodCgroupMismatch cpu.request CrashLoopResize", "migrating PodCgroupMismatch memory.limit CrashLoopResize")
		return
	}
	s.assertHealthy()
	s.assertNoAlarm()
}

// TestKillBelowTheLimit has each of three cgroups kill a container, and puts their limits right at once.
func TestKillBelowTheLimit(t *testing.T) {
	ownKernel(t)
	s := begin(t)
	holding := fixture.Args("-hold-mib=58")
	s.start(fixture.Pod("by-container", usual, holding), fixture.Pod("by-pod", usual, holding),
		fixture.Pod("by-node", "50m/500m 32Mi/512Mi", fixture.Args("-hold-mib=400")))
	_, container := s.cgroups("by-container")
	pod, _ := s.cgroups("by-pod")
	large, _ := s.cgroups("by-node")
	s.awaitText("the pods to have their memory", fmt.Sprintf("[ $(cat %s/memory.current) -gt %d ] && echo full; true", large, 400<<20), "full")
	s.sh(fmt.Sprintf("echo 32M >%s/memory.max; echo 32M >%s/memory.max; echo 128M >%[2]s/memory.max", container, pod))
	// The kernel goes on killing until the first victim's memory is free, and Actuary's own pods are in the same cgroup.
	s.sh(fmt.Sprintf(`for pid in $(find $(dirname %s) -path %[1]s -prune -o -name cgroup.procs -exec cat {} + 2>/dev/null); do
		echo -1000 >/proc/$pid/oom_score_adj || true
	done`, large))
	s.sh(fmt.Sprintf("cd %s/.. && echo 300M >memory.max; echo max >memory.max", large))

	for name, severity := range map[string]actuals.Severity{"by-container": actuals.Critical, "by-pod": actuals.Critical, "by-node": actuals.Warning} {
		s.awaitRestart(name)
		s.awaitReason(name, severity, actuals.KilledBelowLimit)
		s.await("a Warning Event on "+name, func(ctx context.Context) error {
			selector := fmt.Sprintf("involvedObject.uid=%s,type=Warning,reason=KilledBelowLimit", s.pod(name).UID)
			events, err := cluster.client.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: selector})
			if err != nil || len(events.Items) == 0 {
				return errors.Join(err, errors.New("there is none"))
			}
			t.Log(events.Items[0].Message)
			return nil
		})
	}
	assertCauses(t, s.verify(), "by-container KilledBelowLimit memory.limit ContainerLimitLowered",
		"by-pod KilledBelowLimit memory.limit PodLimitLowered", "by-node KilledBelowLimit memory.limit NodeOutOfMemory")
	metrics := s.agentsMetrics()
	for _, level := range []string{"container", "pod", "node"} {
		if !regexp.MustCompile(`actuary_kills_below_limit_total\{imposed_by="` + level + `"\} [1-9]`).MatchString(metrics) {
			t.Errorf("no kill by the %s's cgroup is counted:\n%s", level, metrics)
		}
	}
}

// TestAnOldKillIsNoAlarm has a worker die at the right limit. The pod is then grown, and its container exits with 0.
func TestAnOldKillIsNoAlarm(t *testing.T) {
	ownKernel(t)
	s := begin(t)
	// Clearing memory.oom.group by hand would not do: under runc 1.6, systemd then stops the container at the kill.
	editKubeletConfig := func(edit string) { s.sh(edit + " /etc/kubernetes/kubelet.yaml && systemctl restart kubelet") }
	editKubeletConfig("echo 'singleProcessOOMKill: true' >>")
	s.Cleanup(func() { editKubeletConfig("sed -i /singleProcessOOMKill/d") })
	s.start(fixture.Pod("workers", "50m/1 16Mi/48Mi", func(spec *corev1.PodSpec) { spec.RestartPolicy = corev1.RestartPolicyNever }))
	s.awaitChecked("workers")
	_, container := s.cgroups("workers")
	s.sh("kill -USR2 $(head -1 " + container + "/cgroup.procs)")
	s.viewer().awaitKill("workers", time.Time{})
	s.resize("workers", "50m/1 16Mi/256Mi")
	s.awaitChecked("workers")
	s.sh("kill $(head -1 " + container + "/cgroup.procs)")
	s.awaitPod("workers", "to end", func(pod *corev1.Pod) error {
		exit := pod.Status.ContainerStatuses[0].State.Terminated
		if exit == nil {
			return errors.New("it runs")
		}
		t.Logf("it has ended with %d, as %s", exit.ExitCode, exit.Reason)
		return nil
	})
	// A kill is reported at once, so this is ample.
	time.Sleep(10 * time.Second)
	s.assertHealthy()
	s.assertNoAlarm()
}

// agentsMetrics scrapes the agent from its node.
func (s *scenario) agentsMetrics() string {
	s.Helper()
	agents, err := cluster.client.CoreV1().Pods(agentNamespace).List(s.ctx, metav1.ListOptions{LabelSelector: agentSelector})
	s.must(err)
	agent := agents.Items[0]
	return s.sh(fmt.Sprintf(`bash -c 'exec 3<>/dev/tcp/%s/%d; printf "GET /metrics HTTP/1.0\r\n\r\n" >&3; cat <&3'`, agent.Status.PodIP, agent.Spec.Containers[0].Ports[0].ContainerPort))
}
