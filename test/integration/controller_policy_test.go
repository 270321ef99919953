package integration

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/manifests"
)

// awaitTemplatesAllowed installs the controller with or without askTemplates, and waits until the API server applies that
// policy. It returns a client with the controller's token.
func (w *world) awaitTemplatesAllowed(allowed bool) typedcorev1.CoreV1Interface {
	w.Helper()
	config := rest.AnonymousClientConfig(plane.Admin)
	config.BearerToken = w.installController(fmt.Sprint("controller.askTemplates=", allowed))
	core := kubernetes.NewForConfigOrDie(config).CoreV1()
	dryRun := []string{metav1.DryRunAll}
	w.await("the controller's policy to take effect", func(ctx context.Context) error {
		pod := fixture.Pod("template", usual)
		pod.Namespace = agentNamespace
		if allowed {
			pod.Namespace = w.node.Name
		}
		_, createErr := core.Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: dryRun})
		deleteErr := core.Pods(agentNamespace).Delete(ctx, w.self.Name, metav1.DeleteOptions{DryRun: dryRun})
		asConfigured := (allowed && createErr == nil) || (!allowed && isRefusedByPolicy(createErr))
		if !asConfigured || !isRefusedByPolicy(deleteErr) {
			return fmt.Errorf("creating gives %w, and deleting %w", createErr, deleteErr)
		}
		return nil
	})
	return core
}

func isRefusedByPolicy(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "the controller may")
}

