package query

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
)

// mostNodeReads is how many Nodes are read one by one. Beyond that, one list of all is quicker.
const mostNodeReads = 50

// nodeView is what the watchdog and a Node's annotation say about the node's pods.
type nodeView struct {
	// liveness is empty if there is no watchdog.
	liveness actuals.Liveness
	// problem says why no verdict of the node's agent can be relied on.
	problem string
	// annotated is nil if there is a problem, or if the user may not read the Node.
	annotated *annotation
}

// annotation is what a Node's current annotation says.
type annotation struct {
	observedAt time.Time
	// isComplete says that every running container was checked, and that every pod that differs is listed.
	isComplete bool
	listed     map[types.UID]Verdict
}

func viewOf(object *corev1.Node, liveness actuals.Liveness, now time.Time) nodeView {
	view := nodeView{liveness: liveness}
	node := fleet.NodeOf(object, liveness, now)
	published := node.Actuals
	switch {
	case published == nil && liveness == actuals.Checked:
		// The agent is ready, and its first annotation is on its way.
	case node.Problem != "":
		view.problem = fmt.Sprintf("node %s: %s", node.Name, node.Problem)
	case !published.Current(now):
		view.problem = fmt.Sprintf("the agent cannot see node %s: %s", node.Name, published.Message)
	default:
		view.annotated = annotationOf(node.Name, published)
	}
	return view
}

func annotationOf(node string, published *actuals.Actuals) *annotation {
	isCovered := published.Coverage.Running > 0 && published.Coverage.Checked == published.Coverage.Running
	// A node that is in Drift already can take two minutes to list a further pod.
	listsAll := published.Omitted == 0 && published.State != actuals.Drift
	read := &annotation{
		observedAt: published.ObservedAt, isComplete: len(published.Unreadable) == 0 && isCovered && listsAll, listed: map[types.UID]Verdict{},
	}
	for _, pod := range published.Pods {
		if len(pod.Reasons) > 0 {
			read.listed[pod.UID] = Verdict{
				State: stateOf(pod.Reasons[0], pod.Severity), Severity: pod.Severity, Reason: pod.Reasons[0], Since: pod.Since, Source: FromNode,
				Message: "the annotation of node " + node + " lists it",
			}
		}
	}
	return read
}

// nodeViews reads the watchdog's status once, and each Node once.
type nodeViews struct {
	source Cluster
	status *actuals.Status
	// views is nil until the status has been read.
	views map[string]nodeView
	// isForbidden says that the user may not get Nodes, and hasListed that the one list of all was tried.
	isForbidden, hasListed bool
}

func (n *nodeViews) of(ctx context.Context, name string) (view nodeView, err error) {
	if name == "" {
		return nodeView{}, nil
	}
	if n.views == nil {
		if n.status, err = n.source.Status(ctx); err != nil {
			return nodeView{}, err
		}
		n.views = map[string]nodeView{}
	}
	if len(n.views) >= mostNodeReads && !n.hasListed && !n.isForbidden {
		n.hasListed = true
		// If the list fails, the Nodes are still read one by one.
		_, _ = n.source.EachNode(ctx, cluster.NodeSelection{}, func(node *corev1.Node) error {
			n.views[node.Name] = viewOf(node, n.livenessOf(node.Name), n.source.Now())
			return nil
		})
	}
	view, isKnown := n.views[name]
	if !isKnown {
		if view, err = n.read(ctx, name); err == nil {
			n.views[name] = view
		}
	}
	return view, err
}

func (n *nodeViews) livenessOf(name string) actuals.Liveness {
	return fleet.LivenessOf(n.status, name, n.source.Now())
}

func (n *nodeViews) read(ctx context.Context, name string) (nodeView, error) {
	liveness := n.livenessOf(name)
	if !n.isForbidden {
		node, err := n.source.Node(ctx, name)
		switch {
		case err == nil:
			return viewOf(node, liveness, n.source.Now()), nil
		case apierrors.IsNotFound(err):
			return nodeView{problem: fmt.Sprintf("node %s no longer exists", name)}, nil
		case !apierrors.IsForbidden(err):
			return nodeView{}, err
		}
		n.isForbidden = true
	}
	view := nodeView{liveness: liveness}
	if silence := fleet.Silence(liveness); silence != "" {
		view.problem = fmt.Sprintf("node %s: %s", name, silence)
	}
	return view, nil
}
