package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// The controller acts on every node, so these tests run one by one, before those that run in parallel.

const placeholderImage = "--placeholder-image=registry.example/actuary:v1"

// controlledWorld returns a node that is Ready, with 8 CPUs and 16Gi, and that is deleted when the test ends.
func controlledWorld(t *testing.T) *world {
	t.Helper()
	w := newSerialWorld(t)
	nodes := plane.Client.CoreV1().Nodes()
	node := w.object()
	node.Status.Allocatable = fixture.Size("8/ 16Gi/").Requirements().Requests
	node.Status.Allocatable[corev1.ResourcePods] = *node.Status.Allocatable.Cpu()
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node, err := nodes.UpdateStatus(t.Context(), node, metav1.UpdateOptions{})
	w.must(err)
	// The API server taints a new node as not ready, and kube-controller-manager would undo that.
	w.patchNode(`{"spec": {"taints": null}}`)
	t.Cleanup(func() { w.must(nodes.Delete(context.WithoutCancel(t.Context()), node.Name, metav1.DeleteOptions{})) })
	return w
}

// installController applies the controller's account and policy, and returns a token of that account.
func (w *world) installController(values string) string {
	w.Helper()
	text, err := render(w.Context(), "--set", "controller.enabled=true,image.repository=registry.example/actuary,image.tag=v1,"+values,
		"-s", "templates/controller.yaml", "-s", "templates/controller-rbac.yaml", "-s", "templates/controller-policy.yaml")
	w.must(err)
	w.must(manifests.Apply(w.Context(), plane.Admin, text))
	return w.tokenOfAccount(agentNamespace, "actuary-controller")
}

// startController starts a replica with the chart's rights, behind this world's proxy.
func (w *world) startController(args ...string) *process.Daemon {
	w.Helper()
	token := w.installController(fmt.Sprint("controller.askTemplates=", slices.Contains(args, "--ask-templates")))
	kubeconfig := filepath.Join(w.TempDir(), "kubeconfig")
	w.must(os.WriteFile(kubeconfig, []byte(controlplane.Kubeconfig(w.proxy.config(), token)), 0o600))
	args = append([]string{"controller", "--kubeconfig", kubeconfig, "--interval=200ms"}, args...)
	daemon, err := process.Start(w.command(args...), filepath.Join(w.TempDir(), "controller.log"))
	w.must(err)
	w.Cleanup(func() {
		if status := daemon.Signal(syscall.SIGTERM); status > 0 || w.Failed() || strings.Contains(daemon.Log(), secret) {
			w.Errorf("the controller ended with status %d:\n%s", status, daemon.Log())
		}
	})
	return daemon
}

// serving returns the flag that has the controller serve its metrics at this world's address.
func (w *world) serving() string {
	w.listen()
	return "--listen=" + w.address
}

// publishByHand writes figures as an agent would. They are valid for a time from now.
func (w *world) publishByHand(figures actuals.Actuals, validFor time.Duration, more map[string]string) {
	w.Helper()
	figures.Version = actuals.Version
	figures.State = actuals.OK
	figures.ValidUntil = time.Now().Add(validFor)
	annotations := map[string]string{actuals.ActualsKey: asJSON(figures), actuals.ValidUntilKey: figures.ValidUntil.Format(time.RFC3339)}
	maps.Copy(annotations, more)
	w.patchNode(`{"metadata": {"annotations": ` + asJSON(annotations) + `}}`)
}

func (w *world) awaitNodeEvent(reason, text string) {
	w.Helper()
	w.await("the Event "+reason, func(ctx context.Context) error {
		options := metav1.ListOptions{FieldSelector: "involvedObject.name=" + w.node.Name + ",reason=" + reason}
		list, err := plane.Client.CoreV1().Events(metav1.NamespaceDefault).List(ctx, options)
		if err == nil && !slices.ContainsFunc(list.Items, func(event corev1.Event) bool { return strings.Contains(event.Message, text) }) {
			err = errors.New(asJSON(list.Items))
		}
		return err
	})
}

// awaitPlaceholder waits until the node's one placeholder passes a test, which gets nil while there is none.
func (w *world) awaitPlaceholder(what string, test func(*corev1.Pod) bool) (pod *corev1.Pod) {
	w.Helper()
	w.await(what, func(ctx context.Context) error {
		options := metav1.ListOptions{LabelSelector: actuals.PlaceholderLabel, FieldSelector: "spec.nodeName=" + w.node.Name}
		list, err := plane.Client.CoreV1().Pods(agentNamespace).List(ctx, options)
		if pod = nil; err == nil && len(list.Items) > 0 {
			pod = &list.Items[0]
		}
		if err == nil && (len(list.Items) > 1 || !test(pod)) {
			err = errors.New(asJSON(list.Items))
		}
		return err
	})
	return pod
}

func exists(pod *corev1.Pod) bool { return pod != nil }

