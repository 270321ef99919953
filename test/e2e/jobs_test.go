//go:build e2e

package e2e

import (
	"context"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// TestSuspendedJob gives a Job new resources while its old pod is still terminating.
func TestSuspendedJob(t *testing.T) {
	if isOldKubelet() {
		t.Skip("a suspended Job's resources can be changed from Kubernetes 1.36")
	}
	s := begin(t)
	idle := s.assertHealthy().Totals.Corrected
	template := fixture.Pod("train", "300m/1 128Mi/256Mi", fixture.Args("-ignore-term"))
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	template.Spec.TerminationGracePeriodSeconds = new(int64(75))
	jobs := cluster.client.BatchV1().Jobs(metav1.NamespaceDefault)
	_, err := jobs.Create(s.ctx, &batchv1.Job{ObjectMeta: template.ObjectMeta, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: template.Spec}}}, metav1.CreateOptions{})
	s.must(err)
	t.Cleanup(func() { s.kubectl("delete", "job", "train", "--wait=false") })
	s.create(fixture.Pod("force-deleted", "100m/500m 32Mi/64Mi"))
	old := s.awaitNewPod("job-name=train", "")
	s.awaitSettled("force-deleted")

	for _, patch := range []string{`{"spec":{"suspend":true}}`, `{"spec":{"template":` + appPatch("200m/700m 64Mi/192Mi") + `}}`, `{"spec":{"suspend":false}}`} {
		s.await("the Job to take "+patch, func(ctx context.Context) error {
			_, err := jobs.Patch(ctx, "train", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
			return err
		})
	}
	resumed := s.awaitNewPod("job-name=train", old)
	// With kubelet stopped the old pod outlives its deadline, and a force-deleted one lives on.
	s.sh("systemctl stop kubelet")
	all := idle.Add(actuals.Amounts{CPU: 300 + 200 + 100, Memory: (128 + 64 + 32) << 20})
	if live := s.assertHealthy(); live.Totals.Corrected != all || s.kernel().effective(s.containerID(resumed)).Memory.String() != "192Mi" {
		t.Errorf("with both pods running, corrected is %v, want %v", live.Totals.Corrected, all)
	}
	s.assertNoAlarm()

	s.must(pods().Delete(s.ctx, "force-deleted", *metav1.NewDeleteOptions(0)))
	published := s.awaitAnnotation("Lingering and Orphan", func(a *actuals.Actuals) bool {
		return a.Counts[actuals.Lingering] == 1 && a.Counts[actuals.Orphan] == 1
	})
	if want := published.Totals.Scheduler.Add(actuals.Amounts{CPU: 100, Memory: 64 << 20}); published.Totals.Corrected != want {
		t.Errorf("with an orphan, corrected is %v, want %v", published.Totals.Corrected, want)
	}
	assertFindings(t, s.verify(), []string{old + "  Lingering", "force-deleted  Orphan"})
	s.sh("systemctl start kubelet")
	s.awaitRecovery()
}

// TestReassert repairs a real edited cgroup, by hand and by an agent.
func TestReassert(t *testing.T) {
	s := begin(t)
	s.start(fixture.Pod("edited", usual))
	_, container := s.cgroups("edited")
	id := s.containerID("edited")
	right := s.kernel().effective(id)
	edit := func() {
		s.sh("cd " + container + " && echo 64M >memory.max && echo 20000 >cpu.max && echo 500 >cpu.weight")
		s.awaitState(actuals.Drift)
	}
	edit()
	if strings.Contains(cluster.node.Status.NodeInfo.ContainerRuntimeVersion, "://1.") {
		if out := s.sh("actuary reassert --yes || true"); !strings.HasPrefix(out, "Refused") {
			t.Errorf("on containerd 1:\n%s", out)
		}
		return
	}
	if out := s.sh("actuary reassert edited || true"); !strings.HasPrefix(out, "Planned") || s.kernel().effective(id) == right {
		t.Errorf("a dry run:\n%s", out)
	}
	if out := s.sh("actuary reassert edited --yes"); !strings.HasPrefix(out, "Repaired") || s.kernel().effective(id) != right {
		t.Errorf("a repair:\n%s", out)
	}
	s.awaitRecovery()

	edit()
	s.sh("systemd-run --unit actuary-reassert --collect actuary-agent --reassert --publish=false --events=false --kubeconfig /etc/kubernetes/kubelet.conf")
	defer s.sh("systemctl stop actuary-reassert")
	s.awaitRecovery()
	if s.kernel().effective(id) != right || s.containerID("edited") != id {
		t.Error("the agent did not repair the container in place")
	}
}