func TestThePolicyConfinesTheController(t *testing.T) {
	w := controlledWorld(t)
	held := controlledWorld(t)
	core := w.awaitTemplatesAllowed(false)
	held.publishByHand(actuals.Actuals{}, time.Hour, autoscalerHold())
	w.run("web", usual, controlled)
	size := actuals.Amounts{Memory: 1 << 30}
	w.publishByHand(actuals.Actuals{
		Totals: actuals.Totals{Corrected: size},
		Pods:   []actuals.Pod{{Severity: actuals.Warning, Reasons: []actuals.Reason{actuals.Orphan}, Corrected: size}},
	}, time.Hour, map[string]string{actuals.AutoscalerHoldKey: "true"})
	w.startController(placeholderImage)
	placeholder := w.awaitPlaceholder("a placeholder", exists)
	t.Cleanup(func() { _ = w.node.ForceDelete(context.WithoutCancel(t.Context()), placeholder) })

	dryRun := []string{metav1.DryRunAll}
	node := func(on *world, patch string) error {
		_, err := core.Nodes().Patch(t.Context(), on.node.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun})
		return err
	}
	patchPod := func(name, patch string) error {
		_, err := core.Pods(agentNamespace).Patch(t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun})
		return err
	}
	create := func(edit func(*corev1.Pod, *corev1.Container)) error {
		pod := placeholder.DeepCopy()
		pod.Name += "-copy"
		pod.ResourceVersion = ""
		edit(pod, &pod.Spec.Containers[0])
		_, err := core.Pods(agentNamespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	annotations := func(pairs string) string { return `{"metadata": {"annotations": {` + pairs + `}}}` }
	const autoscaler = `"cluster-autoscaler.kubernetes.io/scale-down-disabled"`
	w.must(errors.Join(
		create(func(*corev1.Pod, *corev1.Container) {}),
		node(w, annotations(`"actuary/release": "{}"`)),
	))
	_, eventErr := core.Events(w.node.Name).Create(t.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "a"}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: w.node.Name},
	}, metav1.CreateOptions{DryRun: dryRun})
	for what, err := range map[string]error{
		"a label":                   node(w, `{"metadata": {"labels": {"a": "b"}}}`),
		"a cordon":                  node(w, `{"spec": {"unschedulable": true}}`),
		"the agent's figures":       node(w, annotations(`"actuary/actuals": "{}"`)),
		"someone else's hold":       node(w, annotations(autoscaler+`: null`)),
		"ending a hold":             node(held, annotations(`"actuary/hold": null, `+autoscaler+`: null`)),
		"making a hold":             node(w, annotations(`"actuary/hold": "{}"`)),
		"an Event about a pod":      eventErr,
		"an agent's pod":            patchPod(w.self.Name, annotations(`"actuary/until": ""`)),
		"a placeholder's other key": patchPod(placeholder.Name, annotations(`"karpenter.sh/do-not-disrupt": "true"`)),
		"a placeholder's image":     patchPod(placeholder.Name, `{"spec": {"containers": [{"name": "placeholder", "image": "other"}]}}`),
		"the agents' labels":        create(func(p *corev1.Pod, _ *corev1.Container) { p.Labels["app.kubernetes.io/name"] = "actuary" }),
		"no owner":                  create(func(p *corev1.Pod, _ *corev1.Container) { p.OwnerReferences = nil }),
		"no end":                    create(func(p *corev1.Pod, _ *corev1.Container) { p.Spec.RestartPolicy = corev1.RestartPolicyAlways }),
		"the agents' account":       create(func(p *corev1.Pod, _ *corev1.Container) { p.Spec.ServiceAccountName = "actuary" }),
		"the host's processes":      create(func(p *corev1.Pod, _ *corev1.Container) { p.Spec.HostPID = true }),
		"another image":             create(func(_ *corev1.Pod, c *corev1.Container) { c.Image = "other" }),
		"another command":           create(func(_ *corev1.Pod, c *corev1.Container) { c.Command = []string{"actuary"} }),
		"root":                      create(func(_ *corev1.Pod, c *corev1.Container) { c.SecurityContext.RunAsNonRoot = nil }),
		"a capability": create(func(_ *corev1.Pod, c *corev1.Container) {
			c.SecurityContext.Capabilities.Add = []corev1.Capability{"KILL"}
		}),
		"a host path": create(func(p *corev1.Pod, _ *corev1.Container) {
			p.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/tmp"}}
		}),
		"critical priority": create(func(p *corev1.Pod, _ *corev1.Container) {
			p.Spec.PriorityClassName = "system-node-critical"
			p.Spec.Priority = nil
		}),
	} {
		if !isRefusedByPolicy(err) {
			t.Errorf("%s: got %v, want the policy to refuse it", what, err)
		}
	}

	_, err := w.agentClient().CoreV1().Nodes().Patch(t.Context(), w.node.Name, types.MergePatchType, []byte(annotations(`"actuary/release": "{}"`)), metav1.PatchOptions{DryRun: dryRun})
	if !apierrors.IsForbidden(err) {
		t.Errorf("an agent that grants itself a release gets %v", err)
	}
	pod := fixture.Pod("real", usual)
	pod.Namespace = w.node.Name
	if _, err := w.awaitTemplatesAllowed(true).Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{}); !isRefusedByPolicy(err) {
		t.Errorf("with askTemplates, creating a pod outside a dry run gives %v", err)
	}
}

func TestChartModesOfTheController(t *testing.T) {
	t.Parallel()
	for values, c := range map[string]struct{ has, lacks string }{
		"controller.enabled=false":                               {lacks: `actuary-controller`},
		"imagePullSecrets[0].name=key":                           {has: `--placeholder-pull-secrets=key`, lacks: `replicasets`},
		"controller.dryRun=true":                                 {has: `--dry-run`, lacks: `\[leases\]`},
		"controller.reserve=false,admissionPolicy.enabled=false": {has: `\[leases\]`, lacks: `--placeholder-image|create, patch, delete`},
		"admissionPolicy.enabled=false":                          {has: `refused: (?s).*controller.reserve=false`},
		"publish=false":                                          {has: `refused: (?s).*needs publish=true`},
	} {
		text, err := render(t.Context(), "--no-hooks", "--set", "controller.enabled=true,"+values)
		if err == nil {
			_, err = manifests.Parse(text)
		}
		if err != nil {
			text = "refused: " + err.Error()
		}
		hasTooMuch := c.lacks != "" && (err != nil || regexp.MustCompile(c.lacks).MatchString(text))
		if !regexp.MustCompile(c.has).MatchString(text) || hasTooMuch {
			t.Errorf("%s: want %q and not %q in:\n%s", values, c.has, c.lacks, text)
		}
	}
}
