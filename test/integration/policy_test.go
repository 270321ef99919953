package integration

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func (w *world) agentClient() *kubernetes.Clientset {
	config := rest.AnonymousClientConfig(plane.Admin)
	config.BearerToken = w.token()
	return kubernetes.NewForConfigOrDie(config)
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
	pod := func(name, patch string) error {
		_, err := core.Pods(agentNamespace).Patch(t.Context(), name, types.StrategicMergePatchType, []byte(patch), dryRun)
		return err
	}
	event := func(host string) error {
		_, err := core.Events(w.node.Name).Create(t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "a"}, InvolvedObject: corev1.ObjectReference{Namespace: w.node.Name},
			Source: corev1.EventSource{Component: "actuary", Host: host},
		}, metav1.CreateOptions{DryRun: dryRun.DryRun})
		return err
	}
	annotations := func(pairs string) string { return `{"metadata": {"annotations": {` + pairs + `}}}` }
	const state, karpenter, autoscaler = `"actuary/state": "OK"`, `"karpenter.sh/do-not-disrupt": "1m"`, `"cluster-autoscaler.kubernetes.io/scale-down-disabled"`
	w.await("the policy to take effect", func(context.Context) error {
		if node(other.node.Name, annotations(state)) == nil {
			return errors.New("another node can be patched")
		}
		return nil
	})

	w.must(errors.Join(node(w.node.Name, annotations(state)), pod(w.self.Name, annotations(karpenter)), event(w.node.Name)))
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
		"another agent's pod":             pod(other.self.Name, annotations(karpenter)),
		"another key on its own pod":      pod(w.self.Name, annotations(state)),
		"its own image":                   pod(w.self.Name, `{"spec": {"containers": [{"name": "app", "image": "other"}]}}`),
		"an Event in another node's name": event(other.node.Name),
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
	core := w.agentClient().CoreV1()
	try := func(pod *corev1.Pod, patch string) error {
		dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
		_, err := core.Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.StrategicMergePatchType, []byte(patch), dryRun, "status")
		return err
	}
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
