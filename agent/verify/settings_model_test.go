package verify_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// This file adds to the model what kubelet derives from a pod's memory. It shares no arithmetic with the product.

const (
	nodeMemory = 1 << 46
	hugePage   = 2 * mi
)

// memoryConfig is kubelet's configuration for memory.
type memoryConfig struct {
	factor float64
	// tiered, hard and soft are the ways to reserve requests.
	tiered, hard, soft bool
	// is138 is for a kubelet that has the soft way, and that limits the swap of a pod with pod-level resources.
	is138 bool
	swap  int64
	// limitsContainersHugePages is false for containerd's default.
	limitsContainersHugePages bool
}

func drawMemoryConfig(t *rapid.T) memoryConfig {
	policy := rapid.IntRange(0, 3).Draw(t, "policy")
	return memoryConfig{
		factor: rapid.SampledFrom([]float64{0, 0.9, 0.9, 0.8, 0.75, 1}).Draw(t, "factor"), tiered: policy == 1, hard: policy == 2,
		soft: policy == 3, is138: policy == 3 || oneIn(t, 2, "1.38"),
		swap: rapid.SampledFrom([]int64{0, 1 << 44}).Draw(t, "swap"), limitsContainersHugePages: oneIn(t, 2, "hugetlb"),
	}
}

// high returns -1 where kubelet sets none.
func (k memoryConfig) high(m machine, request, limit int64) int64 {
	high := int64(math.Floor(float64(request)+float64(limit-request)*k.factor)) / m.pageSize * m.pageSize
	if k.factor == 0 || high <= request {
		return -1
	}
	return high
}

// protect puts a request in a cgroup, and returns the name of the file.
func (k memoryConfig) protect(m machine, p *pod, group *cgroup.Group, request int64) string {
	switch {
	case request == 0 || (!k.tiered && !k.hard && !k.soft):
		return ""
	case k.hard || (k.tiered && p.isGuaranteed()):
		group.MemoryMin = bytes(m.pages(request))
		return "memory.min"
	default:
		group.MemoryLow = bytes(m.pages(request))
		return "memory.low"
	}
}

func (k memoryConfig) limitsSwapOf(p *pod) bool { return k.is138 && p.level != size{} }

// swapOfPod takes a pod's request to cover its containers', as the API server makes sure.
func (k memoryConfig) swapOfPod(p *pod) int64 {
	var ofContainers int64
	for _, c := range p.containers {
		ofContainers += c.allocated.memoryRequest
	}
	return k.swapFor(p, max(p.level.memoryRequest, ofContainers), p.level.memoryLimit)
}

func (k memoryConfig) swapFor(p *pod, request, limit int64) int64 {
	if p.isGuaranteed() || request == limit {
		return 0
	}
	return int64(float64(request) / nodeMemory * float64(k.swap))
}

func hugePagesOf(amount int64) *cgroup.HugePages {
	return &cgroup.HugePages{Max: map[cgroup.Bytes]cgroup.Setting[cgroup.Bytes]{hugePage: bytes(amount)}}
}

// configure gives the settled pods of a reading their memory settings. Each pod's last container has two huge pages.
func (k memoryConfig) configure(m machine, r *reading, pods []*pod) {
	r.Node.Status.Capacity = list(4000, nodeMemory)
	r.Node.Status.Capacity["hugepages-2Mi"] = resource.MustParse("1Gi")
	r.Node.Status.Allocatable = list(4000, nodeMemory)
	r.Node.Status.NodeInfo.Swap = &corev1.NodeSwapStatus{Capacity: &k.swap}
	r.Cgroups.Node[0].SwapMax = bytes(-1)
	if k.is138 {
		r.Node.Status.NodeInfo.KubeletVersion = "v1.38.0"
	}
	for i, p := range pods {
		group := r.Cgroups.Pods[p.uid()]
		_, request := p.requests()
		_, limit := p.limits()
		k.protect(m, p, &group.Group, request)
		if p.level != (size{}) {
			group.MemoryHigh = bytes(k.high(m, request, limit))
		}
		group.SwapMax = bytes(-1)
		if k.limitsSwapOf(p) {
			group.SwapMax = bytes(k.swapOfPod(p) / m.pageSize * m.pageSize)
		}
		group.HugePages = hugePagesOf(2 * hugePage)
		last := &r.objects[i].Spec.Containers[len(r.objects[i].Spec.Containers)-1]
		last.Resources.Requests["hugepages-2Mi"] = resource.MustParse("4Mi")
		last.Resources.Limits["hugepages-2Mi"] = resource.MustParse("4Mi")
		for _, c := range p.containers {
			k.configureContainer(m, r, p, c)
		}
	}
}

