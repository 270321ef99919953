package cpu

import (
	"sync"

	"github.com/kube-actuary/actuary/agent/report"
)

// Readings remembers the counters in each node's last report, so that the next one has two readings of each cgroup. The
// zero Readings has none. It is safe for concurrent use.
type Readings struct {
	// byNode has a map[string]pair for each node, by the cgroup's path.
	byNode sync.Map
}

type pair struct{ earlier, later report.CPUReading }

// Complete gives each cgroup in a report its earlier reading. It reports whether the report has any reading at all.
func (r *Readings) Complete(node *report.Report) bool {
	stored, _ := r.byNode.Load(node.Node)
	known, _ := stored.(map[string]pair)
	present := map[string]pair{}
	complete := func(group *report.Cgroup) {
		if group == nil || group.Evidence == nil || group.Evidence.CPU.At.IsZero() {
			return
		}
		readings := known[group.Path]
		// kubelet serves one sample until it has taken the next.
		if now := group.Evidence.CPU; !now.At.Equal(readings.later.At) {
			readings = pair{earlier: readings.later, later: now}
		}
		group.Evidence.EarlierCPU = readings.earlier
		present[group.Path] = readings
	}
	for i := range node.Pods {
		complete(node.Pods[i].Cgroup)
		for j := range node.Pods[i].Containers {
			complete(node.Pods[i].Containers[j].Cgroup)
		}
	}
	r.byNode.Store(node.Node, present)
	return len(present) > 0
}
