package kubelet

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// obstacles has the words by which kubelet 1.33 to 1.38 and the runtimes refuse a resize. The first that matches counts.
// They are in pkg/kubelet, at allocation/handlers.go, lifecycle/predicate.go, eviction/helpers.go, nodeshutdown and
// kuberuntime/kuberuntime_manager.go: https://github.com/kubernetes/kubernetes/tree/v1.37.2/pkg/kubelet
var obstacles = []struct {
	obstacle Code
	words    []string
}{
	{NodeLacksRoom, []string{"Node didn't have enough"}},
	{NodeUnderPressure, []string{"The node had condition"}},
	{NodeShuttingDown, []string{"the node is shutting down"}},
	{NodeNoLongerMatches, []string{"Predicate NodeAffinity failed", "Predicate TaintToleration failed"}},
	{StaticManagerPolicy, []string{"alongside CPU Manager", "alongside Memory Manager", "allocation mode is"}},
	{ContainerHasSwap, []string{"containers with swap", "its LimitedSwap allocation"}},
	// After kubelet's own words come those of CRI-O, runc and crun, which can test the usage too.
	{UsageAboveLimit, []string{"below current usage", "less than current memory usage", "current usage is", "<= usage", "lower than its current usage"}},
	{UsageNotMeasured, []string{"missing pod memory usage", "missing container", "unable to read memory usage"}},
	// kubelet passes on what the runtime answers, as a gRPC status.
	{RuntimeCannotResize, []string{"code = Unimplemented", "not implemented"}},
	{RuntimeRefused, []string{"rpc error"}},
	{ResizeUnsupported, []string{"is not supported", "Scaling is disabled", "resize is disabled", "requires node features"}},
}

// Obstacle says why kubelet has not made a resize. It is empty for a nil Step, and where kubelet's message does not say.
func (s *Step) Obstacle() Code {
	if s == nil {
		return ""
	}
	for _, row := range obstacles {
		if slices.ContainsFunc(row.words, func(words string) bool { return strings.Contains(s.Message, words) }) {
			return row.obstacle
		}
	}
	return ""
}

// Shortage is what a resize asks for of one resource, and what kubelet found free, in millicores or bytes.
type Shortage struct {
	Resource        corev1.ResourceName
	Requested, Free int64
}

// Of returns the amount of the resource that is short.
func (s Shortage) Of(amounts actuals.Amounts) int64 {
	if s.Resource == corev1.ResourceMemory {
		return int64(amounts.Memory)
	}
	return int64(amounts.CPU)
}

// An infeasible resize has no "used".
var shortagePattern = regexp.MustCompile(`enough \w+: (cpu|memory), requested: (\d{1,18}), (?:used: (\d{1,18}), )?capacity: (\d{1,18})`)

// Shortage returns kubelet's figures for the obstacle NodeLacksRoom, and reports false if it gave none for CPU or memory.
func (s *Step) Shortage() (Shortage, bool) {
	match := shortagePattern.FindStringSubmatch(s.Message)
	if match == nil {
		return Shortage{}, false
	}
	number := func(group int) int64 {
		n, _ := strconv.ParseInt(match[group], 10, 64)
		return n
	}
	return Shortage{Resource: corev1.ResourceName(match[1]), Requested: number(2), Free: max(number(4)-number(3), 0)}, true
}
