//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// TestNoWriteKills has two containers that use more than their spec allows, as their limit was raised from outside.
func TestNoWriteKills(t *testing.T) {
	s := begin(t)
	s.must(cluster.install(s.ctx, "knownWriters[0].name=tuner", "knownWriters[0].selector=app=tuned", "knownWriters[0].fields={memory.limit}"))
	s.Cleanup(func() {
		s.must(cluster.install(s.ctx))
		// Applying manifests removes no object, and TestHelm would take this one for the chart's.
		s.kubectl("delete", "configmap", "--namespace", agentNamespace, "actuary")
	})
	admin := s.userWith(cluster.Kubeconfig())
	tenant := s.accountWith("edit")
	s.addResizeRole()
	const small fixture.Size = "50m/500m 32Mi/64Mi"
	s.start(fixture.Pod("raised", small), fixture.Pod("tuned", small))
	ids := map[string]string{"raised": s.containerID("raised"), "tuned": s.containerID("tuned")}
	timeout := "--timeout=" + patience.String()

	s.outgrow("raised")
	admin.expect(1, "CouldKill.* in use.* Nothing was changed", "actuary", "resize", "raised", "--limits=cpu=600m", "--force", timeout, "--request-timeout=2m")

	_, container := s.cgroups("tuned")
	s.write(container, "cpu.max", "25000 100000")
	s.awaitListed("tuned", "cpu.limit")
	s.outgrow("tuned")
	tenant.expect(1, "Refused .* KnownWriter", "actuary", "reassert", "tuned", "--yes", timeout)
	tenant.expect(1, "CouldKill", "actuary", "resize", "tuned", "--limits=cpu=600m", "--force", timeout)

	// kubelet would not write the limit that the pod's cgroup has already, and systemd would then apply its old one.
	tenant.expect(1, "CouldKill.* above the kernel's", "actuary", "resize", "raised", "--limits=cpu=600m,memory=256Mi", timeout)
	tenant.expect(0, `\[1/1\] Enforced`, "actuary", "resize", "raised", "--limits=cpu=600m,memory=272Mi", timeout)
	for name, id := range ids {
		_, container := s.cgroups(name)
		if kills := s.sh("grep -w oom_kill " + container + "/memory.events"); s.containerID(name) != id || strings.TrimSpace(kills) != "oom_kill 0" {
			t.Errorf("%s was killed: %s", name, kills)
		}
	}
}

// outgrow raises a pod's memory.max by hand from 64Mi to 256Mi, and has its container use 100Mi.
func (s *scenario) outgrow(name string) {
	s.Helper()
	pod, container := s.cgroups(name)
	s.write(pod, "memory.max", "256M")
	s.write(container, "memory.max", "256M")
	s.sh("systemd-run --collect crictl exec " + s.containerID(name) + " /proc/1/exe -hold-mib=100")
	s.await(name+" to use 100Mi", func(context.Context) error {
		used, err := strconv.Atoi(strings.TrimSpace(s.sh("cat " + container + "/memory.current")))
		if used < 100<<20 {
			return errors.Join(err, fmt.Errorf("it uses %d bytes", used))
		}
		return nil
	})
	s.awaitListed(name, "memory.limit")
}

// awaitListed waits until the pod's condition lists a field of its container.
func (s *scenario) awaitListed(name, field string) {
	s.Helper()
	s.awaitPod(name, "to have "+field+" in its condition", func(pod *corev1.Pod) error {
		for _, condition := range pod.Status.Conditions {
			if strings.Contains(condition.Message, `"container":"app","field":"`+field+`"`) {
				return nil
			}
		}
		return errors.New(asJSON(pod.Status.Conditions))
	})
}

// TestRerun resizes a pod whose runtime loses the update, and then does so again, as a pipeline's retry would.
func TestRerun(t *testing.T) {
	s := begin(t)
	s.start(fixture.Pod("lost", usual))
	defer s.breakUpdates("lost", ignoreUpdates)()
	admin := s.userWith(cluster.Kubeconfig())
	resize := []string{"actuary", "resize", "lost", "--limits=memory=256Mi", "--timeout=" + patience.String()}
	admin.expect(1, `\[1/1\] Failed .*Mismatch`, resize...)
	admin.expect(1, "KernelDiffers", resize...)
	admin.expect(1, `\[1/1\] Failed .*Mismatch`, append(resize, "--force")...)
}

// TestSlowRestart resizes by restart a Deployment whose pods are slow to be Ready, under a budget of one.
func TestSlowRestart(t *testing.T) {
	const replicas = 3
	s := begin(t)
	pod := fixture.Pod("slow", usual, fixture.RestartToResize, func(spec *corev1.PodSpec) {
		spec.Containers[0].ReadinessProbe = &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"/proc/1/exe", "-exit"}}},
			InitialDelaySeconds: 30, PeriodSeconds: 15, TimeoutSeconds: 120, FailureThreshold: 10,
		}
	})
	deployments := cluster.client.AppsV1().Deployments(pod.Namespace)
	_, err := deployments.Create(s.ctx, &appsv1.Deployment{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}, metav1.CreateOptions{})
	s.must(err)
	s.kubectl("create", "poddisruptionbudget", "slow", "--selector=app=slow", "--max-unavailable=1")
	s.Cleanup(func() { s.kubectl("delete", "deployment,poddisruptionbudget", "slow") })
	timeout := "--timeout=" + patience.String()
	s.kubectl("wait", "--for=jsonpath={.status.disruptionsAllowed}=1", "poddisruptionbudget/slow", timeout)

	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	fewest := make(chan int32, 1)
	go func() {
		least := int32(replicas)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if deployment, err := deployments.Get(ctx, "slow", metav1.GetOptions{}); err == nil {
				least = min(least, deployment.Status.ReadyReplicas)
			}
		}, time.Second)
		fewest <- least
	}()
	s.userWith(cluster.Kubeconfig()).expect(0, `by a restart.* \[3/3\] Enforced`, "actuary", "resize", "deploy/slow", "--limits=memory=256Mi", timeout)
	stop()
	if least := <-fewest; least != replicas-1 {
		t.Errorf("at the worst, %d of %d pods were Ready", least, replicas)
	}
}
