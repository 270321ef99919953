package verify

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// fillAPILayers starts the pod's entry in the report with all that does not come from the kernel.
func (p *podCheck) fillAPILayers() {
	p.entry = report.Pod{Namespace: p.pod.Namespace, Name: p.pod.Name, UID: p.pod.UID, Labels: p.pod.Labels, Phase: string(p.pod.Status.Phase)}
	p.entry.Spec, p.entry.Allocated = p.expected.spec.Pod, p.expected.allocated.Pod
	p.entry.Status = kubelet.ResourcesOf(p.pod.Status.Resources)
	p.entry.Actual.Requests = p.entry.Allocated.Requests
	for _, c := range p.containers {
		c.entry = report.Container{
			Name: c.Name, Kind: c.Kind, ID: c.ID(), Running: c.IsRunning() && !c.exited && !kubelet.IsFinished(p.pod),
			Restarts: c.Status.RestartCount, OOMKilled: wasOOMKilled(c.Status),
		}
		c.entry.Spec, c.entry.Allocated = kubelet.ResourcesOf(&c.Spec), c.allocation()
		c.entry.Status = kubelet.ResourcesOf(c.Status.Resources)
		c.entry.Actual.Requests = c.entry.Allocated.Requests
		if record := c.record(); record != nil {
			c.entry.Runtime = kubelet.FromRecord(*record)
		}
	}
}

func wasOOMKilled(status corev1.ContainerStatus) bool {
	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	return exit != nil && exit.Reason == "OOMKilled"
}

// fillActuals sets what the pod and its containers really get.
func (p *podCheck) fillActuals() {
	var ceiling actuals.Values
	if p.cgroup != nil {
		p.entry.Cgroup, p.entry.Kernel.Limits = describe(p.cgroup.Group), limitsIn(p.cgroup.Group)
		ceiling = p.node.ceiling(p.cgroup)
	}
	// A difference that may be only a race does not show in the figures either.
	trusted := p.confirmed || !p.withheld
	actual := func(layers report.Layers) actuals.Resources {
		if !trusted {
			return layers.Allocated
		}
		resources := actuals.Resources{Requests: layers.Allocated.Requests, Limits: lowerLimits(valuesOr(layers.Kernel.Limits, layers.Allocated.Limits), ceiling)}
		resources.Requests.CPU = cmp.Or(layers.Kernel.Requests.CPU, resources.Requests.CPU)
		return resources
	}
	p.entry.Actual = actual(p.entry.Layers)
	for _, c := range p.containers {
		c.entry.Actual = actual(c.entry.Layers)
	}
}

func valuesOr(values, fallback actuals.Values) actuals.Values {
	return actuals.Values{CPU: cmp.Or(values.CPU, fallback.CPU), Memory: cmp.Or(values.Memory, fallback.Memory)}
}

// addPod completes a checked pod's entry, and counts it in the node's totals.
func (n *nodeCheck) addPod(p *podCheck) {
	holdsResources := !kubelet.IsFinished(p.pod) || p.isPopulated()
	p.entry.Containers = make([]report.Container, 0, len(p.containers))
	for _, c := range p.containers {
		if holdsResources && (c.entry.Running || c.Kind == report.App || c.Kind == report.Sidecar) {
			limits := &p.tally.limits
			countLimit(cpuLimit, limits, &limits.Unlimited.CPU, p, c)
			countLimit(memoryLimit, limits, &limits.Unlimited.Memory, p, c)
		}
		if n.standIn {
			c.entry.Spec, c.entry.Allocated = actuals.Resources{}, actuals.Resources{}
		}
		p.entry.Containers = append(p.entry.Containers, c.entry)
	}
	if n.standIn {
		p.entry.Spec, p.entry.Allocated, p.entry.Actual.Requests = actuals.Resources{}, actuals.Resources{}, actuals.Values{}
		n.addEntry(p.entry, &p.tally)
		return
	}
	totals := &p.entry.Totals
	if !kubelet.IsFinished(p.pod) {
		totals.Spec = kubelet.Requests(p.pod, resourcehelper.PodResourcesOptions{})
		totals.Scheduler = kubelet.SchedulerRequests(p.pod)
	}
	if holdsResources {
		requests := valuesOr(p.entry.Actual.Requests, p.entry.Spec.Requests)
		totals.Actual.CPU, _ = requests.CPU.Get()
		totals.Actual.Memory, _ = requests.Memory.Get()
	}
	p.checkReplacement()
	n.addEntry(p.entry, &p.tally)
}

// addEntry completes a pod's tally, and adds both to the node's.
func (n *nodeCheck) addEntry(entry report.Pod, part *tally) {
	totals := &entry.Totals
	totals.Corrected = totals.Scheduler.Max(totals.Actual)
	totals.Replacement = totals.Replacement.Max(totals.Corrected)
	part.totals = *totals
	part.coverage.Add(&entry)
	n.tally.add(plus, *part)
	n.report.Pods = append(n.report.Pods, entry)
}

// countLimit adds a container to the node's sums of limits. One that has no limit of its own counts as
// unlimited: the limits above it are shared, and summing those would count them once for each container.
func countLimit[T actuals.Unit](kind limitKind[T], limits *actuals.Limits, unlimited *int, p *podCheck, c *containerCheck) {
	allocated := kind.of(c.entry.Allocated.Limits)
	promised, wasPromised := allocated.Get()
	*kind.amount(&limits.Allocated) += promised

	own := cmp.Or(kind.of(c.entry.Kernel.Limits), allocated)
	effective := kind.of(c.entry.Actual.Limits)
	heldByPod := wasPromised && kubelet.IsLimit(kind.of(p.entry.Kernel.Limits))
	if effective.IsUnlimited() || own.IsUnlimited() && !heldByPod && effective != allocated {
		*unlimited++
		return
	}
	enforced, _ := effective.Get()
	*kind.amount(&limits.Enforced) += enforced
}
