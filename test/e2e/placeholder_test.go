//go:build e2e

package e2e

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// TestPlaceholder has the real kubelet run a placeholder, which outlives its first lease and ends once the controller has gone.
func TestPlaceholder(t *testing.T) {
	// At kubelet's next sync, a minute or more after the start, it reads the weight back into the pod's status. The scheduler
	// then counts it, and rightly nothing is reserved any more.
	const lease = 24 * time.Second
	s := begin(t)
	s.start(fixture.Pod("heavy", "100m/500m 32Mi/128Mi"))
	cmd := exec.CommandContext(s.ctx, filepath.Join(*built, "actuary"), "controller", "--kubeconfig", cluster.Kubeconfig(),
		"--namespace", agentNamespace, "--placeholder-image", image.Agent, "--placeholder-lease", lease.String())
	controller, err := process.Start(cmd, filepath.Join(t.TempDir(), "controller.log"))
	s.must(err)
	t.Cleanup(func() {
		controller.Stop()
		t.Log(controller.Log())
		s.kubectl("delete", "pods", "--namespace", agentNamespace, "--selector", actuals.PlaceholderLabel)
	})

	// Weight 16 is a request of about 400m, of which the scheduler counts 100m. It is set through systemd, which can
	// otherwise put its own copy back.
	pod, _ := s.cgroups("heavy")
	s.sh("systemctl set-property --runtime " + filepath.Base(pod) + " CPUWeight=16")
	first := s.awaitPlaceholder("a placeholder that runs", func(pod *corev1.Pod) bool { return settled(pod) == nil })
	totals := s.awaitState(actuals.Drift).Totals
	if reserved := first.Spec.Containers[0].Resources.Requests.Cpu(); reserved.MilliValue() != int64(totals.Corrected.CPU-totals.Scheduler.CPU) {
		t.Errorf("it reserves %s, and the totals are %s", reserved, asJSON(totals))
	}
	s.awaitPlaceholder("it to outlive its first lease", func(pod *corev1.Pod) bool {
		if pod.UID != first.UID || pod.Status.Phase != corev1.PodRunning {
			t.Fatalf("it was not renewed: %s", asJSON(pod))
		}
		return time.Since(pod.CreationTimestamp.Time) > lease+5*time.Second
	})
	controller.Stop()
	s.awaitPlaceholder("it to end by itself", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	s.must(settled(s.pod("heavy")))
	s.assertNoAlarm(actuals.PodCgroupMismatch)
}

func (s *scenario) awaitPlaceholder(what string, accept func(*corev1.Pod) bool) (pod *corev1.Pod) {
	s.Helper()
	s.await(what, func(ctx context.Context) error {
		list, err := cluster.client.CoreV1().Pods(agentNamespace).List(ctx, metav1.ListOptions{LabelSelector: actuals.PlaceholderLabel})
		if err != nil || len(list.Items) != 1 || !accept(&list.Items[0]) {
			return errors.Join(err, errors.New(asJSON(list.Items)))
		}
		pod = &list.Items[0]
		return nil
	})
	return pod
}
