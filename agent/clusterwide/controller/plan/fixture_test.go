package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

const gi = 1 << 30

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func usualConfig() Config {
	config := DefaultConfig()
	config.PlaceholderImage = "actuary"
	return config
}

// world is a cluster as API objects, and a Planner whose actions are applied to it.
type world struct {
	*testing.T
	planner *Planner
	now     time.Time
	nodes   []*testNode
	pods    []*corev1.Pod
	budgets []*Budget
	last    Plan
}

// testNode is a Node with what its agent publishes.
type testNode struct {
	corev1.Node
	figures actuals.Actuals
}

func newWorld(t *testing.T) *world { return &world{T: t, planner: New(usualConfig(), nil), now: start} }

func amounts(cpu actuals.Millicores, memory actuals.Bytes) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: cpu.Quantity(), corev1.ResourceMemory: memory.Quantity()}
}

// node adds a node of 8 CPUs and 16Gi, whose figures last a day.
func (w *world) node(name string) *testNode {
	n := &testNode{figures: actuals.Actuals{Version: 1, State: actuals.OK, ValidUntil: start.Add(24 * time.Hour), Generations: map[string]int64{}}}
	n.ObjectMeta = metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}, Annotations: map[string]string{}}
	n.Status.Allocatable = amounts(8000, 16*gi)
	n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	w.nodes = append(w.nodes, n)
	return n
}

// pod adds a pod of a ReplicaSet. With a nil node it waits for the scheduler.
func (w *world) pod(n *testNode, cpu actuals.Millicores) *corev1.Pod {
	name := fmt.Sprint("pod-", len(w.pods))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(name), Generation: 1, Labels: map[string]string{"app": "web"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", Controller: new(true)}},
	}}
	pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: amounts(cpu, gi)}}}
	if n != nil {
		pod.Spec.NodeName = n.Name
	}
	w.pods = append(w.pods, pod)
	return pod
}

// shrunk adds a pod that has 250m now, and has its node held for it.
func (w *world) shrunk(n *testNode, replacement actuals.Millicores) *corev1.Pod {
	pod := w.pod(n, 250)
	pod.Generation = 2
	n.figures.Generations[string(pod.UID)] = 2
	n.figures.Pods = append(n.figures.Pods, actuals.Pod{
		UID: pod.UID, Severity: actuals.Info, Reasons: []actuals.Reason{actuals.Shrunk},
		Corrected: actuals.Amounts{CPU: 250, Memory: gi}, Replacement: actuals.Amounts{CPU: replacement, Memory: gi},
	})
	n.figures.Hold = &actuals.Hold{Reason: actuals.Shrunk}
	return pod
}

// orphan makes an orphan of a size the node's only one.
func (n *testNode) orphan(size actuals.Amounts) {
	n.figures.Pods = []actuals.Pod{{UID: "orphan", Severity: actuals.Warning, Reasons: []actuals.Reason{actuals.Orphan}, Since: start, Corrected: size}}
	n.figures.Totals.Corrected = size
}

func (n *testNode) object() *corev1.Node {
	text, _ := json.Marshal(n.figures)
	n.Annotations[actuals.ActualsKey] = string(text)
	n.Annotations[actuals.ValidUntilKey] = n.figures.ValidUntil.Format(time.RFC3339)
	return &n.Node
}

func (w *world) cluster() Cluster {
	cluster := Cluster{Budgets: w.budgets}
	for _, n := range w.nodes {
		cluster.Nodes = append(cluster.Nodes, NodeOf(n.object()))
	}
	for _, pod := range w.pods {
		if pod.Status.Phase != corev1.PodFailed {
			cluster.Pods = append(cluster.Pods, PodOf(pod))
		}
		if _, ok := pod.Labels[actuals.PlaceholderLabel]; ok {
			cluster.Placeholders = append(cluster.Placeholders, PlaceholderOf(pod))
		}
	}
	return cluster
}

// expect lets time pass, decides, and applies the actions, which must be those given as "KIND NODE".
func (w *world) expect(after time.Duration, want ...string) {
	w.Helper()
	w.now = w.now.Add(after)
	w.last = w.planner.Decide(w.cluster(), w.now)
	var got []string
	for _, action := range w.last.Actions {
		got = append(got, fmt.Sprint(action.Kind, " ", action.Node.Name))
		w.apply(action)
	}
	if !slices.Equal(got, want) {
		w.Fatalf("after %s: got %q, want %q; kept %v", w.now.Sub(start), got, want, w.last.Kept)
	}
}

func (w *world) apply(action Action) {
	n := w.nodes[slices.IndexFunc(w.nodes, func(n *testNode) bool { return n.Name == action.Node.Name })]
	placeholder := action.Placeholder
	isIt := func(pod *corev1.Pod) bool { return pod.Name == placeholder.Name }
	switch action.Kind {
	case GrantRelease, WithdrawRelease, ExpireRelease, MarkAdded:
		n.Annotations[actuals.ReleaseKey] = action.Grant.String()
	case ClearRelease:
		delete(n.Annotations, actuals.ReleaseKey)
	case CreatePlaceholder:
		pod := w.pod(n, 0)
		pod.Name = fmt.Sprint(n.Name, "-", placeholder.Slot)
		pod.CreationTimestamp.Time = w.now
		pod.OwnerReferences[0].Kind = "Node"
		pod.Labels = map[string]string{actuals.PlaceholderLabel: fmt.Sprint(placeholder.Slot)}
		pod.Annotations = map[string]string{UntilKey: placeholder.Until.Format(time.RFC3339)}
		pod.Spec.Containers[0].Resources.Requests = amounts(placeholder.Size.CPU, placeholder.Size.Memory)
	case RenewPlaceholder:
		w.pods[slices.IndexFunc(w.pods, isIt)].Annotations[UntilKey] = placeholder.Until.Format(time.RFC3339)
	case DeletePlaceholder:
		w.pods = slices.DeleteFunc(w.pods, isIt)
	}
}

func (w *world) expectKept(name string, why Why, text string) {
	w.Helper()
	for node, kept := range w.last.Kept {
		if node.Name == name && kept.Why == why && strings.Contains(kept.Message, text) {
			return
		}
	}
	w.Errorf("got %v, want %s to be kept for %s: %q", w.last.Kept, name, why, text)
}
