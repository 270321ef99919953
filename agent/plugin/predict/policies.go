package predict

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/report"
)

// Fact is a yes or a no that may not be known.
type Fact int

// The values of Fact.
const (
	NotKnown Fact = iota
	No
	Yes
)

// FactOf returns a Fact that is known.
func FactOf(isSo bool) Fact {
	if isSo {
		return Yes
	}
	return No
}

// Policies is the settings of kubelet that make some resizes infeasible. The Node shows none of them.
type Policies struct {
	StaticCPU, StaticMemory, LimitedSwap Fact
}

// PoliciesShown returns what a Node and the cgroups in its agent's report show of the policies. Either may be nil.
func PoliciesShown(node *corev1.Node, checked *report.Report) Policies {
	var policies Policies
	if node != nil && (node.Status.NodeInfo.Swap == nil || ptr.Deref(node.Status.NodeInfo.Swap.Capacity, 0) == 0) {
		policies.LimitedSwap = No
	}
	var running, pinned int
	eachCgroup(checked, func(_ *report.Container, group *report.Cgroup) {
		running++
		if group.CPUs != "" {
			pinned++
		}
		if swap, _ := number(group.SwapMax); swap > 0 {
			policies.LimitedSwap = Yes
		}
	})
	// The static policy gives every container a set of CPUs, also those that share.
	if running > 0 {
		policies.StaticCPU = FactOf(pinned == running)
	}
	return policies
}

// eachCgroup visits the node's containers that have a cgroup. The report may be nil.
func eachCgroup(checked *report.Report, visit func(*report.Container, *report.Cgroup)) {
	if checked == nil {
		return
	}
	for i := range checked.Pods {
		for j := range checked.Pods[i].Containers {
			if container := &checked.Pods[i].Containers[j]; container.Cgroup != nil {
				visit(container, container.Cgroup)
			}
		}
	}
}
