package integration

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/manifests"
)

func (w *world) agentClient() *kubernetes.Clientset {
	config := rest.AnonymousClientConfig(plane.Admin)
	config.BearerToken = w.token()
	return kubernetes.NewForConfigOrDie(config)
}

// tryStatus sends, as a dry run, the update of pods/status that has the effect of a strategic merge patch.
func (w *world) tryStatus(client *kubernetes.Clientset, pod *corev1.Pod, patch string) error {
	w.Helper()
	text, err := strategicpatch.StrategicMergePatch([]byte(asJSON(w.current(pod))), []byte(patch), &corev1.Pod{})
	var changed corev1.Pod
	w.must(errors.Join(err, json.Unmarshal(text, &changed)))
	_, err = client.CoreV1().Pods(pod.Namespace).UpdateStatus(w.Context(), &changed, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func TestThePolicyConfinesTheAgent(t *testing.T) {
	w := newWorld(t)
	other := w.neighbour()
	w.patchNode(`{"metadata": {"annotations": {"theirs": "1", "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}}`)
	core := w.agentClient().CoreV1()
	dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
	node := func(name, patch string) error {
		_, err := core.Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), dryRun)
		return err
	}
	pod := func(pod *corev1.Pod, patch string) error { return w.tryStatus(w.agentClient(), pod, patch) }
	event := func(host, kind string) error {
		_, err := core.Events(w.node.Name).Create(t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "a"}, InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: w.node.Name},
			Source: corev1.EventSource{Component: "actuary", Host: host},
		}, metav1.CreateOptions{DryRun: dryRun.DryRun})
		return err
	}
	annotations := func(pairs string) string { return `{"metadata": {"annotations": {` + pairs + `}}}` }
	const state, karpenter, autoscaler = `"actuary/state": "OK"`, `"karpenter.sh/do-not-disrupt": "1m"`, `"cluster-autoscaler.kubernetes.io/scale-down-disabled"`
	w.await("the policy to take effect", func(context.Context) error {
		if node(other.node.Name, annotations(state)) == nil || pod(other.self, annotations(karpenter)) == nil {
			return errors.New("another node can be patched")
		}
		return nil
	})

	w.must(errors.Join(node(w.node.Name, annotations(state)), pod(w.self, annotations(karpenter)), event(w.node.Name, "Pod")))
	for what, err := range map[string]error{
		"another node":                    node(other.node.Name, annotations(state)),
		"a label":                         node(w.node.Name, `{"metadata": {"labels": {"a": "b"}}}`),
		"a taint":                         node(w.node.Name, `{"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}}`),
		"a cordon":                        node(w.node.Name, `{"spec": {"unschedulable": true}}`),
		"a finalizer":                     node(w.node.Name, `{"metadata": {"finalizers": ["example.com/a"]}}`),
		"an owner":                        node(w.node.Name, `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "a"}]}}`),
		"adding a foreign annotation":     node(w.node.Name, annotations(`"new": "1"`)),
		"changing a foreign annotation":   node(w.node.Name, annotations(`"theirs": "2"`)),
		"removing a foreign annotation":   node(w.node.Name, annotations(`"theirs": null`)),
		"removing someone else's hold":    node(w.node.Name, annotations(autoscaler+`: null`)),
		"claiming someone else's hold":    node(w.node.Name, annotations(`"actuary/hold": "{}"`)),
		"Karpenter's key on the Node":     node(w.node.Name, annotations(karpenter)),
		"another agent's pod":             pod(other.self, annotations(karpenter)),
		"another key on its own pod":      pod(w.self, annotations(state)),
		"an Event about a Deployment":     event(w.node.Name, "Deployment"),
		"an Event in another node's name": event(other.node.Name, "Pod"),
	} {
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "the agent may") {
			t.Errorf("%s: got %v, want the policy to refuse it", what, err)
		}
	}
}

