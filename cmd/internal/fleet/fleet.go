// Package fleet sums up what the agents have published about their nodes.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Node is one node, as `actuary nodes -o json` prints it.
type Node struct {
	Name  string        `json:"name"`
	State actuals.State `json:"state"`
	// Problem says why the annotation cannot be relied on.
	Problem string `json:"problem,omitempty"`
	// Excluded says that no agent is meant to run on the node, as on Windows.
	Excluded bool             `json:"excluded,omitempty"`
	Actuals  *actuals.Actuals `json:"actuals,omitempty"`
}

// NodeOf reads a node's annotation. One that is missing, damaged or expired makes the node Unknown.
func NodeOf(node *corev1.Node, now time.Time) Node {
	published, err := actuals.Read(node, now)
	result := Node{Name: node.Name, State: actuals.Unknown, Actuals: published}
	switch {
	case errors.Is(err, actuals.ErrMissing):
		result.Problem = "no annotation: is an agent running there?"
	case err != nil:
		result.Problem = errors.Unwrap(err).Error()
	case published.Expired(now):
		result.Problem = fmt.Sprintf("expired %s ago: is the agent running?", duration.HumanDuration(now.Sub(published.ValidUntil)))
	default:
		result.State = published.State
	}
	return result
}

// Entry is a node of a Fleet. Its Actuals lists only the worst pod, and counts the rest as omitted: the decoded
// annotations of 5,000 nodes take several times the memory of their text.
type Entry struct {
	Node
	annotation string
}

func entryOf(node *corev1.Node, now time.Time) Entry {
	entry := Entry{Node: NodeOf(node, now), annotation: node.Annotations[actuals.ActualsKey]}
	if published := entry.Actuals; published != nil && len(published.Pods) > 1 {
		published.Omitted += len(published.Pods) - 1
		published.Pods = []actuals.Pod{published.Pods[0]}
	}
	return entry
}

// Fleet is the nodes of a cluster at one time.
type Fleet struct {
	At time.Time
	// Entries is ordered worst first, with the excluded nodes last.
	Entries []Entry
}

// Source is the cluster.
type Source interface {
	EachNode(ctx context.Context, selector string, visit func(*corev1.Node) error) error
	AgentPodSpec(ctx context.Context) (*corev1.PodSpec, error)
}

// Read returns the nodes that match a label selector.
func Read(ctx context.Context, source Source, selector string, now time.Time) (Fleet, error) {
	fleet := Fleet{At: now}
	isExcluded := exclusionRule(ctx, source)
	err := source.EachNode(ctx, selector, func(node *corev1.Node) error {
		entry := entryOf(node, now)
		if entry.Problem != "" && isExcluded(node) {
			entry.Excluded = true
			entry.Problem = "no agent is meant to run there"
		}
		fleet.Entries = append(fleet.Entries, entry)
		return nil
	})
	slices.SortFunc(fleet.Entries, worstFirst)
	return fleet, err
}

// Nodes returns each node with all of its annotation, which it decodes as it goes.
func (f Fleet) Nodes() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for _, entry := range f.Entries {
			node := entry.Node
			annotated := metav1.ObjectMeta{Annotations: map[string]string{actuals.ActualsKey: entry.annotation}}
			node.Actuals = NodeOf(&corev1.Node{ObjectMeta: annotated}, f.At).Actuals
			if !yield(node) {
				return
			}
		}
	}
}

// Only returns the nodes that are in one of some states, or with no states all nodes. An excluded node is in no state.
func (f Fleet) Only(states []actuals.State) Fleet {
	if len(states) > 0 {
		f.Entries = slices.DeleteFunc(slices.Clone(f.Entries), func(e Entry) bool { return e.Excluded || !slices.Contains(states, e.State) })
	}
	return f
}

func worstFirst(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.rank(), b.rank()), CompareSeverities(a.severity(), b.severity()), cmp.Compare(a.Name, b.Name))
}

func (n Node) rank() int {
	if n.Excluded {
		return len(States())
	}
	return slices.Index(States(), n.State)
}

func (n Node) severity() actuals.Severity {
	if n.Problem != "" {
		return actuals.None
	}
	return n.Actuals.Severity
}
