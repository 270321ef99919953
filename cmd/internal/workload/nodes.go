package workload

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/fleet"
)

const (
	// mostNodeReads is how many Nodes are read one by one. Beyond that, one list of all is quicker.
	mostNodeReads = 50
	// longestSettling is more than an agent takes to report a fault in a container that has just started.
	longestSettling = 30 * time.Second
)

// nodeView is what a Node's annotation says about its pods.
type nodeView struct {
	// problem says why the annotation cannot be relied on. The other fields are then not set.
	problem    string
	observedAt time.Time
	// isComplete says that every running container was checked, and that every pod that differs is listed.
	isComplete bool
	listed     map[types.UID]Verdict
}

func viewOf(object *corev1.Node, now time.Time) *nodeView {
	node := fleet.NodeOf(object, now)
	if node.Problem != "" {
		return &nodeView{problem: fmt.Sprintf("node %s: %s", node.Name, node.Problem)}
	}
	published := node.Actuals
	isSeen := published.State != actuals.Unknown && len(published.Unreadable) == 0
	isCovered := published.Coverage.Running > 0 && published.Coverage.Checked == published.Coverage.Running
	// A node that is in Drift already can take two minutes to list a further pod.
	listsAll := published.Omitted == 0 && published.State != actuals.Drift
	view := &nodeView{observedAt: published.ObservedAt, isComplete: isSeen && isCovered && listsAll, listed: map[types.UID]Verdict{}}
	for _, pod := range published.Pods {
		if len(pod.Reasons) > 0 {
			view.listed[pod.UID] = Verdict{
				State: stateOf(pod.Reasons[0], pod.Severity), Severity: pod.Severity, Reason: pod.Reasons[0], Since: pod.Since, Source: FromNode,
				Message: "the annotation of node " + node.Name + " lists it",
			}
		}
	}
	return view
}

// amend adds what the annotation says to the verdict that the Pod gave. The annotation names no generation, so it can
// show that a resized pod differs, but never that the kernel has its new size.
func (n *nodeView) amend(verdict Verdict, pod *corev1.Pod) Verdict {
	if n.problem != "" {
		reliesOnAgent := verdict.State == actuals.OK || verdict.Reason == NotReported || verdict.Reason == NotChecked
		if reliesOnAgent {
			return Verdict{State: actuals.Unknown, Reason: AgentSilent, Message: n.problem, Source: FromNode}
		}
		return verdict
	}
	listed, isListed := n.listed[pod.UID]
	isFault := listed.State == actuals.Drift
	switch {
	case isFault && verdict.State == actuals.Drift:
		verdict.Severity = listed.Severity
	case isFault && verdict.State == actuals.Unknown:
		listed.isHopeless = pod.Generation == 1 && isHopeless(listed.Reason)
		return listed
	case isFault && verdict.State == actuals.OK && n.observedAt.After(conditionOf(pod, actuals.EnforcedCondition).LastProbeTime.Time):
		// The agent has seen a fault since it wrote the condition, and cannot write that any more.
		return listed
	case !isListed && verdict.Reason == NotReported && n.hasChecked(pod):
		return Verdict{State: actuals.OK, Message: "the agent has checked all of the node, and does not list this pod", Source: FromNode}
	}
	return verdict
}

// hasChecked reports whether a pod has run unchanged since well before the annotation was made.
func (n *nodeView) hasChecked(pod *corev1.Pod) bool {
	isNewer := func(status corev1.ContainerStatus) bool {
		return status.State.Running != nil && status.State.Running.StartedAt.Add(longestSettling).After(n.observedAt)
	}
	isDown := func(status corev1.ContainerStatus) bool { return status.State.Running == nil }
	containers := pod.Status.ContainerStatuses
	allRun := len(containers) > 0 && !slices.ContainsFunc(containers, isDown)
	anyIsNewer := slices.ContainsFunc(containers, isNewer) || slices.ContainsFunc(pod.Status.InitContainerStatuses, isNewer)
	return n.isComplete && pod.Generation == 1 && allRun && !anyIsNewer
}

// nodeCache reads each Node once.
type nodeCache struct {
	cluster Cluster
	views   map[string]*nodeView
	// isForbidden says that the user may not get Nodes, and hasListed that the one list of all was tried.
	isForbidden, hasListed bool
}

func newNodeCache(cluster Cluster) *nodeCache {
	return &nodeCache{cluster: cluster, views: map[string]*nodeView{}}
}

// judge gives the verdict on a pod, with its Node's annotation if the user may read that.
func (c *nodeCache) judge(ctx context.Context, pod *corev1.Pod) (Pod, error) {
	name := pod.Spec.NodeName
	if name != "" && c.views[name] == nil && !c.isForbidden {
		if err := c.read(ctx, name); err != nil {
			return Pod{}, err
		}
	}
	return judge(pod, c.views[name]), nil
}

func (c *nodeCache) read(ctx context.Context, name string) error {
	if len(c.views) >= mostNodeReads && !c.hasListed {
		c.hasListed = true
		// If the list fails, the Nodes are still read one by one.
		_ = c.cluster.EachNode(ctx, "", func(node *corev1.Node) error {
			c.views[node.Name] = viewOf(node, time.Now())
			return nil
		})
	}
	node, err := c.cluster.Node(ctx, name)
	switch {
	case err == nil:
		c.views[name] = viewOf(node, time.Now())
	case apierrors.IsForbidden(err):
		c.isForbidden = true
	case apierrors.IsNotFound(err):
		c.views[name] = &nodeView{problem: fmt.Sprintf("node %s no longer exists", name)}
	default:
		return err
	}
	return nil
}
