//go:build e2e

package e2e

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// meshPod has a sidecar with limits, and then an init container with none, as a service mesh makes.
func meshPod() *corev1.Pod {
	return fixture.Pod("mesh", usual, func(spec *corev1.PodSpec) {
		proxy := fixture.Container("proxy", "20m/300m 16Mi/64Mi")
		proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		spec.InitContainers = []corev1.Container{proxy, fixture.Container("setup", "", "-exit")}
	})
}

// TestOddButHealthy has pods whose cgroups are not what a plain reading of the spec gives, and that are fine.
func TestOddButHealthy(t *testing.T) {
	if kubeletBefore137() {
		t.Skip("it resizes an init container and adds a limit, as Kubernetes 1.37 allows")
	}
	s := begin(t)
	// The agent's log has the alarms of earlier tests too, so no other test may use this name.
	slowToStop := fixture.Pod("slow-to-stop", usual, fixture.Args("-ignore-term"))
	slowToStop.Spec.TerminationGracePeriodSeconds = new(int64(25))
	s.start(
		fixture.Pod("init-raised", "20m/300m 16Mi/32Mi", func(spec *corev1.PodSpec) {
			spec.InitContainers = []corev1.Container{fixture.Container("setup", "50m/900m 64Mi/256Mi", "-exit")}
		}),
		fixture.Pod("limit-added", "20m/ 32Mi/", fixture.Args("-hold-mib=60")),
		fixture.Pod("nested", usual),
		slowToStop,
	)
	s.must(s.tryResize("init-raised", `{"spec":{"initContainers":[{"name":"setup","resources":{"limits":{"memory":"512Mi"}}}]}}`))
	s.resize("limit-added", "20m/ 32Mi/40Mi")
	pod, container := s.cgroups("nested")
	s.sh("cd " + container + " && mkdir child && cat cgroup.procs >child/cgroup.procs && echo +memory >cgroup.subtree_control && echo 32M >child/memory.max")
	s.write(pod, "cpu.idle", "1")
	s.must(pods().Delete(s.ctx, "slow-to-stop", *metav1.NewDeleteOptions(0)))

	s.awaitSettled("init-raised")
	s.awaitReason("limit-added", actuals.Warning, actuals.ResizeFailed)
	s.await("kubelet to stop the force-deleted pod", func(ctx context.Context) error {
		_, err := cluster.Run(ctx, nil, "! pgrep --full -- '-[i]gnore-term'")
		return err
	})
	live := s.verify()
	assertCauses(t, live, "limit-added ResizeFailed UsageAboveLimit")
	if limit := podIn(t, live, "nested").Containers[0].Actual.Limits.Memory; limit.String() != "32Mi" {
		t.Errorf("under a child cgroup of 32Mi, the effective limit is %s", limit)
	}
	s.assertNoAlarm(actuals.ResizeFailed, actuals.Orphan)
	if log := s.kubectl("logs", "--namespace", agentNamespace, "--selector", agentSelector, "--tail=-1"); strings.Contains(log, `"pod":"slow-to-stop"`) {
		t.Errorf("the force-deleted pod raised an alarm:\n%s", log)
	}
}

func kubeletBefore137() bool {
	return version.MustParse(cluster.node.Status.NodeInfo.KubeletVersion).Minor() < 37
}

// TestPodRulesBefore137 has a pod that only an older kubelet caps, and one that only an older API server classes BestEffort.
func TestPodRulesBefore137(t *testing.T) {
	if !kubeletBefore137() {
		t.Skip("it needs Kubernetes 1.34, as the profile named old has")
	}
	s := begin(t)
	s.start(meshPod())
	if limit := podIn(t, s.assertHealthy(), "mesh").Kernel.Limits.Memory; limit.String() != "192Mi" {
		t.Errorf("kubelet gave the mesh pod a limit of %s", limit)
	}
	s.assertNoAlarm()

	s.start(fixture.Pod("best-effort", "200m/500m 32Mi/128Mi", func(spec *corev1.PodSpec) { spec.Resources = &corev1.ResourceRequirements{} }))
	if s.pod("best-effort").Status.QOSClass != corev1.PodQOSBestEffort {
		t.Skip("this API server does not class the pod by its empty spec.resources")
	}
	s.awaitReason("best-effort", actuals.Warning, actuals.PodCgroupMismatch)
	assertCauses(t, s.verify(), "best-effort PodCgroupMismatch cpu.request ClassedBestEffort")
}

// addCgroupfsHandler gives containerd a second handler, which lacks SystemdCgroup.
const addCgroupfsHandler = `grep -q runtimes.cgroupfs /etc/containerd/config.toml || {
	cat >>/etc/containerd/config.toml <<'END'
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.cgroupfs]
  runtime_type = "io.containerd.runc.v2"
  options = { BinaryName = "/usr/local/sbin/runc" }
END
	systemctl restart containerd
}`

// TestHardToSee has faults that leave no cgroup to compare: a container that runs outside its pod's, and one that
// its limit kills within seconds of each start.
func TestHardToSee(t *testing.T) {
	ownKernel(t)
	s := begin(t)
	s.sh(addCgroupfsHandler)
	class := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "cgroupfs"}, Handler: "cgroupfs"}
	if _, err := cluster.client.NodeV1().RuntimeClasses().Create(s.ctx, class, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		s.must(err)
	}
	s.create(fixture.Pod("escaped", usual, func(spec *corev1.PodSpec) { spec.RuntimeClassName = &class.Name }))
	s.startNRIPlugin()
	s.create(fixture.Pod("starved", "50m/1 16Mi/256Mi", fixture.Args("-hold-mib=100")))

	s.awaitReason("escaped", actuals.Warning, actuals.OutsidePodCgroup)
	starved := s.awaitReason("starved", actuals.Critical, actuals.RuntimeMismatch)
	if limit := starved.Containers[0].Actual.Limits.Memory; limit.String() != "32Mi" {
		t.Errorf("the starved container is published with a limit of %s", limit)
	}
	assertCauses(t, s.verify(), "escaped OutsidePodCgroup WrongCgroupDriver", "starved RuntimeMismatch memory.limit ChangedAtEveryStart")
	s.record("hard-to-see")
	s.userWith(cluster.Kubeconfig()).expect(0, `limit=(unlimited)?;`, "actuary", "top", "escaped", "-o", "jsonpath=limit={.containers[0].enforced.limits.memory};")
}
