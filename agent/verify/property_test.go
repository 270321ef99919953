package verify_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// TestMain fixes the seed. Pass -rapid.seed or -rapid.checks to explore further.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true", "rapid.shrinktime": "3s"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

func drawMachine(t *rapid.T) machine {
	m := machine{
		driver:    rapid.SampledFrom([]cgroup.Driver{cgroup.Systemd, cgroup.Cgroupfs}).Draw(t, "driver"),
		quadratic: oneIn(t, 2, "quadratic"), roundsQuota: oneIn(t, 2, "roundsQuota"), roundsPodQuota: oneIn(t, 2, "roundsPodQuota"),
		quotaOff: oneIn(t, 8, "quotaOff"), staticCPU: oneIn(t, 4, "staticCPU"), noRecords: oneIn(t, 6, "noRecords"),
		period:   rapid.SampledFrom([]int64{100_000, 100_000, 10_000, 33_333, 1_000_000}).Draw(t, "period"),
		pageSize: rapid.SampledFrom([]int64{4096, 65536}).Draw(t, "pageSize"),
	}
	m.crun = m.driver == cgroup.Systemd && oneIn(t, 3, "crun")
	return m
}

// drawSize keeps which fields like has set, and its QoS class, as a resize must.
func drawSize(t *rapid.T, like size, guaranteed bool) size {
	cpu := rapid.OneOf(rapid.Int64Range(1, 3000), rapid.SampledFrom([]int64{1, 5, 130, 140, 500, 1000, 1500, 2000, 64_000}))
	memory := rapid.Int64Range(4*mi, 8192*mi)
	s := size{cpuRequest: cpu.Draw(t, "cpu"), memoryRequest: memory.Draw(t, "memory")}
	s.cpuLimit = s.cpuRequest
	s.memoryLimit = s.memoryRequest
	if !guaranteed {
		s.cpuLimit += cpu.Draw(t, "more cpu")
		s.memoryLimit += memory.Draw(t, "more memory")
	}
	return size{
		s.cpuRequest * min(like.cpuRequest, 1), s.cpuLimit * min(like.cpuLimit, 1),
		s.memoryRequest * min(like.memoryRequest, 1), s.memoryLimit * min(like.memoryLimit, 1),
	}
}

func drawPod(t *rapid.T, m machine, name string) *pod {
	p := &pod{name: name}
	guaranteed := oneIn(t, 4, "guaranteed")
	kinds := rapid.SliceOfN(rapid.SampledFrom([]report.Kind{report.Init, report.Sidecar}), 0, 2).Draw(t, "init")
	for _, kind := range append(kinds, slices.Repeat([]report.Kind{report.App}, rapid.IntRange(1, 2).Draw(t, "apps"))...) {
		like := size{1, 1, 1, 1}
		if !guaranteed {
			like = rapid.SampledFrom([]size{like, like, {}, {1, 0, 1, 0}, {1, 0, 1, 1}, {0, 0, 1, 1}, {1, 1, 0, 0}}).Draw(t, "shape")
		}
		p.containers = append(p.containers, &container{kind: kind, spec: drawSize(t, like, guaranteed)})
	}
	if !guaranteed && oneIn(t, 5, "pod-level") {
		p.level = drawSize(t, size{1, 1, 1, 1}, false)
	}
	if oneIn(t, 5, "overhead") {
		p.overhead = drawSize(t, size{1, 0, 1, 0}, false)
	}
	return m.create(p)
}

// changeSpec reports false for a pod with exclusive CPUs, whose resize kubelet refuses.
func changeSpec(t *rapid.T, m machine, p *pod) bool {
	guaranteed := p.isGuaranteed()
	if m.staticCPU && guaranteed {
		return false
	}
	p.level = drawSize(t, p.level, false)
	for _, c := range p.containers {
		if c.kind != report.Init && !oneIn(t, 3, "leave") {
			c.spec = drawSize(t, c.spec, guaranteed)
		}
	}
	return true
}