func TestThePolicyConfinesTheAgentToOnePodCondition(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	elsewhere := w.neighbour().run("web", usual)
	w.setCondition(web, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	w.setCondition(web, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	client := w.agentClient()
	try := func(pod *corev1.Pod, patch string) error { return w.tryStatus(client, pod, patch) }
	conditions := func(list string) string { return `{"status": {"conditions": [` + list + `]}}` }
	const ours = `{"type": "actuary/Enforced", "status": "False", "reason": "KernelMismatch", "observedGeneration": 1}`
	w.await("the policy to take effect", func(context.Context) error {
		if try(elsewhere, conditions(ours)) == nil {
			return errors.New("another node's pod can be patched")
		}
		return nil
	})

	w.must(errors.Join(try(web, conditions(ours)), try(w.self, conditions(ours))))
	w.setCondition(web, corev1.PodCondition{Type: actuals.EnforcedCondition, Status: corev1.ConditionTrue})
	w.must(errors.Join(try(web, conditions(ours)), try(web, conditions(`{"type": "actuary/Enforced", "$patch": "delete"}`))))
	for what, err := range map[string]error{
		"another node's pod":         try(elsewhere, conditions(ours)),
		"the IP":                     try(web, `{"status": {"podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]}}`),
		"the phase":                  try(web, `{"status": {"phase": "Failed"}}`),
		"removing the start time":    try(web, `{"status": {"startTime": null}}`),
		"a container's status":       try(web, `{"status": {"containerStatuses": [{"name": "app", "ready": true}]}}`),
		"a label":                    try(web, `{"metadata": {"labels": {"a": "b"}}}`),
		"removing a label":           try(web, `{"metadata": {"labels": null}}`),
		"an annotation":              try(web, `{"metadata": {"annotations": {"a": "b"}}}`),
		"a finalizer":                try(web, `{"metadata": {"finalizers": ["example.com/a"]}}`),
		"changing another condition": try(web, conditions(`{"type": "Ready", "status": "False"}`)),
		"removing another condition": try(web, conditions(`{"type": "Ready", "$patch": "delete"}`)),
		"adding one beside its own":  try(web, conditions(ours+`, {"type": "example.com/Gate", "status": "True"}`)),
		"a huge message":             try(web, conditions(`{"type": "actuary/Enforced", "message": "`+strings.Repeat("x", 5000)+`"}`)),
	} {
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "the agent may") {
			t.Errorf("%s: got %v, want the policy to refuse it", what, err)
		}
	}
}

func TestThePolicyConfinesPrune(t *testing.T) {
	w := newWorld(t)
	// Its name is the test's own, as the hooks are not among the installed objects.
	text, err := render(t.Context(), "--set", "fullnameOverride=leaving", "--show-only", "templates/prune-policy.yaml", "--show-only", "templates/prune.yaml")
	w.must(errors.Join(err, manifests.Apply(t.Context(), plane.Admin, text)))
	w.publishByHand(actuals.Actuals{}, time.Hour, autoscalerHold())
	w.patchNode(`{"metadata": {"annotations": {"theirs": "1"}}}`)
	web := w.runWithCondition("web", corev1.ConditionTrue)
	own := func(name string, labels map[string]string) string {
		return w.run(w.node.Name+"-"+name, usual, func(pod *corev1.Pod) { pod.Namespace, pod.Labels = agentNamespace, labels }).Name
	}
	core := w.clientOfAccount(agentNamespace, "leaving-prune").CoreV1()
	dryRun := []string{metav1.DryRunAll}
	remove := func(name string) error {
		return core.Pods(agentNamespace).Delete(t.Context(), name, metav1.DeleteOptions{DryRun: dryRun})
	}
	node := func(patch string) error {
		_, err := core.Nodes().Patch(t.Context(), w.node.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun})
		return err
	}
	status := func(condition string) error {
		patch := []byte(`{"status": {"conditions": [` + condition + `]}}`)
		_, err := core.Pods(web.Namespace).Patch(t.Context(), web.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{DryRun: dryRun}, "status")
		return err
	}
	w.await("the policy to take effect", func(context.Context) error {
		if err := remove(w.self.Name); err == nil || !strings.Contains(err.Error(), "prune may") {
			return errors.Join(err, errors.New("it does not refuse to delete a pod"))
		}
		return nil
	})
	w.must(errors.Join(
		remove(own("test", map[string]string{"app.kubernetes.io/name": "actuary", "app.kubernetes.io/component": "test"})),
		node(`{"metadata": {"annotations": {"actuary/actuals": null, "actuary/hold": null, "cluster-autoscaler.kubernetes.io/scale-down-disabled": null}}}`),
		status(`{"type": "actuary/Enforced", "$patch": "delete"}`),
	))
	for what, err := range map[string]error{
		"a cordon":             node(`{"spec": {"unschedulable": true}}`),
		"a foreign annotation": node(`{"metadata": {"annotations": {"theirs": null}}}`),
		"forging the state":    node(`{"metadata": {"annotations": {"actuary/state": "OK"}}}`),
		"another condition":    status(`{"type": "Ready", "$patch": "delete"}`),
		"forging its own":      status(`{"type": "actuary/Enforced", "status": "False"}`),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v, want it to be refused", what, err)
		}
	}
}
