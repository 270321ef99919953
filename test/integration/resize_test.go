package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// applyResizes plays a kubelet that applies each resize, but for those that refuses answers itself. That may be nil.
func (w *world) applyResizes(refuses func(*corev1.Pod) bool) {
	w.Helper()
	w.must(w.node.AnswerResizes(w.Context(), func(pod *corev1.Pod) {
		if refuses == nil || !refuses(pod) {
			// The pod may have gone, or the test ended.
			_, _ = w.node.Actuate(w.Context(), pod)
		}
	}))
}

func (w *world) setPending(pod *corev1.Pod, reason string) {
	pending := corev1.PodCondition{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: reason, ObservedGeneration: pod.Generation}
	patch := fmt.Appendf(nil, `{"status": {"observedGeneration": %d, "conditions": [%s]}}`, pod.Generation, asJSON(pending))
	_, _ = plane.Client.CoreV1().Pods(pod.Namespace).Patch(w.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
}

// grantResize gives the account of viewer the chart's role. No controller runs here to add that to edit.
func (w *world) grantResize(as func(...string) []string, pod string) {
	w.Helper()
	role, err := render(w.Context(), "--set", "resizeRole.enabled=true", "--show-only", "templates/resize-role.yaml")
	w.must(errors.Join(err, manifests.Apply(w.Context(), plane.Admin, role)))
	w.grant(w.node.Name, "ClusterRole", "actuary-resize", func() bool {
		_, status := w.cli(as("resize", pod, "--limits=cpu=510m", "--dry-run", "--force")...)
		return status == 0
	})
}

func (w *world) admin(args ...string) []string {
	return append(args, "--kubeconfig", plane.Kubeconfig, "-n", w.node.Name)
}

func (w *world) assertMemoryLimits(want string, pods ...*corev1.Pod) {
	w.Helper()
	var limits []string
	for _, pod := range pods {
		limits = append(limits, w.current(pod).Spec.Containers[0].Resources.Limits.Memory().String())
	}
	if got := strings.Join(limits, " "); got != want {
		w.Errorf("the memory limits in the specs are %s, want %s", got, want)
	}
}

// runSized runs some pods of the usual size, of a Deployment whose template has another.
func (w *world) runSized(count int, template fixture.Size) []*corev1.Pod {
	w.Helper()
	spec := fmt.Sprintf("{replicas: %d, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [%s]}}}",
		count, asJSON(fixture.Container("app", template)))
	owned := w.ownedThrough("apps/v1", "ReplicaSet", "web-abc", spec, "Deployment", w.createWorkload("apps/v1", "Deployment", spec, observedFirst))
	var pods []*corev1.Pod
	for i := range count {
		pods = append(pods, w.run(fmt.Sprint("web-", i), usual, owned))
	}
	return pods
}

func TestAnOwnerResizesADeploymentAndHasTheKernelProveIt(t *testing.T) {
	w := newWatchedWorld(t)
	pods := w.runSized(2, usual)
	w.applyResizes(nil)
	w.startServingAgent(withConditions)
	as := w.viewer()
	larger := as("resize", "deploy/web", "--limits=memory=256Mi")
	w.expect(2, "may not patch pods/resize .* resizeRole.enabled=true", larger...)
	w.grantResize(as, "web-0")
	w.expect(0, "^Will be resized in place: .* template of deployment/web has another size.* dry run", append(larger, "--dry-run")...)
	w.expect(0, `^Will be resized in place: \S+/web-0, \S+/web-1 .* memory.max 134217728 -> 268435456`, w.admin("resize", "deploy/web", "--limits=memory=256Mi", "--dry-run")...)
	w.expect(1, "refused by the API server.* less than or equal to memory limit.* Nothing was changed", as("resize", "deploy/web", "--requests=memory=1Gi")...)
	w.must(w.node.Kernel(w.node.PodDir(pods[0]), fakenode.Settings{"memory.current": fmt.Sprint(8 * mi)}))
	w.expect(1, "blocked by usage.* Nothing was changed", w.admin("resize", "web-0", "--requests=memory=1Mi", "--limits=memory=1Mi")...)
	w.expect(2, `no container matches "ap"; it has app`, append(larger, "-c", "ap")...)
	w.assertMemoryLimits("128Mi 128Mi", pods...)

	w.expect(0, `\[1/2\] Enforced \S+/web-0: .* \[2/2\] Enforced \S+/web-1: `, larger...)
	w.assertMemoryLimits("256Mi 256Mi", pods...)
	w.expect(0, "64Mi/256Mi .* the template has memory.limit 128Mi", as("top", "--remote", "deploy/web")...)
	w.expect(0, `\[2/2\] Skipped`, larger...)

	// The runtime reports an update that it does not make.
	w.node.LosesUpdates.Store(true)
	w.expect(1, `\[1/2\] Failed .*Mismatch.* Stopped.* resize pod/web-0 -n \S+ -c app --limits=memory=256Mi --ignore-not-found --kubeconfig=`, as("resize", "deploy/web", "--to-template")...)
	w.assertMemoryLimits("128Mi 256Mi", pods...)
	w.expect(1, "only in its spec.* KernelDiffers.* Nothing was changed", as("resize", "deploy/web", "--to-template")...)
}

func TestAResizeWithNoAgentStopsAtTheFirstFailureAndCanBeUndone(t *testing.T) {
	w := newWorld(t)
	pods := w.runSized(3, usual)
	w.applyResizes(func(pod *corev1.Pod) bool {
		isRefused := pod.Name == "web-1" && pod.Generation == 2
		if isRefused {
			w.setPending(pod, corev1.PodReasonDeferred)
		}
		pod.Status.Conditions = nil
		return isRefused
	})
	// The node has 64 CPUs, so the third pod finds no room beside the first two.
	var plan struct {
		Pods []struct{ Outcome string }
	}
	out, _ := process.Output(w.command(w.admin("resize", "deploy/web", "--requests=cpu=30", "--limits=cpu=30", "-o", "json")...))
	w.must(json.Unmarshal([]byte(out), &plan))
	if got := fmt.Sprint(plan.Pods); got != "[{Applied} {Applied} {Deferred}]" || w.current(pods[0]).Generation != 1 {
		t.Errorf("the outcomes are %s, and the first pod is at generation %d", got, w.current(pods[0]).Generation)
	}

	out = w.expect(1, `NotAsked \S+/web-0: .* kernel was not asked.* Failed \S+/web-1: ResizeDeferred`, w.admin("resize", "deploy/web", "--limits=memory=256Mi")...)
	w.assertMemoryLimits("256Mi 256Mi 128Mi", pods...)
	undo := regexp.MustCompile(`(?m)^  kubectl actuary (resize .*)$`).FindStringSubmatch(out)
	if undo == nil {
		t.Fatalf("it gives no command to undo it:\n%s", out)
	}
	w.expect(0, `\[2/2\] NotAsked`, strings.Fields(strings.ReplaceAll(undo[1], "'", ""))...)
	w.assertMemoryLimits("128Mi 128Mi 128Mi", pods...)
}

func TestAPodThatCannotBeResizedIsEvictedOnlyForItsTemplatesSize(t *testing.T) {
	w := newWorld(t)
	// No resize may change the class from Burstable to Guaranteed.
	const guaranteed fixture.Size = "500m/500m 128Mi/128Mi"
	pod := w.runSized(1, guaranteed)[0]
	w.expect(1, "refused .* Nothing was changed", w.admin("resize", "deploy/web", "--to-template")...)
	w.expect(1, "Nothing was changed", w.admin("resize", "deploy/web", "--requests=cpu=1,memory=128Mi", "--limits=cpu=1", "--or-evict")...)
	if w.current(pod).DeletionTimestamp != nil {
		t.Fatal("the pod was evicted")
	}

	resizing := w.follow(w.admin("resize", "deploy/web", "--to-template", "--or-evict")...)
	w.await("the eviction", func(context.Context) error {
		if w.current(pod).DeletionTimestamp == nil {
			return errors.Join(resizing.Alive(), errors.New(resizing.Log()))
		}
		return nil
	})
	replacement := w.run("web-new", guaranteed, func(next *corev1.Pod) {
		next.OwnerReferences = pod.OwnerReferences
		next.Labels = pod.Labels
	})
	w.setReady(replacement, corev1.ConditionTrue)
	w.awaitLog(resizing, "web-new is ready at the new size")
}

func TestAnOwnerRepairsByASmallResizeAndBack(t *testing.T) {
	w := newWatchedWorld(t)
	restarts := func(pod *corev1.Pod) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			policy := corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer}
			pod.Spec.Containers[0].ResizePolicy = append(pod.Spec.Containers[0].ResizePolicy, policy)
		}
	}
	pods := map[string]*corev1.Pod{"restarts": w.run("restarts", usual, restarts)}
	for _, name := range []string{"container", "pod", "higher", "tuned"} {
		pods[name] = w.run(name, usual)
	}
	known := filepath.Join(t.TempDir(), "writers.yaml")
	w.must(os.WriteFile(known, []byte(`[{name: tuner, selector: "app=tuned", fields: [memory.limit]}]`), 0o600))
	w.applyResizes(nil)
	w.startServingAgent(withConditions, "--known-writers", known)
	viewer := w.viewer()
	as := func(args ...string) []string { return viewer(append([]string{"reassert", "--remote"}, args...)...) }
	w.grantResize(viewer, "pod")
	for _, name := range []string{"container", "restarts", "tuned"} {
		w.must(w.node.SetMemory(pods[name], 32*mi))
	}
	w.must(w.node.SetMemory(pods["higher"], 512*mi))
	w.must(w.node.Kernel(w.node.PodDir(pods["pod"]), fakenode.Settings{"memory.max": fmt.Sprint(48 * mi)}))
	for _, pod := range pods {
		w.awaitCondition(pod, corev1.ConditionFalse)
	}

	for name, code := range map[string]string{"restarts": "WouldRestart", "tuned": "KnownWriter", "higher": "CouldKill"} {
		w.expect(1, code+"$", as(name, "--yes", "-o", "jsonpath={.items[0].code}")...)
	}
	w.expect(1, "^Planned .* Planned ", as("container", "pod")...)
	for name, pod := range pods {
		if w.current(pod).Generation != 1 {
			t.Errorf("%s was resized", name)
		}
	}
	w.expect(0, "Repaired .* Repaired ", as("pod/container", "pod/pod", "--yes")...)
	w.grantDiagnosis(viewer)
	w.expect(0, " Repaired ", as("higher", "--yes")...)
	for _, name := range []string{"container", "pod", "higher"} {
		now := w.current(pods[name])
		if asJSON(now.Spec.Containers[0].Resources) != asJSON(usual.Requirements()) || now.Generation != 3 {
			t.Errorf("%s has %s at generation %d", name, asJSON(now.Spec.Containers[0].Resources), now.Generation)
		}
	}
	w.expect(0, "nothing to repair", as("container", "--yes")...)

	// The API server fails on the way back.
	w.must(w.node.SetMemory(pods["pod"], 32*mi))
	w.awaitCondition(pods["pod"], corev1.ConditionFalse)
	proxied := filepath.Join(t.TempDir(), "kubeconfig")
	w.must(os.WriteFile(proxied, []byte(controlplane.Kubeconfig(w.proxy.config(), w.tokenOfAccount(w.node.Name, "default"))), 0o600))
	resizes := 0
	w.proxy.set(func(request *http.Request) int {
		if strings.HasSuffix(request.URL.Path, "/resize") && !request.URL.Query().Has("dryRun") {
			resizes++
			if resizes > 1 {
				return http.StatusInternalServerError
			}
		}
		return 0
	})
	w.expect(1, `resize pod/pod -n \S+ -c app --limits=cpu=500m .*Failed .* is left slightly larger`, append(as("pod", "--yes", "--timeout=20s"), "--kubeconfig", proxied)...)
	w.proxy.set(nil)

	// The runtime reports updates that it does not make.
	w.must(w.node.SetMemory(pods["container"], 32*mi))
	w.awaitCondition(pods["container"], corev1.ConditionFalse)
	w.node.LosesUpdates.Store(true)
	w.expect(1, " Failed .*"+string(actuals.KernelMismatch), as("container", "--yes")...)
	w.assertMemoryLimits("128Mi", pods["container"])
}