// drawNode returns pods that have been resized a few times, and are settled.
func drawNode(t *rapid.T) (machine, []*pod) {
	m := drawMachine(t)
	pods := make([]*pod, rapid.IntRange(1, 5).Draw(t, "pods"))
	for i := range pods {
		pods[i] = drawPod(t, m, fmt.Sprint("p", i))
		for range rapid.IntRange(0, 2).Draw(t, "resizes") {
			if changeSpec(t, m, pods[i]) {
				m.resize(pods[i])
			}
		}
	}
	return m, pods
}

func TestHealthyNodeRaisesNoAlarm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, pods := drawNode(t)
		result := m.observe(pods...).verify()
		if alarms := summary(result, actuals.Warning); len(alarms) > 0 || result.State != actuals.OK {
			t.Fatalf("state %s: %q", result.State, alarms)
		}
		var want actuals.Amounts
		for _, p := range pods {
			cpu, memory := p.requests()
			want = want.Add(actuals.Amounts{CPU: actuals.Millicores(cpu), Memory: actuals.Bytes(memory)})
		}
		if totals := result.Totals; totals.Actual != want || totals.Spec != want || totals.Corrected != totals.Corrected.Max(totals.Scheduler) {
			t.Fatalf("totals %+v, want %+v asked for and held", totals, want)
		}
		if result.Coverage.Checked != result.Coverage.Running {
			t.Fatalf("coverage %+v", result.Coverage)
		}
	})
}

func TestEveryStepOfAResizeRaisesNoAlarm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, pods := drawNode(t)
		if !changeSpec(t, m, pods[0]) {
			return
		}
		for i, step := range m.resizeSteps(pods[0]) {
			result := m.observe(pods...).verify()
			if alarms := summary(result, actuals.Warning); len(alarms) > 0 || result.State != actuals.Resizing {
				t.Fatalf("before step %d the state is %s: %q", i, result.State, alarms)
			}
			step()
		}
	})
}

func TestDeferredResizeIsTheOnlyFinding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, pods := drawNode(t)
		before := m.observe(pods...).verify()
		if !changeSpec(t, m, pods[0]) {
			return
		}
		pods[0].generation++
		pods[0].observed = pods[0].generation
		pods[0].deferred = true
		result := m.observe(pods...).verify()
		if alarms := summary(result, actuals.Warning); !slices.Equal(alarms, []string{"warning ResizeDeferred p0"}) {
			t.Fatalf("findings %q", alarms)
		}
		if result.Totals.Actual != before.Totals.Actual {
			t.Fatalf("actual went from %v to %v, though nothing was allocated", before.Totals.Actual, result.Totals.Actual)
		}
	})
}

// target is a cgroup, and the values in it that cannot be told from the right ones.
type target struct {
	name    string
	reason  actuals.Reason
	files   *files
	weights []int64
	quota   int64
	// mayLag is for the cgroup of a resized pod whose finished init container may have been resized too.
	mayLag bool
}

func drawTarget(t *rapid.T, m machine, pods []*pod) target {
	p := rapid.SampledFrom(pods).Draw(t, "pod")
	c := rapid.SampledFrom(p.containers).Draw(t, "container")
	if c.kind == report.Init || oneIn(t, 3, "the pod's cgroup") {
		cpu, _ := p.limits()
		// A weight that reads back as the right shares is what kubelet may leave.
		weights := []int64{linear(p.shares())}
		if weights[0]*262142/9999+2 == p.shares() {
			weights = append(weights, weights[0]+1)
		}
		hasInit := slices.ContainsFunc(p.containers, func(c *container) bool { return c.kind == report.Init })
		return target{p.name, actuals.PodCgroupMismatch, &p.cgroup, weights, cpu, hasInit && (p.generation > 2 || (p.generation > 1 && m.noRecords))}
	}
	// Either rule may be right after an upgrade, and so may either source of shares where there is no request.
	created := m.ask(p, c, true).shares
	updated := m.ask(p, c, false).shares
	weights := []int64{linear(created), quadratic(created), linear(updated), quadratic(updated)}
	return target{p.name + "/" + c.name, actuals.KernelMismatch, &c.cgroup, weights, or(c.allocated.cpuLimit, p.level.cpuLimit), false}
}

