package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/process"
)

const holdBoth = "--hold=karpenter,cluster-autoscaler"

func controlled(pod *corev1.Pod) {
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "web", Controller: new(true)}}
}

// shrinkUnder starts an agent, lets it see a pod of 6 CPUs, and shrinks that to 200m.
func (w *world) shrinkUnder(args ...string) (*process.Daemon, *corev1.Pod) {
	w.Helper()
	web := w.run("web", "6/8 64Mi/128Mi", controlled)
	agent := w.startAgent(args...)
	w.awaitState(actuals.OK)
	web, err := w.node.Resize(w.Context(), web, "200m/8 64Mi/128Mi")
	w.must(err)
	return agent, web
}

// holds returns Karpenter's hold and Cluster Autoscaler's.
func (w *world) holds() (karpenter, autoscaler string) {
	w.Helper()
	self, err := plane.Client.CoreV1().Pods(agentNamespace).Get(w.Context(), w.self.Name, metav1.GetOptions{})
	w.must(err)
	return self.Annotations[actuals.KarpenterHoldKey], w.object().Annotations[actuals.AutoscalerHoldKey]
}

func (w *world) awaitHeld(want bool) {
	w.Helper()
	w.await(fmt.Sprint("held to be ", want), func(context.Context) error {
		if karpenter, autoscaler := w.holds(); (karpenter != "") != want || (autoscaler == "true") != want {
			return fmt.Errorf("the holds are %q and %q", karpenter, autoscaler)
		}
		return nil
	})
}

func TestAShrunkPodHoldsItsNodeAcrossARestart(t *testing.T) {
	w := newWorld(t)
	args := w.listen(holdBoth, "--state-dir", t.TempDir(), "--hold-lease", "8s")
	first, web := w.shrinkUnder(args...)
	w.awaitHeld(true)
	w.awaitEvents(agentNamespace, w.self.Name, "HoldStarted")
	w.awaitPasses(2)
	first.Signal(syscall.SIGKILL)
	lease, _ := w.holds()
	hold := w.object().Annotations[actuals.HoldKey]

	// With the annotation gone, the next agent publishes at once.
	w.patchNode(`{"metadata": {"annotations": {"actuary/actuals": null}}}`)
	w.startAgent(args...)
	published := w.awaitState(actuals.OK)
	if pod, _ := published.Pod(web.UID); published.Totals.Replacement.CPU != 6010 || pod.Replacement.CPU != 6000 || pod.Reasons[0] != actuals.Shrunk {
		t.Errorf("published %s", asJSON(published))
	}
	w.awaitPage("/metrics", `actuary_hold_start_timestamp_seconds{dry_run="false",reason="Shrunk"}`)
	w.await("a renewal", func(context.Context) error {
		renewed, _ := w.holds()
		if _, err := time.ParseDuration(renewed); err != nil || renewed == lease {
			return errors.Join(err, errors.New(renewed))
		}
		return nil
	})
	if now := w.object().Annotations[actuals.HoldKey]; now != hold || !strings.Contains(hold, `"reason":"Shrunk"`) {
		t.Errorf("the hold was %s, and is %s", hold, now)
	}

	w.must(w.node.Remove(t.Context(), web))
	w.awaitHeld(false)
	w.awaitEvents(agentNamespace, w.self.Name, "HoldStarted", "HoldReleased")
}

func TestAHoldEndsAtTheLongest(t *testing.T) {
	w := newWorld(t)
	w.shrinkUnder(holdBoth, "--hold-max", "8s")
	w.awaitEvents(agentNamespace, w.self.Name, "HoldStarted", "HoldExpired")
	w.awaitHeld(false)
}

func TestADryRunHoldsNothing(t *testing.T) {
	w := newWorld(t)
	w.shrinkUnder(w.listen(holdBoth, "--dry-run")...)
	w.awaitEvents(agentNamespace, w.self.Name, "HoldStarted")
	w.awaitPage("/metrics", `actuary_hold_start_timestamp_seconds{dry_run="true"`)
	if karpenter, autoscaler := w.holds(); karpenter+autoscaler != "" {
		t.Errorf("the holds are %q and %q", karpenter, autoscaler)
	}
}

func TestAnAgentThatCannotHoldIsNotReady(t *testing.T) {
	w := newWorld(t)
	w.proxy.inject(func(request *http.Request) int {
		if request.Method == http.MethodPatch && strings.Contains(request.URL.Path, "/pods/") {
			return http.StatusServiceUnavailable
		}
		return 0
	})
	w.shrinkUnder(w.listen(holdBoth)...)
	w.awaitPage("/readyz", "503 the hold is not up to date")
	w.proxy.inject(nil)
	w.awaitPage("/readyz", "200 ok")
	if karpenter, _ := w.holds(); karpenter == "" {
		t.Error("it is ready, and does not hold")
	}
}

func TestASizeThatWasNotSeenIsNotGuessed(t *testing.T) {
	w := newWorld(t)
	_, err := w.node.Resize(t.Context(), w.run("web", "6/8 64Mi/128Mi", controlled), "200m/8 64Mi/128Mi")
	w.must(err)
	w.startAgent(holdBoth)
	if published := w.awaitState(actuals.OK); published.ReplacementUnknown != 1 || published.Totals.Replacement != published.Totals.Corrected {
		t.Errorf("published %s", asJSON(published))
	}
}

// TestPrune touches every node, so it runs before the tests that run in parallel.
func TestPrune(t *testing.T) {
	w := newSerialWorld(t)
	other := w.neighbour()
	const disabled = `"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"`
	w.patchNode(`{"metadata": {"annotations": {"actuary/state": "OK", "actuary/hold": "{}", "theirs": "1", ` + disabled + `}}}`)
	other.patchNode(`{"metadata": {"annotations": {"actuary/actuals": "{}", ` + disabled + `}}}`)
	agent := w.run("agent", usual, func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"app.kubernetes.io/name": "actuary", "app.kubernetes.io/component": "agent"}
	})
	prune := []string{"prune", "--kubeconfig", plane.Kubeconfig}
	w.expect(2, "agents still exist", prune...)
	w.expect(0, "would prune 2 nodes", append(prune, "--dry-run")...)
	w.must(w.node.Remove(t.Context(), agent))
	w.expect(0, "pruned 2 nodes", prune...)
	if left, theirs := w.object().Annotations, other.object().Annotations; len(left) != 1 || left["theirs"] != "1" || len(theirs) != 1 || theirs[actuals.AutoscalerHoldKey] != "true" {
		t.Errorf("left %v and %v", left, theirs)
	}
}
