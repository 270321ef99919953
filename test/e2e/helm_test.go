//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
)

func (s *scenario) helm(args ...string) {
	s.Helper()
	common := []string{"--kubeconfig", cluster.Kubeconfig(), "--namespace", agentNamespace, "--wait", "--timeout", patience.String()}
	s.must(process.Run(s.ctx, cluster.programs["helm"], append(args, common...)...))
}

func (s *scenario) agentPods() []corev1.Pod {
	s.Helper()
	list, err := cluster.client.CoreV1().Pods(agentNamespace).List(s.ctx, metav1.ListOptions{LabelSelector: agentSelector})
	s.must(err)
	return list.Items
}

// TestHelm installs the chart in place of the plain manifests, upgrades it in mid-hold, and uninstalls it.
// It puts the plain manifests back.
func TestHelm(t *testing.T) {
	s := begin(t)
	chart := filepath.Join(cluster.checkout, "deploy", "chart")
	s.kubectl("delete", "--cascade=foreground", "--filename", filepath.Join(cluster.checkout, "deploy", "manifests", "actuary.yaml"))
	t.Cleanup(func() { s.must(cluster.install(s.ctx)) })
	s.kubectl("create", "secret", "generic", "--namespace", agentNamespace, "scraper", "--from-literal", "token="+scrapeToken)
	s.helm("install", "actuary", chart, "--set", "metrics.tokenSecret=scraper,hold.against={karpenter,cluster-autoscaler},hold.cpu=100m")

	shrunk := s.startReplicaSet()
	s.resize(shrunk, "50m/500m 32Mi/128Mi")
	s.await("the holds", func(context.Context) error { return s.held() })
	s.helm("upgrade", "actuary", chart, "--reuse-values", "--set", "interval=11s")
	s.await("the old agent to go", func(context.Context) error {
		s.must(s.held())
		if agents := s.agentPods(); len(agents) != 1 || agents[0].Spec.Containers[0].Args[1] != "--interval=11s" {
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
	if left := s.kubectl("get", "clusterroles,clusterrolebindings,validatingadmissionpolicies,serviceaccounts,jobs", "--all-namespaces", "--output=name"); strings.Contains(left, "/actuary") {
		t.Errorf("left behind:\n%s", left)
	}
}

// startReplicaSet returns the name of a running pod of 300m that has a controller.
func (s *scenario) startReplicaSet() string {
	s.Helper()
	template, sets := fixture.Pod("web", "300m/500m 32Mi/128Mi"), cluster.client.AppsV1().ReplicaSets(metav1.NamespaceDefault)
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
