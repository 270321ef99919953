package predict

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// File is a cgroup file, as the kernel prints it.
type File struct {
	// Container is empty for the pod's cgroup.
	Container string `json:"container,omitempty"`
	Name      string `json:"name"`
	Now       string `json:"now"`
	// Will has the value after the resize. It has each possible one where the node does not show which it will be.
	Will []string `json:"will"`
}

// Changes reports whether the file may get another value.
func (f File) Changes() bool { return !slices.Equal(f.Will, []string{f.Now}) }

const unlimited = "max"

func number(text string) (int64, bool) {
	parsed, err := strconv.ParseInt(text, 10, 64)
	return parsed, err == nil
}

// bandwidth reads cpu.max. The quota is 0 for none.
func bandwidth(text string) (quota, period cgroup.Microseconds) {
	quotaText, periodText, _ := strings.Cut(text, " ")
	parsedQuota, _ := number(quotaText)
	parsedPeriod, _ := number(periodText)
	return cgroup.Microseconds(parsedQuota), cgroup.Microseconds(parsedPeriod)
}

// files returns what the resize writes. An update of a container writes all its files, whichever resource it is for.
func (r *resize) files() []File {
	if r.entry == nil || r.Report.NodeInfo.PageSize <= 0 {
		return nil
	}
	var files []File
	add := func(container, name, now string, will []string) {
		if now != "" && len(will) > 0 {
			files = append(files, File{Container: container, Name: name, Now: now, Will: slices.Compact(will)})
		}
	}
	for _, c := range r.containers {
		if group := c.cgroup; group != nil && c.changes() {
			add(c.Name, "cpu.weight", group.CPUWeight, r.weights(c))
			add(c.Name, "cpu.max", group.CPUMax, r.cpuMax(group, c.was.Limits.CPU, c.will.Limits.CPU, r.runtimeRounds(c)))
			add(c.Name, "memory.max", group.MemoryMax, r.inPages(c.will.Limits.Memory))
			add(c.Name, "memory.high", group.MemoryHigh, r.memoryHigh(c))
			add(c.Name, "memory.low", group.MemoryLow, r.protection(group.MemoryLow, c))
			add(c.Name, "memory.min", group.MemoryMin, r.protection(group.MemoryMin, c))
		}
	}
	group := r.entry.Cgroup
	was := r.podLimits(r.was)
	will := r.podLimits(r.will)
	if group != nil && r.writesPod(container.changesCPU) {
		add("", "cpu.weight", group.CPUWeight, r.podWeight(group))
		add("", "cpu.max", group.CPUMax, r.cpuMax(group, was.CPU, will.CPU, r.kubeletRounds()))
	}
	if group != nil && r.writesPod(container.changesMemory) {
		add("", "memory.max", group.MemoryMax, r.inPages(will.Memory))
	}
	return files
}

func (r *resize) weights(c container) []string {
	request, hasRequest := c.will.Requests.CPU.Get()
	if !hasRequest {
		return nil
	}
	var weights []string
	for _, rule := range r.weightRulesOf(c) {
		weights = append(weights, fmt.Sprint(int64(rule.Weight(kubelet.Shares(request)))))
	}
	return weights
}

// weightRulesOf goes by the weight that a container has now, or where that shows no rule, by the node's other containers.
func (r *resize) weightRulesOf(c container) []kubelet.WeightRule {
	if own := rulesShown(c.was, c.cgroup); len(own) == 1 {
		return own
	}
	shown := map[kubelet.WeightRule]bool{}
	eachCgroup(r.Report, func(other *report.Container, group *report.Cgroup) {
		if its := rulesShown(other.Allocated, group); len(its) == 1 {
			shown[its[0]] = true
		}
	})
	return slices.DeleteFunc(weightRules(), func(rule kubelet.WeightRule) bool { return len(shown) > 0 && !shown[rule] })
}

func weightRules() []kubelet.WeightRule {
	return []kubelet.WeightRule{kubelet.Linear, kubelet.Quadratic}
}

func rulesShown(size actuals.Resources, group *report.Cgroup) []kubelet.WeightRule {
	request, hasRequest := size.Requests.CPU.Get()
	weight, _ := number(group.CPUWeight)
	return slices.DeleteFunc(weightRules(), func(rule kubelet.WeightRule) bool {
		return !hasRequest || rule.Weight(kubelet.Shares(request)) != cgroup.Weight(weight)
	})
}

