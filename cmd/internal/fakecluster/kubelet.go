package fakecluster

import (
	"fmt"
	"slices"
	"time"
)

const (
	pageSize = 4096
	// kubeletLag is how long kubelet takes for each stage of a resize, and downtime how long a restart takes.
	kubeletLag = 500 * time.Millisecond
	downtime   = time.Second
)

// Pod is one of the workload's pods, with its cgroups.
type Pod struct {
	Name, UID  string
	Node       *Node
	Spec       []Size
	Containers []*Container
	// MemoryMax is that of the pod's own cgroup. Zero is no limit.
	MemoryMax int64
	// IsUnready fails its readiness probe, and LosesUpdates has its runtime report updates that it does not make.
	IsUnready, LosesUpdates bool

	systemdsMemoryMax    int64
	generation, observed int64
	changedAt            time.Time
	allocated            []Size
	isDeferred           bool
	isBlocked            bool
	condition            condition
	shown                state
	version              int
}

// Container is a container and its cgroup.
type Container struct {
	Name string
	// MemoryMax and CPUMax are what the kernel has, in bytes and millicores. Zero is no limit.
	MemoryMax, CPUMax int64
	// MemoryWriter names a known writer of MemoryMax.
	MemoryWriter string
	// Usage is the memory that it needs. With less, it crash-loops.
	Usage int64

	actuated  Size
	restarts  int32
	startedAt time.Time
}

// state is all that a Pod object shows and that can change.
type state struct {
	generation, observed                     int64
	isReady, isDeferred, isBlocked, isMoving bool
	running, restarts                        int32
	condition                                condition
}

func (c *Cluster) stateOf(pod *Pod) state {
	s := state{
		generation: pod.generation, observed: pod.observed, isReady: c.IsReady(pod), isDeferred: pod.isDeferred, isBlocked: pod.isBlocked,
		isMoving: pod.isActuating(), condition: pod.condition,
	}
	for _, container := range pod.Containers {
		s.restarts += container.restarts
		if c.isRunning(container) {
			s.running++
		}
	}
	return s
}

func (c *Cluster) newPod(sizes []Size, node *Node) *Pod {
	pod := &Pod{
		Name: fmt.Sprint(Name, "-", c.made), UID: fmt.Sprint("uid-", c.made), Node: node, Spec: slices.Clone(sizes), allocated: slices.Clone(sizes),
		MemoryMax: podMemory(sizes), systemdsMemoryMax: podMemory(sizes), generation: 1, observed: 1, changedAt: c.now,
	}
	for i, size := range sizes {
		container := &Container{Name: containerName(i), Usage: c.Workload.Usage, startedAt: c.now.Add(downtime)}
		container.actuated = size
		container.write(size)
		pod.Containers = append(pod.Containers, container)
	}
	c.made++
	c.Pods = append(c.Pods, pod)
	return pod
}

func containerName(index int) string { return []string{"app", "proxy"}[index] }

func inPages(bytes int64) int64 { return bytes / pageSize * pageSize }

func podMemory(sizes []Size) (total int64) {
	for _, size := range sizes {
		if size.MemoryLimit == 0 {
			return 0
		}
		total += size.MemoryLimit
	}
	return inPages(total)
}

func exceeds(usage, limit int64) bool { return limit > 0 && usage > limit }

func (c *Container) write(size Size) {
	c.MemoryMax = inPages(size.MemoryLimit)
	c.CPUMax = size.CPULimit
	c.MemoryWriter = ""
}

func (c *Cluster) isRunning(container *Container) bool {
	return !container.startedAt.After(c.now) && !exceeds(container.Usage, container.MemoryMax)
}

// IsReady reports whether a pod is Ready.
func (c *Cluster) IsReady(pod *Pod) bool {
	isStarting := func(container *Container) bool {
		return !c.isRunning(container) || c.now.Sub(container.startedAt) < c.Workload.Startup
	}
	return !pod.IsUnready && !slices.ContainsFunc(pod.Containers, isStarting)
}

func (p *Pod) isActuating() bool {
	return !slices.EqualFunc(p.Containers, p.allocated, func(container *Container, size Size) bool { return container.actuated == size })
}

// isAboutToChange reports whether kubelet has yet to give the containers the spec.
func (p *Pod) isAboutToChange() bool { return p.isActuating() || !slices.Equal(p.Spec, p.allocated) }

// IsSettled reports whether kubelet calls the pod's spec done.
func (p *Pod) IsSettled() bool { return p.observed == p.generation && !p.isAboutToChange() }

