package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/manifests"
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
	w.awaitEvents(web.Namespace, web.Name, "HoldsNode")
}

func (w *world) awaitPublishedHold(what string, accept func(*actuals.Hold) bool) (published *actuals.Actuals) {
	w.Helper()
	w.await(what, func(context.Context) error {
		if published = w.awaitState(actuals.OK); published.Hold == nil || !accept(published.Hold) {
			return errors.New(asJSON(published))
		}
		return nil
	})
	return published
}

func TestTheAnnotationHasTheHoldAndCoversTheShrunkPod(t *testing.T) {
	w := newWorld(t)
	_, web := w.shrinkUnder(holdBoth)
	published := w.awaitPublishedHold("the hold", func(*actuals.Hold) bool { return true })
	want := &actuals.Hold{
		Against: []actuals.Autoscaler{actuals.Karpenter, actuals.ClusterAutoscaler}, Reason: actuals.Shrunk, Extra: actuals.Amounts{CPU: 5800},
		Pods: []actuals.PodName{{UID: web.UID}}, Since: published.Hold.Since, Until: published.Hold.Until,
	}
	// Both times are in whole seconds.
	lastsADay := (want.Until.Sub(want.Since) - 24*time.Hour).Abs() <= time.Second
	if asJSON(published.Hold) != asJSON(want) || !lastsADay || published.Coverage != (actuals.Coverage{Running: 2, Checked: 2}) {
		t.Errorf("published %s", asJSON(published))
	}
	node := w.object()
	t.Log(node.Annotations[actuals.ActualsKey])
	if figures, err := actuals.For(node, web, time.Now()); err != nil || !figures.Fresh || figures.Replacement.CPU != 6000 {
		t.Errorf("the figures are %+v and %v", figures, err)
	}
	web, err := w.node.Ask(t.Context(), web, "100m/8 64Mi/128Mi")
	w.must(err)
	if figures, _ := actuals.For(node, web, time.Now()); figures.Fresh {
		t.Error("figures from before a resize are fresh")
	}
}

func TestTwoAgentsOfAnUpgradeDoNotFightOverTheHold(t *testing.T) {
	for name, c := range map[string]struct{ old, next, before, after string }{
		"dropping it": {holdBoth, "--hold=karpenter", "true", ""},
		"adding it":   {"--hold=karpenter", holdBoth, "", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			stateDir := "--state-dir=" + t.TempDir()
			oldPod := w.becomeDaemonSetPod("a")
			old, _ := w.shrinkUnder(c.old, stateDir)
			w.awaitPublishedHold("the old agent's hold", func(*actuals.Hold) bool { return true })
			w.awaitHolds(true, c.before)
			w.becomeDaemonSetPod("b")
			w.startAgent(w.listen(c.next, stateDir)...)
			w.awaitPage("/readyz", "200 ok")
			w.awaitHolds(true, c.before)
			for range 5 {
				w.awaitPasses(2)
				if _, key := w.holds(); key != c.before {
					t.Fatalf("while both agents run, the key has changed to %q", key)
				}
			}
			old.Signal(syscall.SIGTERM)
			w.must(w.node.Remove(t.Context(), oldPod))
			w.awaitHolds(true, c.after)
		})
	}
}

// becomeDaemonSetPod runs a new pod of the agent's DaemonSet, which the agents that start from now on take as their own.
func (w *world) becomeDaemonSetPod(suffix string) *corev1.Pod {
	w.Helper()
	w.self = w.run(w.node.Name+"-"+suffix, usual, func(pod *corev1.Pod) {
		pod.Namespace = agentNamespace
		pod.Spec.ServiceAccountName = "actuary"
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "actuary", UID: "actuary", Controller: new(true)}}
	})
	w.must(os.WriteFile(w.kubeconfig, []byte(controlplane.Kubeconfig(w.proxy.config(), w.token())), 0o600))
	return w.self
}

func (w *world) awaitHolds(karpenter bool, autoscaler string) {
	w.Helper()
	w.await("the holds", func(context.Context) error {
		if lease, key := w.holds(); (lease != "") != karpenter || key != autoscaler {
			return fmt.Errorf("they are %q and %q", lease, key)
		}
		return nil
	})
}