func (r *resize) podWeight(group *report.Cgroup) []string {
	request, _ := r.will.Pod.Requests.CPU.Get()
	if weight, _ := number(group.CPUWeight); kubelet.KeepsPodWeight(cgroup.Weight(weight), request) {
		return []string{group.CPUWeight}
	}
	return []string{fmt.Sprint(int64(kubelet.Linear.Weight(kubelet.Shares(request))))}
}

// runtimeRounds says whether a container's quota will be as systemd stores it. crun keeps the exact one in its leaf. runc
// has written the rounded one since before it had the quadratic rule, and an older one races with systemd.
func (r *resize) runtimeRounds(c container) Fact {
	switch {
	case c.cgroup.HasLeaf:
		return No
	case slices.Equal(r.weightRulesOf(c), []kubelet.WeightRule{kubelet.Quadratic}):
		return Yes
	default:
		return NotKnown
	}
}

func (r *resize) kubeletRounds() Fact {
	if r.version().Has(kubelet.WritesSystemdQuota) {
		return Yes
	}
	return NotKnown
}

func (r *resize) cpuMax(group *report.Cgroup, was, will actuals.Value[actuals.Millicores], rounds Fact) []string {
	limit, isLimited := will.Get()
	held, period := bandwidth(group.CPUMax)
	// A limit that is not in the kernel now is lifted on purpose, as for exclusive CPUs or with cpuCFSQuota: false.
	if !isLimited || (held == 0 && kubelet.IsLimit(was)) {
		return []string{group.CPUMax}
	}
	var values []string
	if held == 0 {
		// Only a cgroup with a quota shows that kubelet sets any, and with which period.
		values = []string{group.CPUMax}
		eachCgroup(r.Report, func(_ *report.Container, other *report.Cgroup) {
			if quota, itsPeriod := bandwidth(other.CPUMax); quota > 0 {
				values = nil
				period = itsPeriod
			}
		})
	}
	if period == 0 {
		return nil
	}
	if cgroup.Driver(r.Report.NodeInfo.CgroupDriver) != cgroup.Systemd {
		rounds = No
	}
	exact := kubelet.Quota(limit, period)
	// kubelet does not write a quota that is there already.
	if rounds != Yes || held == exact {
		values = append(values, fmt.Sprintf("%d %d", exact, period))
	}
	if rounds != No {
		values = append(values, fmt.Sprintf("%d %d", kubelet.SystemdQuota(exact, period), period))
	}
	return values
}

func (r *resize) inPages(value actuals.Value[actuals.Bytes]) []string {
	amount, isLimited := value.Get()
	if !isLimited {
		return []string{unlimited}
	}
	page := r.Report.NodeInfo.PageSize
	return []string{fmt.Sprint(int64(amount / page * page))}
}

// protection predicts memory.low or memory.min, where MemoryQoS keeps the request in it.
func (r *resize) protection(now string, c container) []string {
	if held, _ := number(now); held == 0 {
		return nil
	}
	return r.inPages(c.will.Requests.Memory)
}

// memoryHigh is only predicted for a container with a limit, on a node whose containers show kubelet's factor.
func (r *resize) memoryHigh(c container) []string {
	request, _ := c.will.Requests.Memory.Get()
	limit, isLimited := c.will.Limits.Memory.Get()
	page := r.Report.NodeInfo.PageSize
	factor := r.throttlingFactor(page)
	if !isLimited || factor == 0 || r.After.Spec.Resources != nil {
		return nil
	}
	high, isSet := kubelet.MemoryRange{Request: request, Limit: limit, PageSize: page}.High(factor).Get()
	switch {
	case isSet:
		return []string{fmt.Sprint(int64(high))}
	case c.restarts:
		return []string{unlimited}
	default:
		return []string{c.cgroup.MemoryHigh}
	}
}

// throttlingFactor returns the one that most of the node's containers show, or 0 if none shows any.
func (r *resize) throttlingFactor(page actuals.Bytes) (commonest kubelet.ThrottlingFactor) {
	const decimals = 2
	counts := map[kubelet.ThrottlingFactor]int{}
	eachCgroup(r.Report, func(other *report.Container, group *report.Cgroup) {
		high, _ := number(group.MemoryHigh)
		request, _ := other.Allocated.Requests.Memory.Get()
		limit, _ := other.Allocated.Limits.Memory.Get()
		sizes := kubelet.MemoryRange{Request: request, Limit: limit, PageSize: page}
		if factor, isShown := sizes.FactorOf(actuals.Bytes(high), decimals); isShown {
			counts[factor]++
			if counts[factor] > counts[commonest] {
				commonest = factor
			}
		}
	})
	return commonest
}
