package cluster

import (
	"context"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// defaultNodeTimeout is how long an agent or a kubelet gets to answer, unless the user has set a timeout. An agent takes
// milliseconds, and the kubelet of a full node about a second. Where a control plane has no way to its nodes, every call
// takes this long.
const defaultNodeTimeout = 10 * time.Second

// Source says what a node's values are read through.
type Source string

// The sources.
const (
	// BestSource is the agent, or on a node with no agent's pod its kubelet.
	BestSource    Source = ""
	AgentSource   Source = "agent"
	KubeletSource Source = "kubelet"
)

// Asking is how the user wants the nodes asked.
type Asking struct {
	Source Source
	// Progress may be nil. It is called for one node at a time.
	Progress func(Progress)
}

// Progress says how far the asking of some nodes has come.
type Progress struct {
	Done, Total int
	// ThroughKubelet says that the node which has just answered did so through its kubelet.
	ThroughKubelet bool
	// Measuring is set alone, at the start of a wait for the second reading of the CPU. It is the length of that.
	Measuring time.Duration
}

// nodeAccess is what is known about the way to the nodes.
type nodeAccess struct {
	asking  Asking
	timeout time.Duration
	// agents has a *corev1.Pod, and silences a silence, by the name of the node.
	agents, silences sync.Map
	// mayProxy has a bool by the name of the node, or by "" for all.
	mayProxy sync.Map
}

// SetAsking must be called before the first request.
func (c *Cluster) SetAsking(asking Asking) { c.access.asking = asking }

// Asking returns what SetAsking was given.
func (c *Cluster) Asking() Asking { return c.access.asking }

// MayAskKubelet reports whether the user may get nodes/proxy for a node, or with "" for all. Trying would tell too, but a
// refused call to a kubelet is something that audit rules raise an alarm for.
func (c *Cluster) MayAskKubelet(ctx context.Context, node string) (bool, error) {
	if known, isKnown := c.access.mayProxy.Load(node); isKnown {
		return known == true, nil
	}
	may, err := c.May(ctx, authorizationv1.ResourceAttributes{Verb: "get", Resource: "nodes", Subresource: "proxy", Name: node})
	if err == nil {
		c.access.mayProxy.Store(node, may)
	}
	return may, err
}
