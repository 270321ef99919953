//go:build e2e

package karpenter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
)

const (
	boostLasts = 10 * time.Second
	nudgeEvery = 5 * time.Second
)

// kubelets plays the kubelet of each node that Karpenter makes, and a start-up booster.
type kubelets struct {
	plane     *controlplane.ControlPlane
	dir       string
	load      workload
	karpenter *process.Daemon
	// agentArgs is the flags of the real agent that is started for each pod of the DaemonSet.
	agentArgs []string

	// present and pods are from the last step.
	present []corev1.Node
	pods    []corev1.Pod
	// nodes has all that were ever made, and webPods likewise.
	nodes   map[string]*fakenode.Node
	webPods map[types.UID]bool
	agents  map[string]*process.Daemon
	// shrunkAt has the nodes on which the pod was shrunk, and disrupted those of them that Karpenter then tainted.
	shrunkAt  map[string]time.Time
	disrupted map[string]bool
	// holdDelays has, for each node, the time from the shrink to the first hold.
	holdDelays map[string]time.Duration
	nudgedAt   time.Time
}

// step brings every node and pod forward once. Its errors are mostly lost races, which the next step mends.
func (k *kubelets) step(ctx context.Context) error {
	core := k.plane.Client.CoreV1()
	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	k.present = nodes.Items
	for i := range nodes.Items {
		err = errors.Join(err, k.stepNode(ctx, &nodes.Items[i]))
	}
	pods, listErr := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if listErr != nil {
		return listErr
	}
	k.pods = pods.Items
	for i := range pods.Items {
		if isWeb(&pods.Items[i]) {
			k.webPods[pods.Items[i].UID] = true
		}
		if pod := pods.Items[i].DeepCopy(); len(pod.Spec.SchedulingGates) > 0 {
			pod.Spec.SchedulingGates = nil
			_, liftErr := core.Pods(pod.Namespace).Update(ctx, pod, metav1.UpdateOptions{})
			err = errors.Join(err, liftErr)
		}
		if node := k.nodes[pods.Items[i].Spec.NodeName]; node != nil {
			err = errors.Join(err, k.stepPod(ctx, node, &pods.Items[i]))
		}
	}
	return err
}

func isDisruption(taint corev1.Taint) bool { return taint.Key == "karpenter.sh/disrupted" }

func isWeb(pod *corev1.Pod) bool { return pod.Labels["app"] == "web" }

// evictions counts the pods of the workload that had to be replaced.
func (k *kubelets) evictions() int { return len(k.webPods) - k.load.Replicas - k.load.MorePods }

func (k *kubelets) running() (count int) {
	for i := range k.pods {
		if pod := &k.pods[i]; isWeb(pod) && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			count++
		}
	}
	return count
}

func (k *kubelets) summary() string {
	return fmt.Sprintf("%d evictions, %d nodes made, %d nodes left, %d pods running", k.evictions(), len(k.nodes), len(k.present), k.running())
}

// isDueToShrink waits for the node's agent too, as a size at creation that no agent saw is not known.
func (k *kubelets) isDueToShrink(pod *corev1.Pod) bool {
	published := slices.ContainsFunc(k.present, func(node corev1.Node) bool {
		return node.Name == pod.Spec.NodeName && node.Annotations[actuals.StateKey] != ""
	})
	boosted := isWeb(pod) && k.load.ShrinkTo != "" && pod.Generation == 1
	return boosted && published && time.Since(pod.Status.StartTime.Time) > boostLasts
}

func (k *kubelets) stepNode(ctx context.Context, node *corev1.Node) (err error) {
	if !k.shrunkAt[node.Name].IsZero() && slices.ContainsFunc(node.Spec.Taints, isDisruption) {
		k.disrupted[node.Name] = true
	}
	if k.nodes[node.Name] != nil {
		return nil
	}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}}
	if _, err := k.plane.Client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{}); err != nil {
		return err
	}
	k.nodes[node.Name], err = fakenode.Attach(ctx, k.plane.Client, node.Name)
	return err
}

func (k *kubelets) stepPod(ctx context.Context, node *fakenode.Node, pod *corev1.Pod) (err error) {
	isAgent := pod.Labels["app.kubernetes.io/component"] == "agent"
	switch {
	case pod.DeletionTimestamp != nil || pod.Name == "nudge":
		return node.Remove(ctx, pod)
	case pod.Status.ObservedGeneration < pod.Generation || pod.Status.Phase != corev1.PodRunning:
		_, err = node.Actuate(ctx, pod)
	case isAgent && k.agents[node.Name] == nil:
		err = k.startAgent(ctx, node, pod)
	case isAgent:
		if _, timed := k.holdDelays[node.Name]; !timed && pod.Annotations["karpenter.sh/do-not-disrupt"] != "" {
			k.holdDelays[node.Name] = time.Since(k.shrunkAt[node.Name])
		}
	case k.isDueToShrink(pod):
		k.shrunkAt[node.Name] = time.Now()
		_, err = node.Resize(ctx, pod, k.load.ShrinkTo)
	// Karpenter remembers "nothing to do" for five minutes, and a pod that comes and goes makes it look again.
	case time.Since(k.nudgedAt) > nudgeEvery:
		k.nudgedAt = time.Now()
		_, err = node.Run(ctx, fixture.Pod("nudge", "1m/10m 1Mi/1Mi"))
	}
	return err
}

func (k *kubelets) startAgent(ctx context.Context, node *fakenode.Node, pod *corev1.Pod) error {
	token, err := k.plane.TokenOf(ctx, pod)
	kubeconfig := filepath.Join(k.dir, node.Name+".conf")
	if err := errors.Join(err, os.WriteFile(kubeconfig, []byte(controlplane.Kubeconfig(k.plane.Admin, token)), 0o600)); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, *program+"-agent", append([]string{"--kubeconfig", kubeconfig, "--node", node.Name, "--host-root", node.Root}, k.agentArgs...)...)
	cmd.Env = []string{"POD_NAMESPACE=" + pod.Namespace, "POD_NAME=" + pod.Name}
	k.agents[node.Name], err = process.Start(cmd, filepath.Join(k.dir, node.Name+".log"))
	return err
}

// runUntil steps until done, or for at most a period. It reports whether it was done.
func (k *kubelets) runUntil(ctx context.Context, period time.Duration, done func() bool) (bool, error) {
	var last error
	for deadline := time.Now().Add(period); time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		if err := k.step(ctx); err != nil {
			last = fmt.Errorf("the last error: %w", err)
		}
		if done() {
			return true, nil
		}
	}
	return false, last
}

func (k *kubelets) killAgents() {
	for _, agent := range k.agents {
		agent.Stop()
	}
}