func (k memoryConfig) configureContainer(m machine, r *reading, p *pod, c *container) {
	found := r.Cgroups.Pods[p.uid()].Containers[p.id(c)]
	if found == nil {
		return
	}
	group := &found.Group
	own := c.allocated
	unified := map[string]string{"memory.min": "0", "memory.low": "0", "memory.swap.max": "0"}
	if file := k.protect(m, p, group, own.memoryRequest); file != "" {
		unified[file] = fmt.Sprint(own.memoryRequest)
	}
	inheritsLimit := own.memoryLimit == 0 && p.level.memoryLimit != 0
	if high := k.high(m, own.memoryRequest, or(own.memoryLimit, nodeMemory)); high > 0 && !inheritsLimit {
		group.MemoryHigh = bytes(high)
		unified["memory.high"] = fmt.Sprint(high)
	}
	switch allowance := k.swapFor(p, own.memoryRequest, own.memoryLimit); {
	case k.limitsSwapOf(p) && k.swapOfPod(p) == 0:
		// A pod with no swap has none for its containers.
	case k.limitsSwapOf(p) && own.memoryRequest == 0 && own.memoryLimit == 0:
		group.SwapMax = bytes(-1)
		unified["memory.swap.max"] = "max"
	default:
		group.SwapMax = bytes(allowance / m.pageSize * m.pageSize)
		unified["memory.swap.max"] = fmt.Sprint(allowance)
	}
	group.HugePages = hugePagesOf(-1)
	if k.limitsContainersHugePages {
		group.HugePages = hugePagesOf(0)
		if c == p.containers[len(p.containers)-1] {
			group.HugePages = hugePagesOf(2 * hugePage)
		}
	}
	if record := r.recordOf(p.id(c)); record != nil {
		record.Unified = unified
	}
}

func (r *reading) recordOf(id string) *cri.Resources {
	return r.containers[slices.IndexFunc(r.containers, func(c cri.Container) bool { return c.ID == id })].Record
}

// drawConfiguredNode leaves out crun, whose two cgroups the other property tests cover.
func drawConfiguredNode(t *rapid.T) (machine, memoryConfig, []*pod, *reading) {
	m, pods := drawNode(t)
	m.crun = false
	k := drawMemoryConfig(t)
	r := m.observe(pods...)
	k.configure(m, r, pods)
	return m, k, pods, r
}

func TestTheRightMemorySettingsRaiseNoAlarm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, _, _, r := drawConfiguredNode(t)
		if alarms := summary(r.verify(), actuals.Warning); len(alarms) > 0 {
			t.Fatalf("found %q", alarms)
		}
	})
}

