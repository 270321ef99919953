// Package fleet sums up what the agents have published about their nodes.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/report"
)

// Node is one node, as `actuary nodes -o json` prints it.
type Node struct {
	Name  string        `json:"name"`
	State actuals.State `json:"state"`
	// Problem says why the annotation cannot be relied on.
	Problem string `json:"problem,omitempty"`
	// Reason says why the node could not be checked through its kubelet, where that was tried.
	Reason actuals.Reason `json:"reason,omitempty"`
	// Source is set where Actuals is no annotation, and was worked out by this command.
	Source report.Source `json:"source,omitempty"`
	// Excluded says that no agent is meant to run on the node, as on Windows.
	Excluded bool             `json:"excluded,omitempty"`
	Actuals  *actuals.Actuals `json:"actuals,omitempty"`
}

// LivenessOf returns what the watchdog says of a node, or "" if there is no status.
func LivenessOf(status *actuals.Status, node string, now time.Time) actuals.Liveness {
	if status == nil {
		return ""
	}
	return status.Of(node, now)
}

// Silence says why no agent is known to be watching a node, or returns "" if the watchdog gives no reason to think so.
func Silence(liveness actuals.Liveness) string {
	switch liveness {
	case actuals.NotChecked:
		return "no agent is known to be Ready there"
	case actuals.StatusExpired:
		return "the watchdog has stopped, so there is no telling whether the agent runs"
	default:
		return ""
	}
}

// silenceOn is Silence for a reader who has the Node and its annotation too.
func silenceOn(node *corev1.Node, published *actuals.Actuals, liveness actuals.Liveness) string {
	if _, isDown := actuals.DownSince(node); isDown {
		return "the Node is not Ready, so there is no telling whether the agent runs"
	}
	if liveness == "" && published != nil && published.Watchdog {
		return "the watchdog's ConfigMap " + actuals.StatusNamespace + "/" + actuals.StatusName + " is missing, or you may not read it"
	}
	return Silence(liveness)
}

// NodeOf reads a node's annotation. One that is missing, damaged or expired makes the node Unknown, and so does an
// agent that is not known to be watching.
func NodeOf(node *corev1.Node, liveness actuals.Liveness, now time.Time) Node {
	published, err := actuals.Read(node, now)
	result := Node{Name: node.Name, State: actuals.Unknown, Actuals: published}
	silence := silenceOn(node, published, liveness)
	switch {
	case errors.Is(err, actuals.ErrMissing):
		result.Problem = "no annotation: is an agent running there?"
	case err != nil:
		result.Problem = errors.Unwrap(err).Error()
	case published.Expired(now):
		result.Problem = fmt.Sprintf("expired %s ago: is the agent running?", duration.HumanDuration(now.Sub(published.ValidUntil)))
	case silence != "" && len(published.Unreadable) > 0:
		result.Problem = silence + "; it last said: " + published.Message
	case silence != "" && published.State == actuals.Drift:
		result.Problem = fmt.Sprintf("%s; it last said: %s, %s", silence, published.State, published.Severity)
	case silence != "":
		result.Problem = silence
	default:
		result.State = published.State
	}
	return result
}

// Fleet is the nodes of a cluster at one time.
type Fleet struct {
	At time.Time
	// Nodes is ordered worst first, with the excluded nodes last.
	Nodes []Node

	// version is the resource version to watch from.
	version string
	nodeOf  func(*corev1.Node) Node
}

// Completer checks some of the nodes in another way than by their annotations, and changes them in place.
type Completer func(context.Context, []Node)

// Complete returns the fleet with what a Completer adds.
func (f Fleet) Complete(ctx context.Context, complete Completer) Fleet {
	complete(ctx, f.Nodes)
	slices.SortFunc(f.Nodes, worstFirst)
	return f
}

// Read returns the selected nodes.
func Read(ctx context.Context, source *cluster.Cluster, selection cluster.NodeSelection) (Fleet, error) {
	isExcluded := exclusionRule(ctx, source)
	// The list's failure says more, so this one's comes second.
	status, statusErr := source.Status(ctx)
	fleet := Fleet{At: source.Now()}
	fleet.nodeOf = func(object *corev1.Node) Node {
		now := source.Now()
		node := NodeOf(object, LivenessOf(status, object.Name, now), now)
		if node.Problem != "" && isExcluded(object) {
			node.Excluded = true
			node.Problem = "no agent is meant to run there"
		}
		return node
	}
	var err error
	fleet.version, err = source.EachNode(ctx, selection, func(object *corev1.Node) error {
		fleet.Nodes = append(fleet.Nodes, fleet.nodeOf(object))
		return nil
	})
	slices.SortFunc(fleet.Nodes, worstFirst)
	return fleet, cmp.Or(err, statusErr)
}

// Follow calls changed for each node whose state or severity changes from what a Fleet has, until ctx ends.
func Follow(ctx context.Context, source *cluster.Cluster, selection cluster.NodeSelection, fleet Fleet, complete Completer, changed func(Node)) error {
	// The watch shows new annotations. That an agent has gone shows only when all is read again.
	const round = 30 * time.Second
	known := map[string]Node{}
	note := func(node Node) {
		before := known[node.Name]
		known[node.Name] = node
		if before.State != node.State || before.severity() != node.severity() {
			changed(node)
		}
	}
	for _, node := range fleet.Nodes {
		known[node.Name] = node
	}
	for {
		watching, cancel := context.WithTimeout(ctx, round)
		// If the watch fails, the read after each round still finds the changes.
		_ = source.WatchNodes(watching, selection, fleet.version, func(object *corev1.Node, isGone bool) {
			// What kubelet has shown holds until the next round.
			if !isGone && known[object.Name].Source == "" && (len(selection.Names) == 0 || slices.Contains(selection.Names, object.Name)) {
				note(fleet.nodeOf(object))
			}
		})
		<-watching.Done()
		cancel()
		var err error
		if fleet, err = Read(ctx, source, selection); err == nil {
			fleet = fleet.Complete(ctx, complete)
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how following ends.
		}
		if err != nil {
			return err
		}
		for _, node := range fleet.Nodes {
			note(node)
		}
	}
}

// Only returns the nodes that are in one of some states, or with no states all nodes. An excluded node is in no state.
func (f Fleet) Only(states []actuals.State) Fleet {
	if len(states) > 0 {
		f.Nodes = slices.DeleteFunc(slices.Clone(f.Nodes), func(node Node) bool { return node.Excluded || !slices.Contains(states, node.State) })
	}
	return f
}

func worstFirst(a, b Node) int {
	return cmp.Or(cmp.Compare(a.rank(), b.rank()), CompareSeverities(a.severity(), b.severity()), cmp.Compare(a.Name, b.Name))
}

func (n Node) rank() int {
	if n.Excluded {
		return len(States())
	}
	return slices.Index(States(), n.State)
}

func (n Node) severity() actuals.Severity {
	if n.Problem != "" || n.Actuals == nil {
		return actuals.None
	}
	return n.Actuals.Severity
}