func TestAnOrphanIsReservedUntilItGoes(t *testing.T) {
	w := controlledWorld(t)
	w.run("resident", "1/2 8Gi/8Gi", controlled)
	orphan := w.run("orphan", "2/2 10Gi/10Gi")
	// An orphan that the agent saw begin would be only info for a minute.
	w.must(w.node.ForceDelete(t.Context(), orphan))
	w.startAgent()
	w.startController(placeholderImage, "--placeholder-lease=4s", w.serving())
	// The agent's own pod has 32Mi, so this is all the memory that is free.
	const free = 8<<30 - 32*mi
	first := w.awaitPlaceholder("a placeholder", exists)
	if requests := first.Spec.Containers[0].Resources.Requests; requests.Memory().Value() != free || requests.Cpu().MilliValue() < 1900 {
		t.Errorf("the placeholder asks for %s", asJSON(requests))
	}
	w.awaitNodeEvent("PlaceholderCreated", "10Gi of memory that the scheduler does not count")
	w.awaitPage("/metrics", fmt.Sprint(`actuary_controller_memory_bytes{total="reserved"} `, float64(free)))
	w.awaitPlaceholder("a renewal", func(pod *corev1.Pod) bool {
		return pod != nil && pod.UID == first.UID && pod.Annotations["actuary/until"] > first.Annotations["actuary/until"]
	})
	w.must(w.node.Kill(orphan))
	w.awaitPlaceholder("its deletion", func(pod *corev1.Pod) bool { return pod != nil && pod.DeletionTimestamp != nil })
	w.must(w.node.ForceDelete(t.Context(), first))
}

func TestAHeldNodeIsReleasedWhileItsPodFitsElsewhere(t *testing.T) {
	w := controlledWorld(t)
	other := controlledWorld(t)
	other.run("resident", "1/2 64Mi/128Mi", controlled)
	filler := other.run("filler", "1/2 64Mi/128Mi")
	other.startAgent()
	other.awaitState(actuals.OK)
	w.shrinkUnder(holdBoth)
	w.awaitHeld(true)
	w.startController()
	w.awaitNodeEvent("HoldKept", "would come back with 6 of CPU")

	w.must(other.node.Remove(t.Context(), filler))
	w.awaitHeld(false)
	w.awaitPublishedHold("the release", func(hold *actuals.Hold) bool { return hold.Released })
	other.run("newcomer", "1/2 64Mi/128Mi")
	w.awaitNodeEvent("ReleaseWithdrawn", "no other node that it may run on has room")
	w.awaitHeld(true)
	w.awaitEvents(agentNamespace, w.self.Name, "HoldStarted", "HoldLifted", "HoldResumed")
}

func TestAGrantThatNoAutoscalerUsesExpires(t *testing.T) {
	w := controlledWorld(t)
	other := controlledWorld(t)
	other.run("resident", usual, controlled)
	other.publishByHand(actuals.Actuals{}, time.Hour, nil)
	w.publishByHand(actuals.Actuals{Hold: &actuals.Hold{}}, time.Hour, nil)
	w.startController("--grant=2s")
	w.awaitNodeEvent("ReleaseGranted", "for 2s")
	w.awaitNodeEvent("ReleaseExpired", "no autoscaler removed the node")
}

func autoscalerHold() map[string]string {
	return map[string]string{actuals.HoldKey: `{"reason": "Shrunk"}`, actuals.AutoscalerHoldKey: "true"}
}

func TestOnlyTheLeaderWrites(t *testing.T) {
	cutOff := controlledWorld(t)
	other := controlledWorld(t)
	other.run("resident", usual, controlled)
	other.publishByHand(actuals.Actuals{}, time.Hour, nil)
	first := cutOff.startController("--lease=4s")
	cutOff.awaitLog(first, `"leading"`)
	second := other.startController(other.serving())
	other.awaitPage("/readyz", "200 ok")

	cutOff.proxy.inject(func(*http.Request) int { return http.StatusServiceUnavailable })
	other.awaitLog(second, `"leading"`)
	cutOff.awaitLog(first, "no longer leading")
	cutOff.proxy.inject(nil)
	cutOff.publishByHand(actuals.Actuals{Hold: &actuals.Hold{}}, time.Hour, nil)
	cutOff.awaitNodeEvent("ReleaseGranted", "")
	if patches := cutOff.proxy.seen("PATCH"); len(patches) > 0 {
		t.Errorf("the replica that does not lead wrote %q", patches)
	}
	// A leader that stops frees the Lease.
	second.Signal(syscall.SIGTERM)
	cutOff.await("a second term", func(context.Context) error {
		if strings.Count(first.Log(), `"leading"`) < 2 {
			return errors.New(first.Log())
		}
		return nil
	})
}

