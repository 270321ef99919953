// Package fakecluster is a model of a cluster with one workload, for the tests of whole commands. It has an API server,
// controllers, kubelets, kernels and agents, and keeps a ledger of what the user's requests have done.
//
// It takes only formats from the product, and no logic. It starts no goroutine, and moves on with the clock whenever it is
// asked, so under testing/synctest a run takes no real time.
package fakecluster

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// Namespace has the workload.
	Namespace = "shop"
	// Name is the workload's.
	Name = "web"
	// Mi is a mebibyte.
	Mi = 1 << 20

	tick = 250 * time.Millisecond
)

// Size is a container's requests and limits, in millicores and bytes. Zero is not set.
type Size struct{ CPURequest, CPULimit, MemoryRequest, MemoryLimit int64 }

// Kind is the kind of the workload.
type Kind string

// The kinds. Bare pods have no controller.
const (
	Deployment  Kind = "Deployment"
	StatefulSet Kind = "StatefulSet"
	DaemonSet   Kind = "DaemonSet"
	Job         Kind = "Job"
	Bare        Kind = "Pod"
)

// Rights is what the user may do. Each includes those before it.
type Rights int

// The rights.
const (
	Viewer Rights = iota
	// Tenant has the role edit, with the right to resize.
	Tenant
	// Diagnoser also has the Role actuary-diagnose.
	Diagnoser
	// Admin may do all but get nodes/proxy.
	Admin
)

// Node is a node, whose agent may be dead.
type Node struct {
	Name string
	// CPU is what is allocatable, and Filler what a pod of no priority in another namespace takes of that.
	CPU, Filler int64
	IsAgentDead bool
}

// Workload is what the pods are made from.
type Workload struct {
	Kind     Kind
	Replicas int
	// Template has the size of each container. Paused, if set, is the template of a Deployment whose ReplicaSet is behind.
	Template, Paused []Size
	// RestartsToResize is the resizePolicy of every container.
	RestartsToResize bool
	// Startup is how long a container takes to be Ready, and Usage what it then uses.
	Startup time.Duration
	Usage   int64
	// NewPodsHang says that no replacement becomes Ready.
	NewPodsHang bool
	Priority    int32
}

// Cluster is the model. Set its fields and call Start. After that, change it only in Do or in an event.
type Cluster struct {
	// Minor is the release of Kubernetes, such as 37.
	Minor       int
	Rights      Rights
	IsInstalled bool
	Nodes       []*Node
	Workload    Workload
	Pods        []*Pod
	// MinAvailable is that of a PodDisruptionBudget, MemoryQuota a ResourceQuota on limits, and DefaultMemory a
	// LimitRange's default limit. Zero is none.
	MinAvailable               int
	MemoryQuota, DefaultMemory int64
	Faults                     []*Fault
	Ledger                     Ledger

	mu      sync.Mutex
	now     time.Time
	events  []event
	version int
	made    int
}

type event struct {
	at time.Time
	do func()
}

// Ledger is what the user's requests have done.
type Ledger struct {
	// Requests has "METHOD PATH" for each, with " dry" after that of a dry run.
	Requests []string
	Writes   []Write
	// Evicted and Restarted have the UIDs of pods.
	Evicted, Restarted []string
	// Harms has what no command may do. Forced has what only --force allows.
	Harms, Forced []string
}

// Write is a resize that was stored.
type Write struct {
	Pod      *Pod
	From, To []Size
}

// Start makes the workload's pods, at a size that may differ from the template's. They have run for an hour.
func (c *Cluster) Start(sizes []Size) {
	c.now = time.Now()
	for i := range c.Workload.Replicas {
		pod := c.newPod(sizes, c.Nodes[i%len(c.Nodes)])
		for _, container := range pod.Containers {
			container.startedAt = c.now.Add(-time.Hour)
		}
		pod.changedAt = c.now.Add(-time.Hour)
	}
}

// Do brings the model up to date, and calls change. The agents see the result at once.
func (c *Cluster) Do(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUp()
	change()
	c.publish()
}

// After has something happen later.
func (c *Cluster) After(delay time.Duration, do func()) {
	c.events = append(c.events, event{at: c.now.Add(delay), do: do})
}

// Calm ends all faults of the API server, and drops what was still to happen.
func (c *Cluster) Calm() {
	c.Faults = nil
	c.events = nil
}

func (c *Cluster) catchUp() {
	for now := time.Now(); !c.now.Add(tick).After(now); {
		c.now = c.now.Add(tick)
		for i := 0; i < len(c.events); i++ {
			if due := c.events[i]; !due.at.After(c.now) {
				c.events = slices.Delete(c.events, i, i+1)
				i--
				due.do()
			}
		}
		c.runController()
		for _, pod := range c.Pods {
			c.runKubelet(pod)
		}
		c.publish()
	}
}

