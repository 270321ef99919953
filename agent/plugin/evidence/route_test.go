package evidence

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
)

// oneNode answers what choosing a source asks, and nothing else.
type oneNode struct {
	Cluster
	source     cluster.Source
	annotation string
	// hasAgent is for the namespace that is looked in. mayNotLook refuses every list of agents.
	hasAgent, hasAgentElsewhere, mayNotLook, mayNotProxy bool
}

func (n oneNode) Asking() cluster.Asking                              { return cluster.Asking{Source: n.source} }
func (oneNode) Now() time.Time                                        { return time.Now() }
func (oneNode) Status(context.Context) (*actuals.Status, error)       { return nil, nil }
func (oneNode) NoAgentOn(string) error                                { return cluster.ErrNoAgent }
func (n oneNode) MayAskKubelet(context.Context, string) (bool, error) { return !n.mayNotProxy, nil }

func (n oneNode) Node(context.Context, string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if n.annotation != "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, actuals.ActualsKey, n.annotation)
	}
	return node, nil
}

func (n oneNode) FindAgents(_ context.Context, nodes []string) ([]string, error) {
	if n.mayNotLook {
		return nil, cluster.ErrMayNotConsult
	}
	return map[bool][]string{false: nodes}[n.hasAgent], nil
}

func (n oneNode) NodesWithNoAgentAnywhere(_ context.Context, nodes []string) ([]string, error) {
	if n.mayNotLook {
		return nil, errors.New("forbidden")
	}
	return map[bool][]string{false: nodes}[n.hasAgent || n.hasAgentElsewhere], nil
}

func TestKubeletNeverStandsInForASilentAgent(t *testing.T) {
	const (
		expired = `{"version": 1, "state": "OK", "validUntil": "2020-01-01T00:00:00Z"}`
		current = `{"version": 1, "state": "OK", "validUntil": "2999-01-01T00:00:00Z"}`
	)
	for name, c := range map[string]struct {
		node        oneNode
		usesKubelet bool
	}{
		"nothing is installed":                {oneNode{}, true},
		"nor may the user look for agents":    {oneNode{mayNotLook: true}, true},
		"an agent was removed long ago":       {oneNode{annotation: expired}, true},
		"the user wants kubelet":              {oneNode{source: cluster.KubeletSource, hasAgent: true, annotation: current}, true},
		"the user wants only agents":          {oneNode{source: cluster.AgentSource}, false},
		"the user may not get nodes/proxy":    {oneNode{mayNotProxy: true}, false},
		"an agent has yet to publish":         {oneNode{hasAgent: true}, false},
		"an agent is silent":                  {oneNode{hasAgent: true, annotation: expired}, false},
		"one is silent in another namespace":  {oneNode{hasAgentElsewhere: true, annotation: expired}, false},
		"one may be, and there is no telling": {oneNode{mayNotLook: true, annotation: expired}, false},
		"one publishes from somewhere":        {oneNode{annotation: current}, false},
	} {
		gatherer := NewGatherer(c.node)
		gatherer.findRoutes(t.Context(), []string{"node"}, true)
		if got := gatherer.UsesKubelet("node"); got != c.usesKubelet {
			t.Errorf("%s: kubelet is used: %t", name, got)
		}
	}
}