func TestThePlanShowsWhatAdmissionAdds(t *testing.T) {
	w := newWorld(t)
	pod := w.run("web", "100m/500m /")
	unsized := w.run("unsized", "/ 64Mi/128Mi")
	w.expect(0, "cpu.request - -> 3000m", w.admin("resize", unsized.Name, "--limits=cpu=3", "--dry-run")...)

	limits := corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Default: fixture.Size("/ /512Mi").Requirements().Limits}
	limitRange := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "defaults"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{limits}}}
	_, err := plane.Client.CoreV1().LimitRanges(w.node.Name).Create(w.Context(), limitRange, metav1.CreateOptions{})
	w.must(err)
	w.await("admission to see the LimitRange", func(context.Context) error {
		if out, status := w.cli(w.admin("resize", pod.Name, "--limits=cpu=600m", "--dry-run")...); status != 1 {
			return errors.New(out)
		}
		return nil
	})
	w.expect(1, "memory.limit - -> 512Mi .* AdmissionAdds.* Nothing was changed", w.admin("resize", pod.Name, "--limits=cpu=600m")...)
	if generation := w.current(pod).Generation; generation != 1 {
		t.Errorf("the pod is at generation %d", generation)
	}
}

// BenchmarkResizeDryRun has 500 pods of one Deployment on five nodes.
func BenchmarkResizeDryRun(b *testing.B) {
	w := newSerialWorld(b)
	first := w.runSized(1, usual)[0]
	nodes := []*world{w, w.neighbour(), w.neighbour(), w.neighbour(), w.neighbour()}
	for i := 1; i < 500; i++ {
		nodes[i%len(nodes)].run(fmt.Sprint("web-", i), usual, func(pod *corev1.Pod) {
			pod.Namespace = first.Namespace
			pod.Labels = first.Labels
			pod.OwnerReferences = first.OwnerReferences
		})
	}
	for _, node := range nodes {
		node.startServingAgent()
	}
	for b.Loop() {
		w.expect(0, "^Will be resized in place: .* and 495 more .* memory.max", w.admin("resize", "deploy/web", "--limits=memory=256Mi", "--dry-run")...)
	}
}
