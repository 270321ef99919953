package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/manifests"
)

// kubeconfigOf returns a kubeconfig file with a service account's token.
func (w *world) kubeconfigOf(namespace, account string) string {
	w.Helper()
	request, err := plane.Client.CoreV1().ServiceAccounts(namespace).CreateToken(w.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	w.must(err)
	file := filepath.Join(w.TempDir(), "kubeconfig")
	w.must(os.WriteFile(file, []byte(controlplane.Kubeconfig(plane.Admin, request.Status.Token)), 0o600))
	return file
}

// viewer returns a function that adds to a command the flags of a user who may only view the world's namespace.
// No controller manager runs here to fill the role view, so the user gets the role that view is filled from.
func (w *world) viewer() func(args ...string) []string {
	w.Helper()
	w.must(manifests.Apply(w.Context(), plane.Admin, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: viewer, namespace: %s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:aggregate-to-view"}
subjects: [{kind: ServiceAccount, name: default}]`, w.node.Name)))
	kubeconfig := w.kubeconfigOf(w.node.Name, "default")
	as := func(args ...string) []string { return append(args, "--kubeconfig", kubeconfig, "-n", w.node.Name) }
	w.await("the viewer's rights", func(context.Context) error {
		if out, status := w.cli(as("pods")...); status != 0 {
			return errors.New(out)
		}
		return nil
	})
	return as
}

func (w *world) current(pod *corev1.Pod) *corev1.Pod {
	w.Helper()
	pod, err := plane.Client.CoreV1().Pods(pod.Namespace).Get(w.Context(), pod.Name, metav1.GetOptions{})
	w.must(err)
	return pod
}

func (w *world) setCondition(pod *corev1.Pod, condition corev1.PodCondition) {
	w.Helper()
	patch := fmt.Appendf(nil, `{"status": {"conditions": [%s]}}`, asJSON(condition))
	_, err := plane.Client.CoreV1().Pods(pod.Namespace).Patch(w.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	w.must(err)
}

// createWorkload creates a workload named web, with the status that its controller would give it, and returns its UID.
func (w *world) createWorkload(apiVersion, kind, spec, status string) types.UID {
	w.Helper()
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: web, namespace: %s}, spec: %s}", apiVersion, kind, w.node.Name, spec)
	objects, err := manifests.Parse(text)
	w.must(errors.Join(err, manifests.Apply(w.Context(), plane.Admin, text)))
	resource := objects[0].GroupVersionKind().GroupVersion().WithResource(strings.ToLower(kind) + "s")
	client := dynamic.NewForConfigOrDie(plane.Admin).Resource(resource).Namespace(w.node.Name)
	object, err := client.Patch(w.Context(), "web", types.MergePatchType, []byte(`{"status": `+status+`}`), metav1.PatchOptions{}, "status")
	w.must(err)
	return object.GetUID()
}

const (
	podTemplate   = "template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: a}]}}"
	selectedPods  = "selector: {matchLabels: {app: web}}, " + podTemplate
	jobSpec       = "{template: {spec: {restartPolicy: Never, containers: [{name: app, image: a}]}}}"
	observedFirst = `{"observedGeneration": 1}`
)

// ownedBy gives a pod a controller, and the labels that the selectors of all the workloads here ask for.
func ownedBy(kind, name string, uid types.UID) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"app": "web", "pod-template-hash": "abc", "job-name": name, "batch.kubernetes.io/controller-uid": string(uid)}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: uid, Controller: new(true)}}
	}
}

const customKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`

// ownedThrough creates an object that the workload web controls, and returns an edit that gives it a pod.
func (w *world) ownedThrough(apiVersion, kind, name, spec, webKind string, web types.UID) func(*corev1.Pod) {
	w.Helper()
	groups := map[string]string{"Rollout": "example.com/v1"}
	owner := fmt.Sprintf("{apiVersion: %s, kind: %s, name: web, uid: %s, controller: true}", cmp.Or(groups[webKind], apiVersion), webKind, web)
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s, ownerReferences: [%s]}, spec: %s}", apiVersion, kind, name, w.node.Name, owner, spec)
	objects, err := manifests.Parse(text)
	w.must(err)
	resource := objects[0].GroupVersionKind().GroupVersion().WithResource(strings.ToLower(kind) + "s")
	created, err := dynamic.NewForConfigOrDie(plane.Admin).Resource(resource).Namespace(w.node.Name).Create(w.Context(), objects[0], metav1.CreateOptions{})
	w.must(err)
	return func(pod *corev1.Pod) {
		ownedBy(kind, name, created.GetUID())(pod)
		pod.OwnerReferences[0].APIVersion = apiVersion
	}
}

// newWatchedWorld returns a world whose node the watchdog's status lists. That is one object for the cluster, so a test
// that uses this cannot run in parallel.
func newWatchedWorld(t testing.TB) *world {
	t.Helper()
	w := newSerialWorld(t)
	w.setLiveness(actuals.Checked, time.Now())
	t.Cleanup(w.deleteStatus)
	return w
}

func (w *world) setLiveness(liveness actuals.Liveness, writtenAt time.Time) {
	w.Helper()
	data := actuals.NewStatus(map[string]actuals.Liveness{w.node.Name: liveness}, writtenAt).Data()
	object := applycorev1.ConfigMap(actuals.StatusName, actuals.StatusNamespace).WithData(data)
	_, err := plane.Client.CoreV1().ConfigMaps(actuals.StatusNamespace).Apply(w.Context(), object, metav1.ApplyOptions{FieldManager: "test", Force: true})
	w.must(err)
}

func (w *world) deleteStatus() {
	_ = plane.Client.CoreV1().ConfigMaps(actuals.StatusNamespace).Delete(context.WithoutCancel(w.Context()), actuals.StatusName, metav1.DeleteOptions{})
}

// runDeployment runs the pods web-0 and web-1 of the Deployment web.
func (w *world) runDeployment() []*corev1.Pod {
	w.Helper()
	w.createWorkload("apps/v1", "Deployment", "{replicas: 2, "+selectedPods+"}", observedFirst)
	return []*corev1.Pod{w.run("web-0", usual, ownedBy("ReplicaSet", "web-abc", "1")), w.run("web-1", usual, ownedBy("ReplicaSet", "web-abc", "1"))}
}

func TestEachKindOfWorkloadStandsForItsOwnPods(t *testing.T) {
	t.Parallel()
	w := newSerialWorld(t)
	w.runDeployment()
	w.run("canary", usual, ownedBy("ReplicaSet", "web-canary-abc", "2"))
	for name, kind := range map[string]string{"sts": "StatefulSet", "ds": "DaemonSet", "rs": "ReplicaSet"} {
		w.run(name, usual, ownedBy(kind, "web", w.createWorkload("apps/v1", kind, "{"+selectedPods+"}", observedFirst)))
	}
	w.run("rc", usual, ownedBy("ReplicationController", "web", w.createWorkload("v1", "ReplicationController", "{"+podTemplate+"}", observedFirst)))
	w.run("job", usual, ownedBy("Job", "web", w.createWorkload("batch/v1", "Job", jobSpec, `{"active": 1}`)))
	cronJob := w.createWorkload("batch/v1", "CronJob", "{schedule: '@daily', jobTemplate: {spec: "+jobSpec+"}}", `{}`)
	w.run("cj", usual, w.ownedThrough("batch/v1", "Job", "web-1", jobSpec, "CronJob", cronJob))
	w.must(manifests.Apply(t.Context(), plane.Admin, customKind))
	w.await("the custom kind", func(ctx context.Context) error {
		return plane.Client.RESTClient().Get().AbsPath("/apis/example.com/v1/rollouts").Do(ctx).Error()
	})
	rollout := w.createWorkload("example.com/v1", "Rollout", "{"+selectedPods+"}", `{"observedGeneration": "1"}`)
	w.run("rollout", usual, w.ownedThrough("apps/v1", "ReplicaSet", "web-2", "{"+selectedPods+"}", "Rollout", rollout))
	manifest := filepath.Join(t.TempDir(), "web.yaml")
	const service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}}}"
	w.must(os.WriteFile(manifest, []byte(service+"\n---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {"+selectedPods+"}}\n"), 0o600))

	as := w.viewer()
	for target, want := range map[string]string{
		"deploy/web": "web-0 web-1", "deployments.apps/web": "web-0 web-1", "sts/web": "sts", "daemonset/web": "ds", "rs/web": "rs",
		"rc/web": "rc", "job/web": "job", "CronJob/web": "cj", "pod/canary": "canary", "canary": "canary", "-ljob-name=web-1": "cj",
		"deploy web": "web-0 web-1", "canary sts": "canary sts", "deploy/web sts/web web-0": "sts web-0 web-1",
		w.node.Name + "/canary": "canary", "-f " + manifest: "web-0 web-1", "--field-selector metadata.name=ds": "ds",
	} {
		var result struct{ Pods []struct{ Name string } }
		w.must(json.Unmarshal([]byte(w.expect(0, "", as(append([]string{"pods", "--all", "-o", "json"}, strings.Fields(target)...)...)...)), &result))
		var names []string
		for _, pod := range result.Pods {
			names = append(names, pod.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s stands for %q, want %q", target, got, want)
		}
	}
	admin := []string{"pods", "--all", "-o", "name", "--kubeconfig", plane.Kubeconfig, "-n", w.node.Name}
	w.expect(0, "^pod/rollout$", append(admin, "rollout/web")...)
	w.expect(2, `User "someone" cannot list`, append(admin, "--as", "someone", "--request-timeout", "1m")...)
	w.expect(2, "not both", as("pods", "web-0", "-l", "a=b")...)
	w.expect(2, `doesn't have a resource type "deplyo"`, as("pods", "deplyo/web")...)
	w.expect(0, "^deploy/web :4", append(as("__complete", "explain"), "deploy/w")...)
	w.expect(0, "^web-0 web-1 :4", append(as("__complete", "wait"), "web")...)
	w.expect(2, `in namespace .*: deployments.apps "nope" not found`, as("wait", "deploy/nope")...)
	w.expect(2, "Cannot tell: found no pod", as("wait", "-l", "app=nope")...)
	w.expect(2, "pods is forbidden", "pods", "-A", "--kubeconfig", w.kubeconfigOf(w.node.Name, "default"))
}

