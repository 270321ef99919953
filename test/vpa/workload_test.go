//go:build e2e

package vpa

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

const patience = 4 * time.Minute

// objects takes the name, and more of the VPA's spec. The template has 2 CPUs and 256Mi.
const objects = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: default}
spec:
  replicas: 0
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      nodeName: %[1]s
      containers:
        - {name: app, image: actuary.test/workload:1, resources: {requests: {cpu: 2, memory: 256Mi}, limits: {cpu: 8, memory: 1Gi}}}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: %[1]s, namespace: default}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}
  updatePolicy: {updateMode: InPlaceOrRecreate}
  %[2]s
`

// workload is a Deployment of one pod with its VPA, on a node of its own. All four have the same name.
type workload struct {
	*testing.T
	plane *controlplane.ControlPlane
	node  *fakenode.Node
}

func newWorkload(t *testing.T, plane *controlplane.ControlPlane, name, spec string) *workload {
	t.Helper()
	node, err := fakenode.Attach(t.Context(), plane.Client, name)
	must(t, err)
	t.Cleanup(node.Stop)
	must(t, node.Register(t.Context()))
	w := &workload{T: t, plane: plane, node: node}
	w.await("the objects", func(ctx context.Context) error {
		return manifests.Apply(ctx, plane.Admin, fmt.Sprintf(objects, name, spec))
	})
	return w
}

func (w *workload) await(what string, condition func(context.Context) error) {
	w.Helper()
	must(w.T, wait.For(w.Context(), patience, what, condition))
}

// recommend plays the recommender, and gives VPA's caches time to follow.
func (w *workload) recommend(size fixture.Size) {
	w.Helper()
	target, err := json.Marshal(size.Requirements().Requests)
	must(w.T, err)
	status := fmt.Sprintf(`{"status": {"recommendation": {"containerRecommendations": [{"containerName": "app", "target": %[1]s, "lowerBound": %[1]s, "upperBound": %[1]s}]}}}`, target)
	request := w.plane.Client.RESTClient().Patch(types.MergePatchType).AbsPath("/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalers", w.node.Name, "status")
	must(w.T, request.Body([]byte(status)).Do(w.Context()).Error())
	time.Sleep(3 * time.Second)
}

// start creates the pod, and returns it once it runs at the size that it was admitted with.
func (w *workload) start(cpu actuals.Millicores) *corev1.Pod {
	w.Helper()
	time.Sleep(3 * time.Second)
	_, err := w.plane.Client.AppsV1().Deployments("default").Patch(w.Context(), w.node.Name, types.MergePatchType, []byte(`{"spec": {"replicas": 1}}`), metav1.PatchOptions{})
	must(w.T, err)
	pod := w.runAt(cpu)
	if _, marked := pod.Annotations["vpaObservedContainers"]; !marked {
		w.Fatal("VPA did not admit the pod")
	}
	return pod
}

func (w *workload) pod(ctx context.Context) (*corev1.Pod, error) {
	list, err := w.plane.Client.CoreV1().Pods("default").List(ctx, metav1.ListOptions{LabelSelector: "app=" + w.node.Name})
	if err != nil || len(list.Items) != 1 {
		return nil, errors.Join(err, errors.New("there is not exactly one pod"))
	}
	return &list.Items[0], nil
}

func requestsOf(pod *corev1.Pod) actuals.Amounts {
	requests := pod.Spec.Containers[0].Resources.Requests
	return actuals.Amounts{CPU: actuals.FromQuantity[actuals.Millicores](*requests.Cpu()), Memory: actuals.FromQuantity[actuals.Bytes](*requests.Memory())}
}

// runAt waits until the pod asks for an amount of CPU, and then plays kubelet.
func (w *workload) runAt(cpu actuals.Millicores) (pod *corev1.Pod) {
	w.Helper()
	w.await(fmt.Sprint("the pod to ask for ", cpu), func(ctx context.Context) (err error) {
		if pod, err = w.pod(ctx); err != nil {
			return err
		}
		if requestsOf(pod).CPU != cpu {
			return fmt.Errorf("it asks for %v", requestsOf(pod))
		}
		pod, err = w.node.Actuate(ctx, pod)
		return err
	})
	return pod
}

// becomeReady lets VPA end the boost.
func (w *workload) becomeReady(pod *corev1.Pod) {
	w.Helper()
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": %q}]}}`, time.Now().Format(time.RFC3339))
	_, err := w.plane.Client.CoreV1().Pods("default").Patch(w.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	must(w.T, err)
}

func (w *workload) shrinkByHand(pod *corev1.Pod) {
	w.Helper()
	resources := pod.Spec.Containers[0].Resources
	_, err := w.node.Resize(w.Context(), pod, fixture.Size(fmt.Sprintf("200m/8 %s/%s", resources.Requests.Memory(), resources.Limits.Memory())))
	must(w.T, err)
}

// startAgent returns once the agent has seen the pod.
func (w *workload) startAgent(args ...string) {
	w.Helper()
	daemon(w.T, *program+"-agent", append([]string{"--kubeconfig", w.plane.Kubeconfig, "--node", w.node.Name, "--host-root", w.node.Root}, args...)...)
	w.published()
}

// published returns figures that have the pod as it is now. It removes the old ones, so that the agent writes at once.
func (w *workload) published() (figures *actuals.Actuals) {
	w.Helper()
	nodes := w.plane.Client.CoreV1().Nodes()
	time.Sleep(3 * time.Second)
	_, err := nodes.Patch(w.Context(), w.node.Name, types.MergePatchType, []byte(`{"metadata": {"annotations": {"actuary/actuals": null}}}`), metav1.PatchOptions{})
	must(w.T, err)
	w.await("new figures", func(ctx context.Context) error {
		node, err := nodes.Get(ctx, w.node.Name, metav1.GetOptions{})
		if err == nil {
			figures, err = actuals.Read(node, time.Now())
		}
		return err
	})
	return figures
}

// replace deletes the pod, and returns what the real replacement asks for.
func (w *workload) replace() (size actuals.Amounts) {
	w.Helper()
	old, err := w.pod(w.Context())
	must(w.T, err)
	must(w.T, w.node.Remove(w.Context(), old))
	w.await("the replacement", func(ctx context.Context) error {
		pod, err := w.pod(ctx)
		if err == nil {
			size = requestsOf(pod)
		}
		return err
	})
	return size
}