func TestADryRunOfTheControllerWritesOnlyEvents(t *testing.T) {
	w := controlledWorld(t)
	other := controlledWorld(t)
	w.run("web", usual, controlled)
	other.run("web", usual, controlled)
	size := actuals.Amounts{Memory: 1 << 30}
	w.publishByHand(actuals.Actuals{Hold: &actuals.Hold{}}, time.Hour, nil)
	other.publishByHand(actuals.Actuals{
		Totals: actuals.Totals{Corrected: size},
		Pods:   []actuals.Pod{{Severity: actuals.Warning, Reasons: []actuals.Reason{actuals.Orphan}, Corrected: size}},
	}, time.Hour, nil)
	w.startController("--dry-run", placeholderImage, w.serving())
	w.awaitNodeEvent("ReleaseGranted", "dry run: releasing the hold")
	other.awaitNodeEvent("PlaceholderCreated", "dry run: reserving")
	w.awaitPage("/metrics", `actuary_controller_actions_total{action="ReleaseGranted",result="dry_run"} 1`)
	all := w.proxy.seen("")
	reads := w.proxy.seen("GET")
	events := w.proxy.seen("POST /api/v1/namespaces/default/events")
	if len(all) != len(reads)+2 || len(events) != 2 {
		t.Errorf("the requests were %q", all)
	}
}

// A LimitRange stands in for VPA here: admission, and not the template, gives the pod its size.
func TestADryRunOfTheTemplateGivesTheSizeOfAReplacement(t *testing.T) {
	w := controlledWorld(t)
	other := controlledWorld(t)
	other.run("resident", "2/2 64Mi/128Mi", controlled)
	other.publishByHand(actuals.Actuals{}, time.Hour, nil)
	_, err := w.node.Resize(t.Context(), w.run("web", "6/8 64Mi/128Mi", controlled), "200m/8 64Mi/128Mi")
	w.must(err)
	w.publishByHand(actuals.Actuals{Hold: &actuals.Hold{}, ReplacementUnknown: 1}, time.Hour, nil)

	template := fixture.Pod("web", "")
	_, err = plane.Client.AppsV1().ReplicaSets(w.node.Name).Create(t.Context(), &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.ReplicaSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec},
	}}, metav1.CreateOptions{})
	w.must(err)
	_, err = plane.Client.CoreV1().LimitRanges(w.node.Name).Create(t.Context(), &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "sizes"}, Spec: corev1.LimitRangeSpec{
		Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: fixture.Size("7/ 64Mi/").Requirements().Requests}},
	}}, metav1.CreateOptions{})
	w.must(err)
	w.awaitTemplatesAllowed(true)
	w.startController("--ask-templates")
	w.awaitNodeEvent("HoldKept", "would come back with 7 of CPU")
	if pods, err := plane.Client.CoreV1().Pods(w.node.Name).List(t.Context(), metav1.ListOptions{}); err != nil || len(pods.Items) != 1 {
		t.Errorf("the dry run left %s, and %v", asJSON(pods), err)
	}
}

// The StatefulSet's template has grown under OnDelete, and mounts a claim. In the second case its namespace is at its quota.
func TestAStatefulSetsTemplateGivesTheSizeOfAReplacement(t *testing.T) {
	for _, isAtQuota := range []bool{false, true} {
		t.Run(fmt.Sprint("isAtQuota=", isAtQuota), func(t *testing.T) {
			w := controlledWorld(t)
			other := controlledWorld(t)
			other.run("resident", "2/2 64Mi/128Mi", controlled)
			other.publishByHand(actuals.Actuals{}, time.Hour, nil)
			w.run("web-0", usual, controlled, func(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "StatefulSet" })
			w.publishByHand(actuals.Actuals{Hold: &actuals.Hold{}}, time.Hour, nil)
			w.must(manifests.Apply(t.Context(), plane.Admin, fmt.Sprintf(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web, namespace: %s}
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: web}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: app, resources: {limits: {cpu: "7"}}, volumeMounts: [{name: data, mountPath: /data}]}]`, w.node.Name)))
			if isAtQuota {
				w.fillQuota()
			}
			w.awaitTemplatesAllowed(true)
			w.startController("--ask-templates")
			w.awaitNodeEvent("HoldKept", "would come back with 7 of CPU")
		})
	}
}

// fillQuota leaves the namespace no room for a pod that has a limit of 7 CPUs. It writes the status as kube-controller-manager would.
func (w *world) fillQuota() {
	w.Helper()
	quotas := plane.Client.CoreV1().ResourceQuotas(w.node.Name)
	hard := fixture.Size("6/").Requirements().Requests
	quota, err := quotas.Create(w.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "full"}, Spec: corev1.ResourceQuotaSpec{Hard: hard}}, metav1.CreateOptions{})
	w.must(err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: hard, Used: usual.Requirements().Requests}
	_, err = quotas.UpdateStatus(w.Context(), quota, metav1.UpdateOptions{})
	w.must(err)
}

func TestANodeWithABlockingBudgetGetsNoGrant(t *testing.T) {
	w := controlledWorld(t)
	other := controlledWorld(t)
	other.run("resident", usual, controlled)
	other.publishByHand(actuals.Actuals{}, time.Hour, nil)
	w.run("web", usual, controlled)
	w.publishByHand(actuals.Actuals{Hold: &actuals.Hold{}}, time.Hour, nil)
	w.must(manifests.Apply(t.Context(), plane.Admin, fmt.Sprintf(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: %s}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}`, w.node.Name)))
	w.startController()
	w.awaitNodeEvent("HoldKept", "Blocked: ")
	w.must(plane.Client.PolicyV1().PodDisruptionBudgets(w.node.Name).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	w.awaitNodeEvent("ReleaseGranted", "")
}
