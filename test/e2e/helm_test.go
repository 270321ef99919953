//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/process"
)

func (s *scenario) helm(args ...string) {
	s.Helper()
	s.must(s.tryHelm(args...))
}

func (s *scenario) tryHelm(args ...string) error {
	common := []string{"--kubeconfig", cluster.Kubeconfig(), "--namespace", agentNamespace, "--wait", "--timeout", patience.String()}
	return process.Run(s.ctx, cluster.programs["helm"], append(args, common...)...)
}

func (s *scenario) agentPods() []corev1.Pod {
	s.Helper()
	list, err := cluster.client.CoreV1().Pods(agentNamespace).List(s.ctx, metav1.ListOptions{LabelSelector: agentSelector})
	s.must(err)
	return list.Items
}

// removePlainManifests makes room for the chart. The manifests come back when the test ends.
func (s *scenario) removePlainManifests() {
	s.Helper()
	s.kubectl("delete", "--cascade=foreground", "--filename", filepath.Join(cluster.checkout, "deploy", "manifests", "actuary.yaml"))
	s.Cleanup(func() {
		s.helm("uninstall", "actuary", "--ignore-not-found")
		s.must(cluster.install(s.ctx))
	})
}

// TestHelm installs the chart in place of the plain manifests, upgrades it in mid-hold, and uninstalls it.
func TestHelm(t *testing.T) {
	s := begin(t)
	chart := filepath.Join(cluster.checkout, "deploy", "chart")
	s.removePlainManifests()
	s.kubectl("create", "secret", "generic", "--namespace", agentNamespace, "scraper", "--from-literal", "token="+scrapeToken)
	s.Cleanup(func() { s.kubectl("delete", "secret", "--namespace", agentNamespace, "scraper") })
	s.helm("install", "actuary", chart, "--set", "metrics.tokenSecret=scraper,hold.against={karpenter,cluster-autoscaler},hold.cpu=100m")

	shrunk := s.startReplicaSet()
	s.resize(shrunk, "50m/500m 32Mi/128Mi")
	s.await("the holds", func(context.Context) error { return s.held() })
	s.helm("upgrade", "actuary", chart, "--reuse-values", "--set", "interval=11s")
	s.await("the old agent to go", func(context.Context) error {
		s.must(s.held())
		if agents := s.agentPods(); len(agents) != 1 || !slices.Contains(agents[0].Spec.Containers[0].Args, "--interval=11s") {
			return fmt.Errorf("%d agents", len(agents))
		}
		return nil
	})
	s.assertNoAlarm(actuals.Shrunk)

	prometheus := s.startPrometheus()
	_, container := s.cgroups(shrunk)
	s.write(container, "memory.max", "64M")
	s.write(container, "cpu.max", "40000")
	release := s.breakUpdates(shrunk, failUpdates)
	prometheus.awaitSeries(`ALERTS{alertname="ActuaryCriticalDrift", alertstate="firing", reason="KernelMismatch"}`)
	s.resize(shrunk, "60m/500m 32Mi/128Mi")
	prometheus.assertDashboard()
	release()

	s.helm("uninstall", "actuary")
	node, err := cluster.client.CoreV1().Nodes().Get(s.ctx, cluster.node.Name, metav1.GetOptions{})
	if left := asJSON(node.Annotations); err != nil || strings.Contains(left, "actuary/") || strings.Contains(left, "scale-down") {
		t.Errorf("the Node still has %s (%v)", left, err)
	}
	if left := s.kubectl("get", "clusterroles,clusterrolebindings,validatingadmissionpolicies,serviceaccounts,jobs,configmaps,roles", "--all-namespaces", "--output=name"); strings.Contains(left, "/actuary") {
		t.Errorf("left behind:\n%s", left)
	}
}

// TestUpgradeFromTheLastRelease upgrades that release's own chart and program, while they hold the node.
func TestUpgradeFromTheLastRelease(t *testing.T) {
	s := begin(t)
	released := filepath.Join(*built, "released")
	s.must(cluster.LoadImage(s.ctx, filepath.Join(released, "actuary.tar")))
	s.removePlainManifests()
	// The release finds the directory as kubelet makes it.
	s.sh("rm -rf " + stateDir)
	s.helm("install", "actuary", filepath.Join(released, "chart"), "--set", "image.tag=released,hold.against={karpenter,cluster-autoscaler},hold.cpu=100m")
	shrunk := s.startReplicaSet()
	s.resize(shrunk, "50m/500m 32Mi/128Mi")
	s.await("the holds", func(context.Context) error { return s.held() })
	since := s.heldSince()
	s.kubectl("wait", "--for=condition=actuary/Enforced", "pod/"+shrunk, "--timeout", patience.String())
	enforced := enforcedCondition(s.pod(shrunk))
	s.awaitText("the old agent's history", "cat "+stateDir+"/history.jsonl", `"300m"`, `"50m"`)
	s.awaitText("the old agent's state", "cat "+stateDir+"/state.json", `"300m"`)

	upgraded := make(chan error, 1)
	go func() {
		upgraded <- s.tryHelm("upgrade", "actuary", filepath.Join(cluster.checkout, "deploy", "chart"), "--reuse-values", "--set", "image.tag=dev")
	}()
	s.await("the old agent to go", func(context.Context) error {
		s.must(s.held())
		if agents := s.agentPods(); len(agents) != 1 || agents[0].Spec.Containers[0].Image != image.Agent {
			return fmt.Errorf("%d agents", len(agents))
		}
		return nil
	})
	s.must(<-upgraded)
	s.must(s.held())
	if now := s.heldSince(); !now.Equal(since) {
		t.Errorf("the hold began at %s, and the new agent says %s", since, now)
	}
	if now := enforcedCondition(s.pod(shrunk)); now != enforced {
		t.Errorf("the condition was %s, and is %s", enforced, now)
	}
	// The new agent writes both files again, with what the old one had saved.
	s.resize(shrunk, "60m/500m 32Mi/128Mi")
	s.awaitText("the new agent's history", "stat -c %u "+stateDir+"/history.jsonl; cat "+stateDir+"/history.jsonl", agentUser, `"300m"`, `"60m"`)
	if files := s.sh("ls " + stateDir + "; cat " + stateDir + "/state.json"); strings.Contains(files, "damaged") || !strings.Contains(files, `"300m"`) {
		t.Errorf("the state directory has:\n%s", files)
	}
	s.viewer().expect(0, "", "actuary", "wait", "pod/"+shrunk, "--timeout="+patience.String())
	s.assertNoAlarm(actuals.Shrunk)
}

