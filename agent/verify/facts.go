package verify

import (
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// KnownWriters is the operator's list of what may change cgroups besides kubelet.
type KnownWriters interface {
	// Of returns the name of a writer that may change a field of a pod, or with a nil pod of the node. It is "" if none may.
	Of(pod *corev1.Pod, field report.Field) string
}

// Facts is all about the node that bears on how a pod is judged. While they stay equal, so does the verdict on a pod
// that has not changed.
type Facts struct {
	// Sees says which layers could be read. The kernel does not count if its cgroups are those of another node.
	Sees Seen
	// RuntimeStandsIn says that the pods are made up from the runtime's records, as the API cannot be read.
	RuntimeStandsIn bool
	// KnownWriters may be nil.
	KnownWriters KnownWriters
	// Kubelet and Runtime are zero where they could not be read.
	Kubelet     kubelet.Version
	Runtime     cri.Version
	PageSize    actuals.Bytes
	Allocatable actuals.Amounts

	driver cgroup.Driver
	// above has kubepods, and then each cgroup up to the root.
	above  []cgroup.Group
	config observation.KubeletConfig
	// noticesWithin is as in observation.Reading.
	noticesWithin time.Duration
	// capacity has the node's memory and huge pages.
	capacity corev1.ResourceList
	swap     actuals.Bytes
	learnt
}

// learnt is what only the node's pods show.
type learnt struct {
	// podsNotFound counts the running pods, if the cgroup of none of them was found.
	podsNotFound int
	// weightRules is by runtime handler. hasSureRule says that too many containers show it for them to be wrong.
	weightRules map[string]kubelet.WeightRule
	hasSureRule map[string]bool
	// setsQuotas says that some cgroup has the CPU quota that was allocated, which rules out cpuCFSQuota: false.
	setsQuotas bool
	// limitsSwap says that some container has the swap that LimitedSwap gives it.
	limitsSwap bool

	throttling      kubelet.ThrottlingFactor
	knowsThrottling bool

	reservation      kubelet.Reservation
	knowsReservation bool

	// exclusiveCPUs counts, for each CPU, the containers that have it as an exclusive one.
	exclusiveCPUs map[int]int
}

// Seen says which layers were read.
type Seen struct {
	API, Node, Runtime, Kernel bool
}

// FactsOf returns the facts that an observation states. Learn adds those that its pods show.
func FactsOf(reading *observation.Reading) Facts {
	facts := Facts{
		Sees: Seen{
			API:     reading.Errors[actuals.LayerAPI] == nil,
			Node:    reading.Node != nil,
			Runtime: reading.Errors[actuals.LayerRuntime] == nil,
			Kernel:  reading.Cgroups != nil,
		},
		PageSize:      reading.PageSize,
		Runtime:       reading.Runtime,
		config:        reading.Kubelet,
		noticesWithin: reading.NoticesWithin,
	}
	if tree := reading.Cgroups; tree != nil {
		facts.driver = tree.Driver
		facts.above = tree.Node
	}
	if node := reading.Node; node != nil {
		facts.Kubelet = kubelet.VersionOf(node)
		facts.Allocatable = kubelet.AmountsOf(node.Status.Allocatable)
		facts.capacity = node.Status.Capacity
		if swap := node.Status.NodeInfo.Swap; swap != nil {
			facts.swap = actuals.Bytes(ptr.Deref(swap.Capacity, 0))
		}
	}
	return facts
}

// NodeInfo returns what the node runs.
func (f *Facts) NodeInfo() report.NodeInfo {
	return report.NodeInfo{
		Kubelet: f.Kubelet.String(), KubeletIsNewer: f.Kubelet.IsNewerThanTable(),
		Runtime:      strings.TrimSpace(f.Runtime.Name + " " + f.Runtime.Version),
		CgroupDriver: string(f.driver), Allocatable: f.Allocatable, PageSize: f.PageSize,
	}
}

// Equal reports whether a pod would be judged the same under both.
func (f *Facts) Equal(other *Facts) bool { return reflect.DeepEqual(f, other) }

// Learn returns the facts with what the clues of all pods show.
func (f Facts) Learn(clues Clues) *Facts {
	if clues[Clue{kind: podFound}] == 0 && f.Sees.Kernel {
		f.podsNotFound = clues[Clue{kind: podNotFound}]
		f.Sees.Kernel = f.podsNotFound == 0
	}
	f.setsQuotas = clues[Clue{kind: hasQuota}] > 0
	f.limitsSwap = clues[Clue{kind: hasLimitedSwap}] > 0

	f.weightRules = map[string]kubelet.WeightRule{}
	f.hasSureRule = map[string]bool{}
	f.exclusiveCPUs = map[int]int{}
	for clue, count := range clues {
		switch clue.kind {
		case weightRule:
			const sureLead = 3
			f.weightRules[clue.handler] = clues.weightRuleOf(clue.handler)
			if count-clues[Clue{kind: weightRule, handler: clue.handler, rule: clue.rule.Other()}] >= sureLead {
				f.hasSureRule[clue.handler] = true
			}
		case exclusiveCPU:
			f.exclusiveCPUs[clue.cpu] = count
		}
	}
	if clue, ok := clues.commonest(throttlingFactor); ok {
		f.throttling = clue.factor
		f.knowsThrottling = true
	}
	if clue, ok := clues.commonest(reservationPolicy); ok {
		f.reservation = clue.reservation
		f.knowsReservation = true
	}
	return &f
}