// publish has the agents write their conditions, and gives each pod that has changed a new resource version.
func (c *Cluster) publish() {
	for _, pod := range c.Pods {
		c.runAgent(pod)
		if shown := c.stateOf(pod); shown != pod.shown {
			c.version++
			pod.shown = shown
			pod.version = c.version
		}
	}
}

func (c *Cluster) harm(format string, args ...any) {
	c.Ledger.Harms = append(c.Ledger.Harms, fmt.Sprintf(format, args...))
}

// runController replaces a pod that has gone, if admission lets it. A Job gives up, as with a backoffLimit of 0.
func (c *Cluster) runController() {
	if c.Workload.Kind == Bare || c.Workload.Kind == Job || len(c.Pods) >= c.Workload.Replicas {
		return
	}
	sizes, err := c.admit(c.Workload.Template, nil)
	if node := c.placeFor(sizes, nil); err == nil && node != nil {
		c.newPod(sizes, node).IsUnready = c.Workload.NewPodsHang
	}
}

// admit is the API server's defaulting and admission, for a new pod or for the resize of one.
func (c *Cluster) admit(sizes []Size, resized *Pod) ([]Size, error) {
	sizes = slices.Clone(sizes)
	var total int64
	for i := range sizes {
		size := &sizes[i]
		if size.MemoryLimit == 0 {
			size.MemoryLimit = c.DefaultMemory
		}
		if size.CPURequest == 0 {
			size.CPURequest = size.CPULimit
		}
		if size.MemoryRequest == 0 {
			size.MemoryRequest = size.MemoryLimit
		}
		if (size.CPULimit > 0 && size.CPURequest > size.CPULimit) || (size.MemoryLimit > 0 && size.MemoryRequest > size.MemoryLimit) {
			return nil, invalid("a request must be less than or equal to its limit")
		}
		total += size.MemoryLimit
	}
	if resized != nil && isGuaranteed(sizes) != isGuaranteed(resized.Spec) {
		return nil, invalid("the QoS class is immutable")
	}
	var used, own int64
	for _, pod := range c.Pods {
		for _, size := range pod.Spec {
			used += size.MemoryLimit
			if pod == resized {
				own += size.MemoryLimit
			}
		}
	}
	if c.MemoryQuota > 0 && total > own && used-own+total > c.MemoryQuota {
		return nil, forbidden("exceeded quota")
	}
	return sizes, nil
}

func isGuaranteed(sizes []Size) bool {
	return !slices.ContainsFunc(sizes, func(size Size) bool {
		return size.CPULimit == 0 || size.MemoryLimit == 0 || size.CPURequest != size.CPULimit || size.MemoryRequest != size.MemoryLimit
	})
}

func cpuOf(sizes []Size) (total int64) {
	for _, size := range sizes {
		total += size.CPURequest
	}
	return total
}

// freeOn returns the CPU that a node has for one pod, which may be on it already.
func (c *Cluster) freeOn(node *Node, own *Pod) int64 {
	free := node.CPU - node.Filler
	for _, pod := range c.Pods {
		if pod.Node == node && pod != own {
			free -= cpuOf(pod.allocated)
		}
	}
	return free
}

func (c *Cluster) placeFor(sizes []Size, leaving *Pod) *Node {
	for _, node := range c.Nodes {
		if cpuOf(sizes) <= c.freeOn(node, leaving) {
			return node
		}
	}
	return nil
}

// Delete removes a pod.
func (c *Cluster) Delete(pod *Pod) {
	c.Pods = slices.DeleteFunc(c.Pods, func(other *Pod) bool { return other == pod })
}

func (c *Cluster) readyPods() (count int) {
	for _, pod := range c.Pods {
		if c.IsReady(pod) {
			count++
		}
	}
	return count
}

// noteDisruption judges a request that takes a pod down, by how the workload stands when it arrives.
func (c *Cluster) noteDisruption(pod *Pod) {
	isGoingDown := func(other *Pod) bool { return other != pod && c.Workload.RestartsToResize && other.isAboutToChange() }
	switch {
	case !c.IsReady(pod):
	case c.MinAvailable > 0 && c.readyPods() <= c.MinAvailable:
		c.harm("%s was taken down against its budget", pod.Name)
	case c.Workload.Kind != Bare && (c.readyPods() < len(c.Pods) || slices.ContainsFunc(c.Pods, isGoingDown)):
		c.harm("%s was taken down while another pod was not Ready", pod.Name)
	case (c.Workload.Kind == Deployment || c.Workload.Kind == StatefulSet || c.Workload.Kind == DaemonSet) && len(c.Pods) < c.Workload.Replicas:
		c.harm("%s was taken down while another pod was missing", pod.Name)
	}
}