func enforcedCondition(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == actuals.EnforcedCondition {
			return asJSON(condition)
		}
	}
	return ""
}

// heldSince returns when the hold on the Node began.
func (s *scenario) heldSince() time.Time {
	s.Helper()
	node, err := cluster.client.CoreV1().Nodes().Get(s.ctx, cluster.node.Name, metav1.GetOptions{})
	s.must(err)
	var hold struct{ Since time.Time }
	s.must(json.Unmarshal([]byte(node.Annotations[actuals.HoldKey]), &hold))
	if hold.Since.IsZero() {
		s.Fatalf("the hold %s has no start", node.Annotations[actuals.HoldKey])
	}
	return hold.Since
}

// TestHelmTestNamesTheCause installs an agent that looks for the runtime in the wrong place.
func TestHelmTestNamesTheCause(t *testing.T) {
	s := begin(t)
	s.removePlainManifests()
	common := []string{"--kubeconfig", cluster.Kubeconfig(), "--namespace", agentNamespace, "--timeout", patience.String()}
	install := []string{"install", "actuary", filepath.Join(cluster.checkout, "deploy", "chart"), "--set", "cri.socket=/run/containerd/wrong.sock,test.wait=30s"}
	s.must(process.Run(s.ctx, cluster.programs["helm"], append(install, common...)...))
	s.await("helm test to name the socket", func(ctx context.Context) error {
		err := process.Run(ctx, cluster.programs["helm"], append([]string{"test", "actuary"}, common...)...)
		if err == nil {
			s.Fatal("helm test passes")
		}
		if !strings.Contains(err.Error(), "wrong.sock") {
			return err
		}
		s.Log(err)
		return nil
	})
}

// startReplicaSet returns the name of a running pod of 300m that has a controller.
func (s *scenario) startReplicaSet() string {
	s.Helper()
	template := fixture.Pod("web", "300m/500m 32Mi/128Mi")
	sets := cluster.client.AppsV1().ReplicaSets(metav1.NamespaceDefault)
	_, err := sets.Create(s.ctx, &appsv1.ReplicaSet{ObjectMeta: template.ObjectMeta, Spec: appsv1.ReplicaSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec},
	}}, metav1.CreateOptions{})
	s.must(err)
	s.Cleanup(func() { s.must(sets.Delete(s.ctx, "web", metav1.DeleteOptions{})) })
	return s.awaitNewPod("app=web", "")
}

// awaitNewPod returns the name of a running pod that matches a selector, other than the one named old.
func (s *scenario) awaitNewPod(selector, old string) (name string) {
	s.Helper()
	s.await("a pod with "+selector, func(ctx context.Context) error {
		list, err := pods().List(ctx, metav1.ListOptions{LabelSelector: selector, FieldSelector: "metadata.name!=" + old})
		if err != nil || len(list.Items) == 0 {
			return errors.Join(err, errors.New("there is none"))
		}
		name = list.Items[0].Name
		return settled(&list.Items[0])
	})
	return name
}

// held returns an error unless the Node has one hold, and an agent that is not being deleted has the other.
func (s *scenario) held() error {
	node, err := cluster.client.CoreV1().Nodes().Get(s.ctx, cluster.node.Name, metav1.GetOptions{})
	if err != nil || node.Annotations[actuals.AutoscalerHoldKey] != "true" {
		return errors.Join(err, errors.New("the Node is not held"))
	}
	for _, agent := range s.agentPods() {
		if agent.DeletionTimestamp == nil && agent.Annotations[actuals.KarpenterHoldKey] != "" {
			return nil
		}
	}
	return errors.New("no agent holds against Karpenter")
}

// TestCgroupV1 checks that an agent which cannot see says so, and stays up.
func TestCgroupV1(t *testing.T) {
	if !isCgroupV1() {
		t.Skip("it needs the cgroup-v1 profile")
	}
	s := &scenario{T: t, ctx: t.Context()}
	if published := s.awaitState(actuals.Unknown); !strings.Contains(published.Message, "cgroup v1") {
		t.Errorf("published %s", asJSON(published))
	}
	if live := s.verify(); live.State != actuals.Unknown {
		t.Errorf("verify says %s", live.State)
	}
	if status := s.agentPods()[0].Status.ContainerStatuses[0]; status.State.Running == nil || status.RestartCount > 0 || status.Ready {
		t.Errorf("the agent should run, and not be ready: %s", asJSON(status))
	}
}
