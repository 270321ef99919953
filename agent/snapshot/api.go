package snapshot

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
)

const (
	// maxContainers bounds the memory that the decoded pods take.
	maxContainers = 100_000
	// maxPodContainers bounds the time, as some checks compare each container of a pod with the others.
	maxPodContainers = 1_000
)

// readAPI reads the Node and the pods, and returns the pods of one node.
func readAPI(files *tree, into *observation.Reading) ([]*corev1.Pod, error) {
	nodes, err := readNodes(files)
	if err != nil {
		return nil, err
	}
	if into.NodeName == "" && len(nodes) == 1 {
		into.NodeName = slices.Collect(maps.Keys(nodes))[0]
	}
	doc, _ := files.document(podsFile)
	pods := podReader{only: into.NodeName, nodes: map[string]bool{}, seen: map[types.UID]bool{}}
	if err := eachObject(doc, pods.add); err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(pods.nodes))
	switch {
	case into.NodeName == "" && len(names) > 1:
		return nil, fmt.Errorf("%s has the pods of %d nodes (%.200s): pick one with --node, or add %s", doc.name, len(names), strings.Join(names, ", "), nodeFile)
	case into.NodeName == "" && len(names) == 1:
		into.NodeName = names[0]
	case len(names) > 0 && len(pods.kept) == 0:
		return nil, fmt.Errorf("%s has no pod of node %q, only of %.200s: pick one with --node", doc.name, into.NodeName, strings.Join(names, ", "))
	}
	into.Node = nodes[into.NodeName]
	if into.Node == nil {
		into.Errors[actuals.LayerNode] = fmt.Errorf("the snapshot has no %s for it", nodeFile)
	}
	if into.At.IsZero() {
		into.At = pods.newest
	}
	return pods.kept, nil
}

func readNodes(files *tree) (map[string]*corev1.Node, error) {
	nodes := map[string]*corev1.Node{}
	doc, ok := files.document(nodeFile)
	if !ok {
		return nodes, nil
	}
	return nodes, eachObject(doc, func(node *corev1.Node) error {
		isOtherKind := node.Kind != "" && node.Kind != "Node"
		if isOtherKind || node.Name == "" {
			return errors.New("it is not the output of `kubectl get node NODE -o json`")
		}
		nodes[node.Name] = allowlist.Node(node)
		return checkNames(node.Name)
	})
}

// podReader collects the pods of one node, or of all while that is not known.
type podReader struct {
	only       string
	kept       []*corev1.Pod
	nodes      map[string]bool
	seen       map[types.UID]bool
	newest     time.Time
	containers int
}

func (r *podReader) add(pod *corev1.Pod) error {
	switch {
	case pod.Kind != "" && pod.Kind != "Pod":
		return fmt.Errorf("it holds a %.40q, and should hold only Pods", pod.Kind)
	case pod.UID == "" || len(pod.Spec.Containers) == 0 || pod.Status.Phase == "":
		return fmt.Errorf("pod %.200q lacks its UID, containers or status: it is cut short, or not the output of `kubectl get pods -o json`", pod.Name)
	case r.seen[pod.UID]:
		return fmt.Errorf("pod %.200q is there twice", pod.Name)
	case pod.Spec.NodeName == "":
		return nil
	}
	r.seen[pod.UID] = true
	r.nodes[pod.Spec.NodeName] = true
	r.noteTimes(pod)
	isOnOtherNode := r.only != "" && pod.Spec.NodeName != r.only
	isNodeAmbiguous := r.only == "" && len(r.nodes) > 1
	if isOnOtherNode || isNodeAmbiguous {
		return nil
	}
	spec := &pod.Spec
	status := &pod.Status
	count := len(spec.Containers) + len(spec.InitContainers) + len(spec.EphemeralContainers) + len(status.Conditions) +
		len(status.ContainerStatuses) + len(status.InitContainerStatuses) + len(status.EphemeralContainerStatuses)
	if count > maxPodContainers {
		return fmt.Errorf("pod %.200q has more than %d containers, statuses and conditions", pod.Name, maxPodContainers)
	}
	if r.containers += count; r.containers > maxContainers {
		return fmt.Errorf("one node has more than %d containers, statuses and conditions", maxContainers)
	}
	r.kept = append(r.kept, allowlist.Pod(pod))
	return checkPodNames(pod)
}

// noteTimes looks for the newest time that has passed. deletionTimestamp is a deadline, and may not have.
func (r *podReader) noteTimes(pod *corev1.Pod) {
	times := []time.Time{r.newest, kubelet.LastChange(pod)}
	for _, condition := range pod.Status.Conditions {
		times = append(times, condition.LastProbeTime.Time)
	}
	if pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil {
		times = append(times, pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second))
	}
	r.newest = slices.MaxFunc(times, time.Time.Compare)
}
