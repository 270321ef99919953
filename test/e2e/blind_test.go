//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

// The promises, with default values: how long an OK may outlive the agent, and the agent and the watchdog together.
const (
	afterTheAgent    = 3 * time.Minute
	afterTheWatchdog = 5 * time.Minute
)

// gated is a pod that was resized and one that was not, which a viewer and an administrator are told are OK.
type gated struct {
	*scenario
	viewer, admin user
}

var gatedPods = []string{"resized", "plain"}

func beginGated(t *testing.T) gated {
	t.Helper()
	s := begin(t)
	g := gated{scenario: s, viewer: s.viewer(), admin: s.userWith(cluster.Kubeconfig())}
	s.start(fixture.Pod("resized", usual), fixture.Pod("plain", usual))
	s.resize("resized", larger)
	g.awaitOK()
	return g
}

func (g gated) condition() corev1.PodCondition {
	for _, condition := range g.pod("resized").Status.Conditions {
		if condition.Type == actuals.EnforcedCondition {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// awaitOK waits until all is well, and checks that `wait` then answers at once.
func (g gated) awaitOK() {
	g.Helper()
	g.viewer.expect(0, "condition met", "wait", "--for=condition=actuary/Enforced", "pod/resized", "--timeout="+patience.String())
	for _, name := range gatedPods {
		g.viewer.expect(0, "", "actuary", "wait", "pod/"+name, "--timeout="+patience.String())
		g.viewer.expect(0, "", "actuary", "wait", "pod/"+name, "--timeout=2s")
	}
}

// noCommandSaysOK returns an error if one of our commands tells anyone that one of the pods is fine on the agent's word.
// Only on a node with no agent's pod may an administrator get kubelet's word instead.
func (g gated) noCommandSaysOK() error {
	if answers := g.viewer.answersOfOK(); len(answers) > 0 {
		return errors.New(answers[0])
	}
	hasAgent := len(g.agentPods()) > 0
	for _, answer := range g.admin.answersOfOK() {
		if hasAgent || !strings.Contains(answer, "read through kubelet") {
			return errors.New(answer)
		}
	}
	return nil
}

// answersOfOK asks about each of the gated pods with each command, and returns the output of those that succeed.
func (u user) answersOfOK() (answers []string) {
	for _, name := range gatedPods {
		for _, args := range [][]string{{"wait", "pod/" + name, "--timeout=1s"}, {"explain", "pod/" + name}, {"pods", "--exit-code", "-l", "app=" + name}} {
			if got := u.kubectl(append([]string{"actuary"}, args...)...); got.status == 0 {
				answers = append(answers, got.text)
			}
		}
	}
	return answers
}

func (g gated) assertNoOKSoonAfter(lost time.Time) {
	g.Helper()
	g.must(wait.For(g.ctx, afterTheAgent-time.Since(lost), "the condition to become Unknown", func(context.Context) error {
		if condition := g.condition(); condition.Status != corev1.ConditionUnknown {
			return errors.New(asJSON(condition))
		}
		return nil
	}))
	g.Logf("the condition was Unknown after %s", time.Since(lost).Round(time.Second))
	g.must(g.noCommandSaysOK())
}

// keepAgentAway leaves the DaemonSet with no pod on the node, until bringBack is called or the test ends.
func (g gated) keepAgentAway() (bringBack func()) {
	g.Helper()
	selectNodes := func(value string) {
		g.kubectl("patch", "--namespace", agentNamespace, "daemonset/actuary", "--patch", `{"spec": {"template": {"spec": {"nodeSelector": {"nowhere": `+value+`}}}}}`)
	}
	bringBack = func() {
		selectNodes("null")
		g.must(cluster.awaitAgent(g.ctx))
	}
	g.Cleanup(bringBack)
	selectNodes(`"true"`)
	return bringBack
}

func TestADeadAgentLeavesNoOK(t *testing.T) {
	g := beginGated(t)
	before := g.condition()
	g.kubectl("rollout", "restart", "--namespace", agentNamespace, "daemonset/actuary")
	g.must(cluster.awaitAgent(g.ctx))
	g.awaitOK()
	if after := g.condition(); asJSON(after) != asJSON(before) {
		t.Errorf("a rolling upgrade changed %s to %s", asJSON(before), asJSON(after))
	}

	bringBack := g.keepAgentAway()
	lost := time.Now()
	g.await("the agent to go", func(context.Context) error {
		if agents := g.agentPods(); len(agents) > 0 {
			return fmt.Errorf("%d agents", len(agents))
		}
		return nil
	})
	// This is the hold that an agent leaves if it dies shortly before hold.max.
	until := time.Now().Add(20 * time.Second)
	g.kubectl("annotate", "node", cluster.node.Name, actuals.AutoscalerHoldKey+"=true", actuals.HoldKey+"="+asJSON(actuals.Hold{Until: until}))
	g.must(wait.For(g.ctx, time.Until(until)+time.Minute, "the hold to end", func(ctx context.Context) error {
		node, err := cluster.client.CoreV1().Nodes().Get(ctx, cluster.node.Name, metav1.GetOptions{})
		if err == nil && node.Annotations[actuals.AutoscalerHoldKey] != "" {
			return errors.New("the Node is held")
		}
		return err
	}))
	g.assertNoOKSoonAfter(lost)

	bringBack()
	g.awaitOK()
}

func TestABlindAgentLeavesNoOK(t *testing.T) {
	g := beginGated(t)
	t.Cleanup(func() { g.must(cluster.install(g.ctx)) })
	g.kubectl("delete", "clusterrolebinding", "actuary")
	lost := time.Now()
	// A watch that is open outlives the right to open it.
	g.kubectl("delete", "pods", "--namespace", agentNamespace, "--selector", agentSelector)
	g.assertNoOKSoonAfter(lost)
}

func TestADeadWatchdogLeavesNoOK(t *testing.T) {
	g := beginGated(t)
	scale := func(replicas string) {
		g.kubectl("scale", "--namespace", agentNamespace, "deployment/actuary-watchdog", "--replicas="+replicas)
	}
	t.Cleanup(func() { scale("1") })
	scale("0")
	g.kubectl("wait", "--for=delete", "pods", "--namespace", agentNamespace, "--selector", "app.kubernetes.io/component=watchdog", "--timeout="+patience.String())
	lost := time.Now()
	g.keepAgentAway()
	time.Sleep(afterTheWatchdog - time.Since(lost))
	g.must(g.noCommandSaysOK())
}
