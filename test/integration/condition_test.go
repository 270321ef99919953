package integration

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

const (
	withConditions              = "--pod-conditions=resized"
	doubled        fixture.Size = "200m/500m 64Mi/256Mi"
)

// enforcedOf returns the zero condition if the pod has none.
func enforcedOf(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == actuals.EnforcedCondition {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// awaitCondition waits until a pod's condition has a status for the pod's present generation.
func (w *world) awaitCondition(pod *corev1.Pod, status corev1.ConditionStatus) (condition corev1.PodCondition) {
	w.Helper()
	w.await(fmt.Sprint("the condition to be ", status), func(context.Context) error {
		now := w.current(pod)
		if condition = enforcedOf(now); condition.Status != status || condition.ObservedGeneration != now.Generation {
			return errors.New(asJSON(condition))
		}
		return nil
	})
	return condition
}

func (w *world) assertConditionWrites(want int) {
	w.Helper()
	w.awaitPasses(3)
	if writes := w.proxy.seen("PUT /api/v1/namespaces/" + w.node.Name + "/pods/"); len(writes) != want {
		w.Fatalf("want %d writes to pods, got %q", want, writes)
	}
}

func TestTheConditionFollowsAResizeAndAFault(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	agent := w.startAgent(withConditions)
	w.awaitState(actuals.OK)
	web, err := w.node.Ask(t.Context(), web, doubled)
	w.must(err)
	w.assertConditionWrites(0)
	web, err = w.node.Actuate(t.Context(), web)
	w.must(err)
	w.awaitCondition(web, corev1.ConditionTrue)
	w.assertConditionWrites(1)

	w.must(w.node.SetMemory(web, 32*mi))
	fault := w.awaitCondition(web, corev1.ConditionFalse)
	hasAllParts := regexp.MustCompile(`^container app: .*256Mi.*32Mi.*\nCause: \w.*\nNext: \S`).MatchString(fault.Message)
	if fault.Reason != string(actuals.KernelMismatch) || !hasAllParts || strings.Contains(fault.Message, secret) {
		t.Errorf("the condition is %s", asJSON(fault))
	}
	w.assertConditionWrites(2)

	// A new size may cure the fault, so the fault says nothing about that generation.
	agent.Signal(syscall.SIGTERM)
	w.awaitLog(w.startAgent(withConditions), `"state":"Drift"`)
	web, err = w.node.Ask(t.Context(), w.current(web), usual)
	w.must(err)
	w.assertConditionWrites(2)
	_, err = w.node.Actuate(t.Context(), web)
	w.must(err)
	w.awaitCondition(web, corev1.ConditionTrue)
	w.assertConditionWrites(3)
}

func TestAViewerLearnsThatTheRuntimeIgnoredAResize(t *testing.T) {
	w := newWatchedWorld(t)
	pods := w.runDeployment()
	as := w.viewer()
	w.startAgent(withConditions)
	w.awaitState(actuals.OK)
	for _, pod := range pods {
		_, err := w.node.Resize(t.Context(), pod, doubled)
		w.must(err)
	}
	w.expect(0, "Enforced: .* 2 of 2", as("wait", "deploy/web")...)

	w.node.LosesUpdates.Store(true)
	_, err := w.node.Resize(t.Context(), w.current(pods[1]), "200m/500m 64Mi/512Mi")
	w.must(err)
	const why = `512Mi.* 256Mi.* Cause: \w.* Next: \S`
	w.expect(1, "web-1 Drift .*"+why+".* Failed: .* 1 of 2", as("wait", "deploy/web")...)
	w.expect(1, `Drift: \S+/web-1 .*`+why, as("explain", "--remote", "deploy/web")...)
	w.expect(1, "web-1 Drift .* 2 pods: 1 Drift, 1 OK", as("pods", "--exit-code")...)
}

func TestARefusedResizeIsFalseOnlyForItsOwnGeneration(t *testing.T) {
	w := newWorld(t)
	w.startAgent(withConditions)
	web, err := w.node.Ask(t.Context(), w.run("web", usual), doubled)
	w.must(err)
	web.Status.ObservedGeneration = web.Generation
	web.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible, ObservedGeneration: web.Generation},
	}
	_, err = plane.Client.CoreV1().Pods(web.Namespace).UpdateStatus(t.Context(), web, metav1.UpdateOptions{})
	w.must(err)
	if refused := w.awaitCondition(web, corev1.ConditionFalse); refused.Reason != string(actuals.ResizeInfeasible) {
		t.Errorf("the condition is %s", asJSON(refused))
	}
	_, err = w.node.Ask(t.Context(), w.current(web), usual)
	w.must(err)
	w.assertConditionWrites(1)
}

func TestWithoutPublishNoConditionIsWritten(t *testing.T) {
	w := newWorld(t)
	w.must(w.node.SetMemory(w.run("web", usual), 32*mi))
	w.awaitLog(w.startAgent("--pod-conditions=all", "--publish=false"), `"state":"Drift"`)
	w.assertConditionWrites(0)
}

func TestWhereStatusHasNoGenerationTheConditionIsNeverTrue(t *testing.T) {
	w := newWorld(t)
	web := fixture.Pod("web", usual, func(spec *corev1.PodSpec) { spec.NodeName = w.node.Name })
	web.Namespace = w.node.Name
	web, err := plane.Client.CoreV1().Pods(web.Namespace).Create(t.Context(), web, metav1.CreateOptions{})
	w.must(err)
	web.Generation = 0
	web, err = w.node.Actuate(t.Context(), web)
	w.must(errors.Join(err, w.node.SetMemory(web, 32*mi)))
	w.startAgent(withConditions)
	awaitStatus := func(status corev1.ConditionStatus) {
		w.await(string(status), func(context.Context) error {
			if condition := enforcedOf(w.current(web)); condition.Status != status {
				return errors.New(asJSON(condition))
			}
			return nil
		})
	}
	awaitStatus(corev1.ConditionFalse)
	w.must(w.node.SetMemory(web, 128*mi))
	awaitStatus(corev1.ConditionUnknown)
	w.assertConditionWrites(2)
}