// spoil writes one wrong value, often the smallest that counts. It returns "" for one that nothing could tell.
func spoil(t *rapid.T, m machine, at target) report.Field {
	steps := rapid.OneOf(rapid.SampledFrom([]int64{-1, 1}), rapid.Int64Range(-100, 100).Filter(func(n int64) bool { return n != 0 })).Draw(t, "steps")
	move := func(value, step, ifMax, least int64) int64 {
		switch {
		case value < 0:
			return ifMax
		case value+steps*step < least || oneIn(t, 8, "lift"):
			return -1
		default:
			return value + steps*step
		}
	}
	switch rapid.IntRange(0, 2).Draw(t, "file") {
	case 0:
		if at.files.weight = min(max(at.files.weight+steps, 1), 10_000); !slices.Contains(at.weights, at.files.weight) {
			return report.CPURequest
		}
	case 1:
		at.files.memory = move(at.files.memory, m.pageSize, 64*mi, m.pageSize)
		return report.MemoryLimit
	default:
		at.files.quota = move(at.files.quota, m.period/100+1, m.period*7/10, 1000)
		exact := at.quota * m.period / 1000
		right := []int64{exact, max(exact, 1000), m.written(max(exact, 1000), true)}
		if !slices.Contains(right, at.files.quota) && (at.files.quota > 0 || !m.noRecords) {
			return report.CPULimit
		}
	}
	return ""
}

func TestAnyOneWrongValueIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, pods := drawNode(t)
		at := drawTarget(t, m, pods)
		before := *at.files
		field := spoil(t, m, at)
		if field == "" || at.mayLag {
			return
		}
		result := m.observe(pods...).verify()
		found := wrongValues(result)
		want := fmt.Sprint(" ", at.reason, " ", at.name, " ", field)
		if len(found) != 1 || !strings.Contains(found[0], want) {
			t.Fatalf("%+v became %+v; found %q, want only %q", before, *at.files, found, want)
		}
		if severity := harmOf(m, at, before, field); severity != "" && !strings.HasPrefix(found[0], string(severity)) {
			t.Fatalf("%+v became %+v; found %q, want it %s", before, *at.files, found, severity)
		}
	})
}

// wrongValues has a line for each finding that is above info, or is a mismatch.
func wrongValues(result *report.Report) []string {
	return slices.DeleteFunc(summary(result, actuals.Info), func(line string) bool {
		return strings.HasPrefix(line, "info") && !strings.Contains(line, "Mismatch")
	})
}

// harmOf returns the severity of a wrong value. It is "" for one so near the edge of a hair that rounding decides.
func harmOf(m machine, at target, before files, field report.Field) actuals.Severity {
	right, wrong, hair := before.memory, at.files.memory, int64(mi)
	switch field {
	case report.CPURequest:
		if off := at.files.weight - before.weight; off*off > 4 || before.weight < 10 {
			return actuals.Warning
		}
		return ""
	case report.CPULimit:
		right, wrong, hair = or(at.quota*m.period/1000, -1), at.files.quota, m.period/100
	}
	hair = min(hair, right/100)
	off := max(right-wrong, wrong-right)
	switch {
	case right > 0 && wrong > 0 && off < hair/2:
		return actuals.Info
	case right > 0 && wrong > 0 && off <= 2*hair+m.pageSize:
		return ""
	case wrong >= 0 && (right < 0 || wrong < right):
		return actuals.Critical
	default:
		return actuals.Warning
	}
}

func TestTheFirstLayerThatDisagreesIsNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, pods := drawNode(t)
		m.noRecords = false
		c := pods[0].containers[len(pods[0].containers)-1]
		wrong := c.record
		wrong.memory += m.pageSize * rapid.Int64Range(1, 1000).Draw(t, "pages")
		want := actuals.StatusMismatch
		switch rapid.IntRange(0, 2).Draw(t, "layer") {
		case 0:
			c.record = wrong
		case 1:
			c.reported.memoryLimit = wrong.memory
		default:
			m.apply(c, wrong)
			want = actuals.RuntimeMismatch
		}
		alarms := wrongValues(m.observe(pods...).verify())
		if len(alarms) != 1 || !strings.Contains(alarms[0], fmt.Sprintf("%s p0/%s memory.limit", want, c.name)) {
			t.Fatalf("found %q, want only %s", alarms, want)
		}
	})
}