func TestAHoldEndsAtTheLongest(t *testing.T) {
	w := newWorld(t)
	w.shrinkUnder(holdBoth, "--hold-max", "20s")
	w.awaitHeld(true)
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
		if request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/pods/") {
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

func TestAPodThatWasShrunkBeforeTheInstallIsHeldFor(t *testing.T) {
	w := newWorld(t)
	w.node.Runtime.KeepCreation()
	_, err := w.node.Resize(t.Context(), w.run("cpu", "6/8 64Mi/128Mi", controlled), "200m/8 64Mi/256Mi")
	w.must(err)
	_, err = w.node.Resize(t.Context(), w.run("memory", "100m/1 1Gi/2Gi", controlled), "100m/1 256Mi/512Mi")
	w.must(err)
	w.startAgent(holdBoth)
	w.awaitHeld(true)
	w.awaitPublishedHold("both pods", func(hold *actuals.Hold) bool { return hold.Extra == actuals.Amounts{CPU: 5800, Memory: 768 * mi} })
	if published := w.awaitState(actuals.OK); published.ReplacementUnknown != 0 {
		t.Errorf("published %s", asJSON(published))
	}
}

func TestAPodWhoseGateWasLiftedHasAKnownSize(t *testing.T) {
	w := newWorld(t)
	pods := plane.Client.CoreV1().Pods(w.node.Name)
	job := fixture.Pod("job", usual, func(spec *corev1.PodSpec) {
		spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	})
	job.Namespace = w.node.Name
	controlled(job)
	job, err := pods.Create(t.Context(), job, metav1.CreateOptions{})
	w.must(err)
	job.Spec.SchedulingGates = nil
	job, err = pods.Update(t.Context(), job, metav1.UpdateOptions{})
	w.must(err)
	w.must(pods.Bind(t.Context(), &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: job.Name}, Target: corev1.ObjectReference{Name: w.node.Name}}, metav1.CreateOptions{}))
	job, err = w.node.Actuate(t.Context(), w.current(job))
	w.must(err)
	w.startAgent()
	if published := w.awaitState(actuals.OK); job.Generation < 2 || published.ReplacementUnknown != 0 || !published.Covers(job.UID, job.Generation) {
		t.Errorf("at generation %d, published %s", job.Generation, asJSON(published))
	}
}

func TestADriftedNodeLosesItsHold(t *testing.T) {
	w := newWorld(t)
	crd, err := os.ReadFile(filepath.Join("testdata", "nodeclaim-crd.yaml"))
	w.must(errors.Join(err, manifests.Apply(t.Context(), plane.Admin, string(crd))))
	setDrifted := func(status metav1.ConditionStatus) {
		const claim = `{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: %s}, status: {conditions: [{type: Drifted, status: %q}]}}`
		w.await("the NodeClaim", func(ctx context.Context) error {
			return manifests.Apply(ctx, plane.Admin, fmt.Sprintf(claim, w.node.Name, status))
		})
	}
	setDrifted(metav1.ConditionFalse)
	w.patchNode(fmt.Sprintf(`{"metadata": {"ownerReferences": [{"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": %q, "uid": "1"}]}}`, w.node.Name))
	w.shrinkUnder(holdBoth)
	w.awaitHeld(true)
	setDrifted(metav1.ConditionTrue)
	w.awaitHeld(false)
}

// TestPrune touches every node, so it runs before the tests that run in parallel.
func TestPrune(t *testing.T) {
	w := newSerialWorld(t)
	other := w.neighbour()
	prune := []string{"prune", "--kubeconfig", plane.Kubeconfig}
	// Earlier tests leave their nodes' annotations behind.
	w.expect(0, "pruned", prune...)
	const disabled = `"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"`
	w.patchNode(`{"metadata": {"annotations": {"actuary/state": "OK", "actuary/hold": "{}", "theirs": "1", ` + disabled + `}}}`)
	other.patchNode(`{"metadata": {"annotations": {"actuary/actuals": "{}", ` + disabled + `}}}`)
	agent := w.run("agent", usual, func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"app.kubernetes.io/name": "actuary", "app.kubernetes.io/component": "agent"}
	})
	w.expect(2, "agents still exist", prune...)
	w.expect(0, "would prune 2 nodes", append(prune, "--dry-run")...)
	w.must(w.node.Remove(t.Context(), agent))
	w.expect(0, "pruned 2 nodes", prune...)
	left := w.object().Annotations
	theirs := other.object().Annotations
	if len(left) != 1 || left["theirs"] != "1" || len(theirs) != 1 || theirs[actuals.AutoscalerHoldKey] != "true" {
		t.Errorf("left %v and %v", left, theirs)
	}
}