func TestAnyOneWrongMemorySettingIsFound(t *testing.T) {
	spoilt := map[report.Field]int{}
	rapid.Check(t, func(t *rapid.T) {
		m, k, pods, r := drawConfiguredNode(t)
		p := rapid.SampledFrom(pods).Draw(t, "pod")
		c := p.containers[len(p.containers)-1]
		name := p.name
		group := &r.Cgroups.Pods[p.uid()].Group
		inContainer := oneIn(t, 2, "in the container")
		if inContainer {
			name += "/" + c.name
			group = &r.Cgroups.Pods[p.uid()].Containers[p.id(c)].Group
		}
		// Without a record, a value that a node with another configuration would have cannot be told from a right one.
		// Nor can a memory.high that is off by a page where a page is a hundredth of the room.
		_, request := p.requests()
		if _, limit := p.limits(); m.noRecords || (limit > 0 && limit-request < 200*m.pageSize) {
			return
		}
		field := spoilMemorySetting(t, m, k, group, inContainer)
		high, isThrottled := group.MemoryHigh.Get()
		limit, isLimited := group.MemoryMax.Get()
		isNearLimit := isThrottled && isLimited && high >= limit-cgroup.Bytes(m.pageSize)
		mayLag := !inContainer && p.generation > 2 && slices.ContainsFunc(p.containers, func(c *container) bool { return c.kind == report.Init })
		if field == "" || (field == report.MemoryHigh && isNearLimit) || (field == report.MemoryRequest && mayLag) {
			return
		}
		spoilt[field]++
		alarms := wrongValues(r.verify())
		if len(alarms) != 1 || !strings.Contains(alarms[0], fmt.Sprintf("Mismatch %s %s", name, field)) {
			t.Fatalf("found %q, want only a mismatch of %s in %s", alarms, field, name)
		}
	})
	if len(spoilt) != 4 {
		t.Errorf("the fields that were spoilt are %v", spoilt)
	}
}

// spoilMemorySetting moves one value by a page, and returns "" if the cgroup has none of the kind that it drew.
func spoilMemorySetting(t *rapid.T, m machine, k memoryConfig, group *cgroup.Group, inContainer bool) report.Field {
	step := cgroup.Bytes(m.pageSize * rapid.SampledFrom([]int64{-1, 1}).Draw(t, "direction"))
	move := func(setting *cgroup.Setting[cgroup.Bytes]) bool {
		value, _ := setting.Get()
		if value > 0 {
			*setting = cgroup.Number(value + step)
		}
		return value > 0
	}
	switch kind := rapid.IntRange(0, 3).Draw(t, "setting"); {
	case kind == 0:
		if !move(&group.MemoryHigh) {
			group.MemoryHigh = bytes(2 * mi)
		}
		return report.MemoryHigh
	case kind == 1 && (move(&group.MemoryMin) || move(&group.MemoryLow)):
		return report.MemoryRequest
	case kind == 2 && k.swap > 0 && inContainer:
		if !move(&group.SwapMax) {
			group.SwapMax = bytes(m.pageSize)
		}
		return report.MemorySwap
	case kind == 3:
		group.HugePages = hugePagesOf(rapid.SampledFrom([]int64{0, hugePage, 3 * hugePage}).Draw(t, "huge pages"))
		return "hugepages-2Mi"
	default:
		return ""
	}
}

// TestAValueThatIsStaleInTheRecordTooIsFound resizes a container's memory, and leaves one setting as it was.
func TestAValueThatIsStaleInTheRecordTooIsFound(t *testing.T) {
	m := usualMachine()
	k := memoryConfig{factor: 0.9, tiered: true, swap: 1 << 44}
	for file, want := range map[string]string{
		"memory.high":     "critical RuntimeMismatch web/c0 memory.high 486Mi 124516Ki",
		"memory.low":      "warning RuntimeMismatch web/c0 memory.request 252Mi 64Mi",
		"memory.swap.max": "critical RuntimeMismatch web/c0 memory.swap 63Mi 16Mi",
	} {
		pods := []*pod{
			m.create(&pod{name: "web", containers: []*container{{kind: report.App, spec: webSize}}}),
			m.create(&pod{name: "other", containers: []*container{{kind: report.App, spec: webSize}}}),
		}
		pods[0].containers[0].spec = size{500, 800, 252 * mi, 512 * mi}
		m.resize(pods[0])
		r := m.observe(pods...)
		k.configure(m, r, pods)

		r.recordOf("web.c0").Unified[file] = r.recordOf("other.c0").Unified[file]
		web := r.Cgroups.Pods["uid-web"].Containers["web.c0"]
		old := r.Cgroups.Pods["uid-other"].Containers["other.c0"]
		switch file {
		case "memory.high":
			web.MemoryHigh = old.MemoryHigh
		case "memory.low":
			web.MemoryLow = old.MemoryLow
		default:
			web.SwapMax = old.SwapMax
		}
		assertVerdict(t, r.verify(), actuals.Drift, want)
	}
}
