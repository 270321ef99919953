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

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// The watchdog acts on every node, so these tests run one by one, before those that run in parallel.

func (w *world) tokenOfAccount(namespace, account string) string {
	w.Helper()
	request, err := plane.Client.CoreV1().ServiceAccounts(namespace).CreateToken(w.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	w.must(err)
	return request.Status.Token
}

func (w *world) clientOfAccount(namespace, account string) *kubernetes.Clientset {
	config := rest.AnonymousClientConfig(plane.Admin)
	config.BearerToken = w.tokenOfAccount(namespace, account)
	return kubernetes.NewForConfigOrDie(config)
}

// startWatchdog starts one with the chart's rights, behind this world's proxy.
func (w *world) startWatchdog(args ...string) *process.Daemon {
	w.Helper()
	kubeconfig := filepath.Join(w.TempDir(), "kubeconfig")
	w.must(os.WriteFile(kubeconfig, []byte(controlplane.Kubeconfig(w.proxy.config(), w.tokenOfAccount(agentNamespace, "actuary-watchdog"))), 0o600))
	daemon, err := process.Start(w.command(append([]string{"watchdog", "--kubeconfig", kubeconfig}, args...)...), filepath.Join(w.TempDir(), "watchdog.log"))
	w.must(err)
	w.Cleanup(func() {
		if status := daemon.Signal(syscall.SIGTERM); status > 0 || w.Failed() || strings.Contains(daemon.Log(), secret) {
			w.Errorf("the watchdog ended with status %d:\n%s", status, daemon.Log())
		}
		w.deleteStatus()
	})
	return daemon
}

// runAgentPod runs a pod that the watchdog takes for an agent's. It is not Ready yet.
func (w *world) runAgentPod(suffix string) *corev1.Pod {
	w.Helper()
	pod := fixture.Pod(w.node.Name+"-"+suffix, "10m/100m 32Mi/64Mi")
	pod.Namespace = agentNamespace
	pod.Labels = map[string]string{"app.kubernetes.io/name": "actuary", "app.kubernetes.io/component": "agent"}
	pod.Annotations = map[string]string{"actuary/pod-conditions": "resized"}
	pod.Spec.ServiceAccountName = "actuary"
	pod, err := w.node.Run(w.Context(), pod)
	w.must(err)
	w.Cleanup(func() { _ = w.node.ForceDelete(context.WithoutCancel(w.Context()), pod) })
	w.setReady(pod, corev1.ConditionFalse)
	return pod
}

func (w *world) setReady(pod *corev1.Pod, status corev1.ConditionStatus) {
	w.Helper()
	w.must(w.trySetReady(w.Context(), pod, status))
}

func (*world) trySetReady(ctx context.Context, pod *corev1.Pod, status corev1.ConditionStatus) error {
	patch := fmt.Appendf(nil, `{"status": {"conditions": [%s]}}`, asJSON(corev1.PodCondition{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.Now()}))
	_, err := plane.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// awaitLiveness reads the status as an account that has no role.
func (w *world) awaitLiveness(want actuals.Liveness) {
	w.Helper()
	anyone := w.clientOfAccount(w.node.Name, "default").CoreV1().ConfigMaps(actuals.StatusNamespace)
	w.await("the node to be "+string(want), func(ctx context.Context) error {
		object, err := anyone.Get(ctx, actuals.StatusName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		status, err := actuals.ReadStatus(object)
		if err == nil && status.Of(w.node.Name, time.Now()) != want {
			err = errors.New(asJSON(object.Data))
		}
		return err
	})
}

// runWithCondition runs a pod whose condition is as an agent left it.
func (w *world) runWithCondition(name string, status corev1.ConditionStatus) *corev1.Pod {
	w.Helper()
	pod := w.run(name, usual)
	w.setReady(pod, corev1.ConditionTrue)
	w.setCondition(pod, corev1.PodCondition{
		Type: actuals.EnforcedCondition, Status: status, Reason: "Enforced", ObservedGeneration: 1, LastProbeTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	})
	return pod
}

func TestTheWatchdogTakesBackOnlyWhatADeadAgentLeft(t *testing.T) {
	dead := newSerialWorld(t)
	alive := dead.neighbour()
	theirs := dead.neighbour()
	dying := dead.runAgentPod("agent")
	dead.setReady(dying, corev1.ConditionTrue)
	alive.setReady(alive.runAgentPod("agent"), corev1.ConditionTrue)
	refused := dead.runWithCondition("a-refused", corev1.ConditionTrue)
	healthy := dead.runWithCondition("healthy", corev1.ConditionTrue)
	faulty := dead.runWithCondition("faulty", corev1.ConditionFalse)
	watched := alive.runWithCondition("healthy", corev1.ConditionTrue)
	dead.publishByHand(actuals.Actuals{}, time.Hour, autoscalerHold())
	alive.publishByHand(actuals.Actuals{}, time.Hour, autoscalerHold())
	theirs.publishByHand(actuals.Actuals{}, -time.Hour, map[string]string{actuals.AutoscalerHoldKey: "true"})
	dead.proxy.set(func(request *http.Request) int {
		if strings.Contains(request.URL.Path, refused.Name) {
			return http.StatusForbidden
		}
		return 0
	})
	dead.startWatchdog("--grace=1s", "--hold-lease=1s", dead.serving())
	dead.awaitLiveness(actuals.Checked)
	theirs.awaitLiveness(actuals.NotChecked)
	dead.awaitPage("/readyz", "200 ok")

	dead.setReady(dying, corev1.ConditionFalse)
	dead.awaitLiveness(actuals.NotChecked)
	if condition := dead.awaitCondition(healthy, corev1.ConditionUnknown); condition.Reason != string(actuals.AgentSilent) {
		t.Errorf("the condition is %s", asJSON(condition))
	}
	dead.proxy.set(nil)
	dead.awaitCondition(refused, corev1.ConditionUnknown)
	dead.awaitHeld(false)

	dead.awaitCondition(faulty, corev1.ConditionFalse)
	alive.awaitCondition(watched, corev1.ConditionTrue)
	alive.awaitLiveness(actuals.Checked)
	for _, w := range []*world{alive, theirs} {
		if _, hold := w.holds(); hold != "true" {
			t.Errorf("%s has lost its hold", w.node.Name)
		}
	}
}

func TestAWatchdogThatCannotSeeRenewsNothing(t *testing.T) {
	w := newSerialWorld(t)
	agent := w.runAgentPod("agent")
	w.setReady(agent, corev1.ConditionTrue)
	w.publishByHand(actuals.Actuals{}, time.Hour, nil)
	watchdog := w.startWatchdog("--conditions=false", "--holds=false", w.serving())
	w.awaitLiveness(actuals.Checked)
	w.awaitPage("/readyz", "200 ok")

	w.proxy.inject(func(request *http.Request) int {
		if request.Method == http.MethodGet {
			return http.StatusForbidden
		}
		return 0
	})
	w.awaitPage("/readyz", "503")
	w.awaitLog(watchdog, "writing nothing until the cluster can be read")
	writes := len(w.proxy.seen("PATCH"))
	w.setReady(agent, corev1.ConditionFalse)
	w.proxy.inject(nil)
	w.awaitLiveness(actuals.NotChecked)
	if all := w.proxy.seen("PATCH"); len(all) != writes+1 {
		t.Errorf("after %d writes, want one more: %q", writes, all)
	}
}

// setNodeReady does what kubelet does, or with Unknown the node lifecycle controller.
func (w *world) setNodeReady(status corev1.ConditionStatus) {
	w.Helper()
	patch := fmt.Appendf(nil, `{"status": {"conditions": [%s]}}`, asJSON(corev1.NodeCondition{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.Now()}))
	_, err := plane.Client.CoreV1().Nodes().PatchStatus(w.Context(), w.node.Name, patch)
	w.must(err)
}

func TestAPodThatStaysReadyOnADeadNodeVouchesForNothing(t *testing.T) {
	unreachable := newSerialWorld(t)
	silent := unreachable.neighbour()
	pods := map[*world]*corev1.Pod{}
	for _, w := range []*world{unreachable, silent} {
		w.setNodeReady(corev1.ConditionTrue)
		w.setReady(w.runAgentPod("agent"), corev1.ConditionTrue)
		w.publishByHand(actuals.Actuals{}, time.Hour, autoscalerHold())
		pods[w] = w.runWithCondition("healthy", corev1.ConditionTrue)
	}
	unreachable.startWatchdog("--grace=1s", "--hold-lease=1s")
	unreachable.awaitLiveness(actuals.Checked)
	silent.awaitLiveness(actuals.Checked)

	unreachable.setNodeReady(corev1.ConditionUnknown)
	silent.publishByHand(actuals.Actuals{}, 3*time.Second, nil)
	for w, pod := range pods {
		w.awaitLiveness(actuals.NotChecked)
		w.awaitCondition(pod, corev1.ConditionUnknown)
		w.awaitHeld(false)
	}
	if out, status := unreachable.cli("nodes", "--kubeconfig", plane.Kubeconfig, "--exit-code", "--field-selector", "metadata.name="+unreachable.node.Name); status != 2 {
		t.Errorf("nodes exits with %d: %s", status, out)
	}
}

func TestTheWatchdogOutlastsAStalledWatchAndADeletedStatus(t *testing.T) {
	w := newSerialWorld(t)
	agent := w.runAgentPod("agent")
	w.setReady(agent, corev1.ConditionTrue)
	w.publishByHand(actuals.Actuals{}, time.Hour, nil)
	watchdog := w.startWatchdog("--conditions=false", "--holds=false")
	w.awaitLiveness(actuals.Checked)
	writes := len(w.proxy.seen("PATCH"))
	w.deleteStatus()
	w.awaitLiveness(actuals.Checked)
	if all := w.proxy.seen("PATCH"); len(all) != writes+1 {
		t.Errorf("after %d writes, want one more: %q", writes, all)
	}

	// In a quiet cluster, several watches come and go, and none is taken to have stalled.
	w.await("more watches", func(context.Context) error {
		if asked := w.proxy.seen("GET /api/v1/nodes metadata.name="); len(asked) < 3 {
			return errors.New("too few")
		}
		return nil
	})
	if strings.Contains(watchdog.Log(), "stalled") {
		t.Fatal("a watch that works was taken to have stalled")
	}
	defer w.proxy.holdPodWatch()()
	w.setReady(agent, corev1.ConditionFalse)
	w.awaitLiveness(actuals.NotChecked)
	w.awaitLog(watchdog, "the watch has stalled")
}

// A node whose clock is an hour slow gets answers that are dated an hour ahead of it.
func TestTheAnnotationExpiresByTheAPIServersClock(t *testing.T) {
	w := newWorld(t)
	w.proxy.clockAhead.Store(int64(time.Hour))
	w.startAgent()
	if lasts := time.Until(w.awaitState(actuals.OK).ValidUntil); lasts < time.Hour+20*time.Minute || lasts > time.Hour+26*time.Minute {
		t.Errorf("by the node's clock it lasts for %s", lasts)
	}
}

func TestThePolicyConfinesTheWatchdog(t *testing.T) {
	w := newWorld(t)
	theirs := w.neighbour()
	w.publishByHand(actuals.Actuals{}, time.Hour, autoscalerHold())
	theirs.publishByHand(actuals.Actuals{}, time.Hour, map[string]string{actuals.AutoscalerHoldKey: "true"})
	w.runWithCondition("healthy", corev1.ConditionTrue)
	w.runWithCondition("faulty", corev1.ConditionFalse)
	w.run("plain", usual)

	core := w.clientOfAccount(agentNamespace, "actuary-watchdog").CoreV1()
	dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
	node := func(on *world, patch string) error {
		_, err := core.Nodes().Patch(t.Context(), on.node.Name, types.MergePatchType, []byte(patch), dryRun)
		return err
	}
	status := func(name, patch string) error {
		_, err := core.Pods(w.node.Name).Patch(t.Context(), name, types.StrategicMergePatchType, []byte(patch), dryRun, "status")
		return err
	}
	apply := func(object *applycorev1.ConfigMapApplyConfiguration) error {
		_, err := core.ConfigMaps(*object.Namespace).Apply(t.Context(), object, metav1.ApplyOptions{FieldManager: "test", Force: true, DryRun: dryRun.DryRun})
		return err
	}
	annotations := func(pairs string) string { return `{"metadata": {"annotations": {` + pairs + `}}}` }
	condition := func(conditionType corev1.PodConditionType, status corev1.ConditionStatus) string {
		return fmt.Sprintf(`{"type": %q, "status": %q, "reason": "AgentSilent"}`, conditionType, status)
	}
	unknown := condition(actuals.EnforcedCondition, corev1.ConditionUnknown)
	conditions := func(list ...string) string { return `{"status": {"conditions": [` + strings.Join(list, ",") + `]}}` }
	const autoscaler = `"cluster-autoscaler.kubernetes.io/scale-down-disabled"`

	w.await("the policy to take effect", func(context.Context) error {
		if err := node(w, `{"spec": {"unschedulable": true}}`); err == nil || !strings.Contains(err.Error(), "the watchdog may") {
			return errors.Join(err, errors.New("it does not refuse a cordon"))
		}
		return nil
	})
	w.must(errors.Join(
		node(w, annotations(`"actuary/hold": null, `+autoscaler+`: null`)),
		status("healthy", conditions(unknown)),
		apply(applycorev1.ConfigMap(actuals.StatusName, actuals.StatusNamespace)),
	))
	for what, err := range map[string]error{
		"a node's label":      node(w, `{"metadata": {"labels": {"a": "b"}}}`),
		"the agent's figures": node(w, annotations(`"actuary/actuals": null`)),
		"a grant":             node(w, annotations(`"actuary/release": "{}"`)),
		"changing a hold":     node(w, annotations(`"actuary/hold": "{}"`)),
		"someone else's hold": node(theirs, annotations(autoscaler+`: null`)),
		"hiding a fault":      status("faulty", conditions(unknown)),
		"a True":              status("faulty", conditions(condition(actuals.EnforcedCondition, corev1.ConditionTrue))),
		"a False":             status("healthy", conditions(condition(actuals.EnforcedCondition, corev1.ConditionFalse))),
		"a first condition":   status("plain", conditions(unknown)),
		"removing it":         status("healthy", conditions(`{"type": "actuary/Enforced", "$patch": "delete"}`)),
		"readiness too":       status("healthy", conditions(unknown, condition(corev1.PodReady, corev1.ConditionFalse))),
		"the phase too":       status("healthy", `{"status": {"phase": "Failed", "conditions": [`+unknown+`]}}`),
		"a pod's label too":   status("healthy", `{"metadata": {"labels": {"a": "b"}}, "status": {"conditions": [`+unknown+`]}}`),
		"another ConfigMap":   apply(applycorev1.ConfigMap("cluster-info", actuals.StatusNamespace)),
		"another namespace":   apply(applycorev1.ConfigMap(actuals.StatusName, agentNamespace)),
		"a finalizer":         apply(applycorev1.ConfigMap(actuals.StatusName, actuals.StatusNamespace).WithFinalizers("example.com/stay")),
	} {
		// A rule that fails to evaluate refuses too, but not as Forbidden.
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v, want it to be refused", what, err)
		}
	}
}
