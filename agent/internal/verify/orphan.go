package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// mirrorGrace is how long kubelet gets to create a static pod's mirror.
const mirrorGrace = 5 * time.Minute

// Unlisted returns the UIDs of the pod cgroups that have processes and no Pod.
func (o *Observation) Unlisted() []string {
	if o.Cgroups == nil || o.Errors[actuals.LayerAPI] != nil {
		return nil
	}
	unlisted := maps.Clone(o.Cgroups.Pods)
	for _, pod := range o.Pods {
		delete(unlisted, kubelet.UID(pod))
	}
	maps.DeleteFunc(unlisted, func(_ string, pod *cgroup.Pod) bool { return pod.Occupancy != cgroup.Populated })
	return slices.Sorted(maps.Keys(unlisted))
}

func (n *nodeCheck) checkOrphans() {
	unlisted := n.Unlisted()
	if len(unlisted) == 0 {
		return
	}
	requests := n.recordedRequests()
	for _, uid := range unlisted {
		n.options.Ledger.keep(uid)
		group, sandbox := n.Cgroups.Pods[uid], n.sandboxes[uid]
		finding := report.Finding{
			Reason: actuals.Orphan, Severity: actuals.Warning,
			Namespace: sandbox.Pod.Namespace, Pod: sandbox.Pod.Name, UID: types.UID(uid),
			Message: fmt.Sprintf("cgroup %s has processes, but the API has no such pod", group.Path),
		}
		if !n.awaitsMirror(uid) && !n.raise(finding, true) {
			continue
		}
		n.addEntry(n.orphanEntry(finding, group, requests[uid]), &tally{})
	}
}

// awaitsMirror reports whether a cgroup is that of a static pod whose mirror may still come.
func (n *nodeCheck) awaitsMirror(uid string) bool {
	sandbox, known := n.sandboxes[uid]
	// kubelet makes a static pod's UID from a hash, so it lacks the dashes of the API server's.
	if !sandbox.IsStatic() && (known || strings.Contains(uid, "-")) {
		return false
	}
	return n.At.Sub(cmp.Or(n.options.Unlisted[uid].Since, sandbox.CreatedAt, n.At)) <= mirrorGrace
}

func (n *nodeCheck) orphanEntry(finding report.Finding, group *cgroup.Pod, recorded cpuValue) report.Pod {
	uid := string(finding.UID)
	entry := report.Pod{
		Namespace: finding.Namespace, Name: finding.Pod, UID: finding.UID,
		Cgroup: describe(group.Group), Containers: []report.Container{},
	}
	entry.Kernel.Limits = limitsIn(group.Group)
	if weight, ok := group.CPUWeight.Get(); ok {
		entry.Kernel.Requests.CPU = requestOf(weight, []kubelet.WeightRule{kubelet.Linear}).value
	}
	// Its memory request went with the Pod, so it counts for the most that it can take, or else for what it had.
	memory, limited := entry.Kernel.Limits.Memory.Get()
	if !limited {
		memory = n.options.Unlisted[uid].Memory
	}
	cpu, _ := cmp.Or(recorded, entry.Kernel.Requests.CPU).Get()
	entry.Actual = actuals.Resources{Requests: actuals.Values{CPU: actuals.Of(cpu), Memory: actuals.Of(memory)}, Limits: n.ceiling(group)}
	entry.Totals.Actual = actuals.Amounts{CPU: cpu, Memory: memory}
	return entry
}

// recordedRequests sums the CPU requests of each pod's running containers, as far as the runtime has them.
func (n *nodeCheck) recordedRequests() map[string]cpuValue {
	sums := map[string]cpuValue{}
	for _, container := range n.containers {
		if container.State != cri.Running || container.Record == nil {
			continue
		}
		total, _ := sums[container.Pod.UID].Get()
		if container.Record.Shares > kubelet.MinShares {
			total += kubelet.Request(container.Record.Shares)
		}
		sums[container.Pod.UID] = actuals.Of(total)
	}
	return sums
}