func TestAViewerIsNeverToldEnforcedOnStaleOrMissingData(t *testing.T) {
	w := newWatchedWorld(t)
	pods := w.runDeployment()
	as := w.viewer()
	once := as("wait", "deploy/web", "--timeout=0")
	enforced := func(generation int64) corev1.PodCondition {
		return corev1.PodCondition{Type: actuals.EnforcedCondition, Status: corev1.ConditionTrue, ObservedGeneration: generation}
	}
	w.expect(0, "^Enforced: the kernel enforces the spec of 2 of 2 pods.$", as("wait", "deploy/web")...)
	w.expect(0, "^watchdog watchdog$", as("pods", "--all", "-o", "jsonpath={.pods[*].source}")...)
	w.setCondition(pods[0], enforced(1))
	w.setCondition(pods[1], enforced(1))
	w.expect(0, "^Enforced: ", once...)

	// No command says OK to any user while no agent is known to be watching.
	w.patchNode(`{"metadata": {"labels": {"kubernetes.io/os": "linux"}}}`)
	w.publish(`{"version": 1, "state": "OK", "validUntil": "2999-01-01T00:00:00Z"}`)
	for liveness, writtenAt := range map[actuals.Liveness]time.Time{actuals.NotChecked: time.Now(), actuals.Checked: time.Now().Add(-actuals.StatusLasts)} {
		w.setLiveness(liveness, writtenAt)
		for _, user := range []func(...string) []string{as, w.admin} {
			w.expect(2, "web-1 Unknown AgentSilent", user("wait", "deploy/web", "--timeout=0")...)
			w.expect(2, "2 pods: 2 Unknown", user("pods", "--exit-code")...)
			w.expect(2, `Unknown: \S+/web-0 on \S+ AgentSilent`, user("explain", "--remote", "web-0")...)
		}
		w.expect(2, "1 node: 1 Unknown", w.admin("nodes", w.node.Name, "--exit-code")...)
	}
	w.deleteStatus()
	w.expect(2, "web-1 Unknown AgentUnknown", once...)
	w.expect(0, "Enforced", w.admin("wait", "deploy/web", "--timeout=0")...)
	w.setLiveness(actuals.Checked, time.Now())
	w.expect(2, `no agent runs .* Unknown: \S+/web-0`, w.admin("explain", "--remote", "web-0")...)

	asked, err := w.node.Ask(t.Context(), w.current(pods[1]), "200m/500m 64Mi/256Mi")
	w.must(err)
	w.expect(1, "web-1 Resizing ResizeInProgress .* Timed out: .* 1 of 2", once...)
	_, err = w.node.Actuate(t.Context(), asked)
	w.must(err)
	w.expect(2, "no agent has checked generation 2 .* Cannot tell", once...)
	w.expect(2, `Role actuary-diagnose .* Unknown: \S+/web-1 .* NotChecked .* memory.limit 256Mi - 256Mi`, as("explain", "--remote", "deploy/web")...)
	w.setCondition(pods[1], enforced(2))
	w.expect(0, "Enforced", once...)

	var asJSONList, asYAMLList struct {
		Pods []struct{ Name, State string }
	}
	w.must(json.Unmarshal([]byte(w.expect(0, "", as("pods", "--all", "-o", "json")...)), &asJSONList))
	w.must(yaml.Unmarshal([]byte(w.expect(0, "", as("pods", "--all", "-o", "yaml")...)), &asYAMLList))
	if len(asJSONList.Pods) != 2 || asJSON(asJSONList) != asJSON(asYAMLList) {
		t.Errorf("JSON has %v, and YAML %v", asJSONList, asYAMLList)
	}

	w.must(w.node.Remove(t.Context(), pods[0]))
	w.expect(1, "Timed out: .* 1 of 2", once...)
}