// IsEnforced reports whether the pod runs, and the kernel has its spec.
func (c *Cluster) IsEnforced(pod *Pod) bool {
	return pod.IsSettled() && len(c.wrongValues(pod)) == 0 && !slices.ContainsFunc(pod.Containers, func(container *Container) bool { return !c.isRunning(container) })
}

// Resize gives a pod a new spec, as another writer would.
func (c *Cluster) Resize(pod *Pod, sizes []Size) {
	if !slices.Equal(pod.Spec, sizes) {
		pod.Spec = sizes
		pod.generation++
		pod.changedAt = c.now
	}
}

func (c *Cluster) runKubelet(pod *Pod) {
	switch age := c.now.Sub(pod.changedAt); {
	case age < kubeletLag:
	case pod.observed < pod.generation || pod.isDeferred:
		c.allocate(pod)
	case age >= 2*kubeletLag && pod.isActuating():
		c.actuate(pod)
	}
}

func (c *Cluster) allocate(pod *Pod) {
	pod.observed = pod.generation
	pod.isBlocked = false
	lack := cpuOf(pod.Spec) - c.freeOn(pod.Node, pod)
	pod.isDeferred = lack > 0 && !slices.Equal(pod.Spec, pod.allocated)
	const firstToPreempt = 38
	preempts := c.Minor >= firstToPreempt && c.Workload.Priority > 0 && lack <= pod.Node.Filler
	switch {
	case !pod.isDeferred:
		pod.allocated = slices.Clone(pod.Spec)
	case preempts && c.now.Sub(pod.changedAt) > 5*time.Second:
		pod.Node.Filler = 0
		c.Ledger.Forced = append(c.Ledger.Forced, "another pod was evicted for "+pod.Name)
	}
}

// actuate checks usage only where a limit is below the one that kubelet wrote last. It then has all values written.
func (c *Cluster) actuate(pod *Pod) {
	var changesMemory, changesCPU bool
	for i, container := range pod.Containers {
		was, will := container.actuated.MemoryLimit, pod.allocated[i].MemoryLimit
		changesMemory = changesMemory || was != will
		changesCPU = changesCPU || container.actuated.CPULimit != pod.allocated[i].CPULimit
		isLowered := will > 0 && (was == 0 || will < was)
		if pod.isBlocked = isLowered && !c.Workload.RestartsToResize && c.isRunning(container) && container.Usage >= will; pod.isBlocked {
			return
		}
	}
	var usage int64
	for i, container := range pod.Containers {
		if container.actuated != pod.allocated[i] {
			c.update(pod, container, pod.allocated[i])
		}
		if c.isRunning(container) {
			usage += container.Usage
		}
	}
	// kubelet writes no value that the kernel has already. systemd applies its own copy of all whenever it gets one.
	isMemoryWritten := (changesMemory || c.Workload.RestartsToResize) && podMemory(pod.allocated) != pod.MemoryMax
	if isMemoryWritten {
		pod.systemdsMemoryMax = podMemory(pod.allocated)
	}
	if isMemoryWritten || changesCPU {
		pod.MemoryMax = pod.systemdsMemoryMax
	}
	if exceeds(usage, pod.MemoryMax) {
		c.harm("%s was OOM-killed by its pod's cgroup", pod.Name)
	}
}

func (c *Cluster) update(pod *Pod, container *Container, size Size) {
	wasRunning := c.isRunning(container)
	wasLimit := container.actuated.MemoryLimit
	container.actuated = size
	restarts := c.Workload.RestartsToResize || !wasRunning
	if pod.LosesUpdates && !restarts {
		return
	}
	if container.MemoryWriter != "" && wasRunning {
		c.Ledger.Forced = append(c.Ledger.Forced, "a known writer's value was undone in "+pod.Name)
	}
	// A container that restarts at a limit that the user has chosen is stopped first. Only a user who can see its usage can know that it will not start.
	isUnforeseeable := restarts && container.MemoryMax <= inPages(wasLimit) && (!c.IsInstalled || c.Rights < Diagnoser)
	container.write(size)
	if wasRunning && !isUnforeseeable && exceeds(container.Usage, container.MemoryMax) {
		c.harm("%s of %s was OOM-killed", container.Name, pod.Name)
	}
	if restarts {
		container.restarts++
		container.startedAt = c.now.Add(downtime)
	}
	if restarts && wasRunning {
		c.Ledger.Restarted = append(c.Ledger.Restarted, pod.UID)
	}
}
