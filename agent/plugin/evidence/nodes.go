package evidence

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
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// mostNodeReads is how many Nodes are read one by one. Beyond that, one list of all is quicker.
const mostNodeReads = 16

func statusOf(object *corev1.Node, liveness actuals.Liveness, now time.Time) verdict.NodeStatus {
	known := verdict.NodeStatus{Liveness: liveness}
	_, known.HasAnnotation = object.Annotations[actuals.ActualsKey]
	node := fleet.NodeOf(object, liveness, now)
	published := node.Actuals
	switch {
	case node.Problem != "":
		known.Problem = fmt.Sprintf("node %s: %s", node.Name, node.Problem)
	case !published.Current(now):
		known.Problem = fmt.Sprintf("the agent cannot see node %s: %s", node.Name, published.Message)
	default:
		known.Annotation = annotationOf(published)
	}
	return known
}

func annotationOf(published *actuals.Actuals) *verdict.Annotation {
	isCovered := published.Coverage.Running > 0 && published.Coverage.Checked == published.Coverage.Running
	// A node that is in Drift already can take two minutes to list a further pod.
	listsAll := published.Omitted == 0 && published.State != actuals.Drift
	read := &verdict.Annotation{
		ObservedAt: published.ObservedAt, IsComplete: len(published.Unreadable) == 0 && isCovered && listsAll, Listed: map[types.UID]actuals.Pod{},
	}
	for _, pod := range published.Pods {
		read.Listed[pod.UID] = pod
	}
	return read
}

// nodeCache reads the watchdog's status once, and each Node once.
type nodeCache struct {
	source Cluster
	status *actuals.Status
	// byName is nil until the status has been read.
	byName map[string]verdict.NodeStatus
	// reads counts the nodes that were asked for and not known.
	reads int
	// isForbidden says that the user may not get Nodes, and hasListed that the one list of all was tried.
	isForbidden, hasListed bool
}

func (n *nodeCache) of(ctx context.Context, name string) (known verdict.NodeStatus, err error) {
	if name == "" {
		return verdict.NodeStatus{}, nil
	}
	if n.byName == nil {
		if n.status, err = n.source.Status(ctx); err != nil {
			return verdict.NodeStatus{}, err
		}
		n.byName = map[string]verdict.NodeStatus{}
	}
	if known, isKnown := n.byName[name]; isKnown {
		return known, nil
	}
	if n.reads++; n.reads > mostNodeReads && !n.hasListed && !n.isForbidden {
		n.hasListed = true
		// If the list fails, the Nodes are still read one by one.
		_, _ = n.source.EachNode(ctx, cluster.NodeSelection{}, func(node *corev1.Node) error {
			n.byName[node.Name] = statusOf(node, n.livenessOf(node.Name), n.source.Now())
			return nil
		})
	}
	known, isKnown := n.byName[name]
	if !isKnown {
		if known, err = n.read(ctx, name); err == nil {
			n.byName[name] = known
		}
	}
	return known, err
}

// refresh forgets the nodes whose liveness has changed, and returns them.
func (n *nodeCache) refresh(ctx context.Context) (changed []string, err error) {
	status, err := n.source.Status(ctx)
	if err != nil {
		return nil, err
	}
	n.status = status
	for name, known := range n.byName {
		if known.Liveness != n.livenessOf(name) {
			changed = append(changed, name)
			delete(n.byName, name)
		}
	}
	n.hasListed = n.hasListed && len(changed) < mostNodeReads
	return changed, nil
}

func (n *nodeCache) livenessOf(name string) actuals.Liveness {
	return fleet.LivenessOf(n.status, name, n.source.Now())
}

func (n *nodeCache) read(ctx context.Context, name string) (verdict.NodeStatus, error) {
	liveness := n.livenessOf(name)
	if !n.isForbidden {
		node, err := n.source.Node(ctx, name)
		switch {
		case err == nil:
			return statusOf(node, liveness, n.source.Now()), nil
		case apierrors.IsNotFound(err):
			return verdict.NodeStatus{Liveness: liveness, Problem: fmt.Sprintf("node %s no longer exists", name)}, nil
		case !apierrors.IsForbidden(err):
			return verdict.NodeStatus{}, err
		}
		n.isForbidden = true
	}
	known := verdict.NodeStatus{Liveness: liveness}
	if silence := fleet.Silence(liveness); silence != "" {
		known.Problem = fmt.Sprintf("node %s: %s", name, silence)
	}
	return known, nil
}
