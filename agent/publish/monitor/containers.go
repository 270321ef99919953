package monitor

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/track"
)

// collectContainers gives what the kernel enforces on each container that was checked. A value that is not set has no
// series, as in kube-state-metrics, whose series of the spec these can be set against.
func collectContainers(g gauges, r *track.Result) {
	for _, pod := range r.Pods {
		// An orphan can have the name of a pod that is there.
		if pod.Observed.Object == nil {
			continue
		}
		for i := range pod.Containers {
			if container := &pod.Containers[i]; container.Checked {
				labels := prometheus.Labels{"namespace": pod.Namespace, "pod": pod.Name, "container": container.Name}
				g.addValues("container_requests", "The request that a container holds.", container.Actual.Requests, labels)
				g.addValues("container_limits", "The lowest limit from a container's cgroup up to the root.", container.Actual.Limits, labels)
			}
		}
	}
}

func (g gauges) addValues(name, help string, values actuals.Values, labels prometheus.Labels) {
	if cpu, isSet := values.CPU.Get(); isSet {
		g.add(name+"_cpu_cores", help, cores(cpu), labels)
	}
	if memory, isSet := values.Memory.Get(); isSet {
		g.add(name+"_memory_bytes", help, bytes(memory), labels)
	}
}
