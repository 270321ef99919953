package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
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
	w.createWorkload("batch/v1", "CronJob", "{schedule: '@daily', jobTemplate: {spec: "+jobSpec+"}}", `{"active": [{"uid": "3"}]}`)
	w.run("cj", usual, ownedBy("Job", "web-1", "3"))

	as := w.viewer()
	for target, want := range map[string]string{
		"deploy/web": "web-0 web-1", "deployments.apps/web": "web-0 web-1", "sts/web": "sts", "daemonset/web": "ds", "rs/web": "rs",
		"rc/web": "rc", "job/web": "job", "CronJob/web": "cj", "pod/canary": "canary", "canary": "canary", "-ljob-name=web-1": "cj",
	} {
		var result struct{ Pods []struct{ Name string } }
		w.must(json.Unmarshal([]byte(w.expect(0, "", as("pods", target, "--all", "-o", "json")...)), &result))
		var names []string
		for _, pod := range result.Pods {
			names = append(names, pod.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s stands for %q, want %q", target, got, want)
		}
	}
	w.expect(2, `deployment/nope in namespace .*: deployments.apps "nope" not found`, as("wait", "deploy/nope")...)
	w.expect(2, "Cannot tell: found no pod", as("wait", "-l", "app=nope")...)
	w.expect(2, "pods is forbidden", "pods", "-A", "--kubeconfig", w.kubeconfigOf(w.node.Name, "default"))
}

func TestAViewerIsNeverToldEnforcedOnStaleOrMissingData(t *testing.T) {
	t.Parallel()
	w := newSerialWorld(t)
	pods := w.runDeployment()
	as := w.viewer()
	once := as("wait", "deploy/web", "--timeout=0")
	enforced := func(generation int64) corev1.PodCondition {
		return corev1.PodCondition{Type: actuals.EnforcedCondition, Status: corev1.ConditionTrue, ObservedGeneration: generation}
	}
	w.expect(2, "podConditions=all.* Cannot tell: the kernel enforces the spec of 0 of 2 pods", once...)
	w.expect(0, "^2 pods: 2 never resized and not reported on.$", as("pods")...)
	w.setCondition(pods[0], enforced(1))
	w.setCondition(pods[1], enforced(1))
	w.expect(0, "^Enforced: the kernel enforces the spec of 2 of 2 pods.$", once...)

	asked, err := w.node.Ask(t.Context(), w.current(pods[1]), "200m/500m 64Mi/256Mi")
	w.must(err)
	w.expect(1, "web-1 Resizing ResizeInProgress .* Timed out: .* 1 of 2", once...)
	_, err = w.node.Actuate(t.Context(), asked)
	w.must(err)
	w.expect(2, "no agent has checked generation 2 .* Cannot tell", once...)
	w.expect(2, `you may not exec .* Unknown: \S+/web-1 .* memory.limit 256Mi - 256Mi NotChecked`, as("explain", "--remote", "deploy/web")...)
	w.setCondition(pods[1], enforced(2))
	w.expect(0, "Enforced", once...)

	// A user who may read the Node also sees that its agent has gone.
	w.expect(2, "AgentSilent .* no annotation", "wait", "deploy/web", "--timeout=0", "--kubeconfig", plane.Kubeconfig, "-n", w.node.Name)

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
