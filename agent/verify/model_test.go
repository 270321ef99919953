package verify_test

import (
	"fmt"
	"slices"
	"time"

	ocicgroups "github.com/opencontainers/cgroups"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file models what kubelet, a runtime and the kernel do. It shares no arithmetic with the product.

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

const mi = 1 << 20

// size is in millicores and bytes. Zero is not set.
type size struct{ cpuRequest, cpuLimit, memoryRequest, memoryLimit int64 }

// machine is how a node is set up.
type machine struct {
	driver cgroup.Driver
	// quadratic and roundsQuota describe the OCI runtime, and roundsPodQuota kubelet's libcontainer.
	quadratic, roundsQuota, roundsPodQuota bool
	crun, quotaOff, staticCPU, noRecords   bool
	period, pageSize                       int64
}

func usualMachine() machine {
	return machine{driver: cgroup.Systemd, quadratic: true, roundsQuota: true, roundsPodQuota: true, period: 100_000, pageSize: 4096}
}

// files is the three settings of a cgroup. A limit of -1 is max.
type files struct{ weight, quota, memory int64 }

// ask is what kubelet sends to the runtime.
type ask struct{ shares, quota, period, memory int64 }

type container struct {
	name string
	kind report.Kind
	// spec is asked for, allocated is admitted, and reported is in status.
	spec, allocated, reported size
	created, record           ask
	cgroup                    files
}

type pod struct {
	name                  string
	containers            []*container
	level, allocatedLevel size
	overhead              size
	generation, observed  int64
	inProgress, deferred  bool
	cgroup                files
}

func sharesOf(milli int64) int64 { return min(max(milli*1024/1000, 2), 262144) }

func linear(shares int64) int64 { return 1 + (shares-2)*9999/262142 }

func quadratic(shares int64) int64 {
	return int64(ocicgroups.ConvertCPUSharesToCgroupV2Value(uint64(shares)))
}

func (m machine) weight(shares int64) int64 {
	if m.quadratic {
		return quadratic(shares)
	}
	return linear(shares)
}

func (m machine) quota(milli int64) int64 {
	if milli == 0 || m.quotaOff {
		return 0
	}
	return max(milli*m.period/1000, 1000)
}

// written returns what ends up in cpu.max.
func (m machine) written(quota int64, rounds bool) int64 {
	if quota <= 0 {
		return -1
	}
	if perSecond := quota * 1_000_000 / m.period; rounds && m.driver == cgroup.Systemd && perSecond%10_000 != 0 {
		return (perSecond/10_000 + 1) * 10_000 * m.period / 1_000_000
	}
	return quota
}

func (m machine) pages(bytes int64) int64 {
	if bytes == 0 {
		return -1
	}
	return bytes - bytes%m.pageSize
}

func (p *pod) isGuaranteed() bool {
	return p.level == size{} && !slices.ContainsFunc(p.containers, func(c *container) bool {
		s := c.spec
		return s.cpuLimit == 0 || s.memoryLimit == 0 || s.cpuRequest != s.cpuLimit || s.memoryRequest != s.memoryLimit
	})
}

func (p *pod) isBestEffort() bool {
	return p.level == size{} && !slices.ContainsFunc(p.containers, func(c *container) bool { return c.spec != size{} })
}

func (m machine) isExclusive(p *pod, c *container) bool {
	return m.staticCPU && p.isGuaranteed() && c.allocated.cpuRequest%1000 == 0
}

func or(own, inherited int64) int64 {
	if own == 0 {
		return inherited
	}
	return own
}

func (m machine) ask(p *pod, c *container, creating bool) ask {
	cpuLimit := or(c.allocated.cpuLimit, p.allocatedLevel.cpuLimit)
	asked := ask{sharesOf(c.allocated.cpuRequest), m.quota(cpuLimit), m.period, or(c.allocated.memoryLimit, p.allocatedLevel.memoryLimit)}
	if creating && c.allocated.cpuRequest == 0 {
		asked.shares = sharesOf(cpuLimit)
	}
	switch {
	case m.quotaOff:
		asked.period = 0
	case m.isExclusive(p, c):
		asked.quota = -1
	}
	return asked
}

func (m machine) apply(c *container, asked ask) {
	c.record = asked
	c.cgroup = files{m.weight(asked.shares), m.written(asked.quota, m.roundsQuota && !m.crun), m.pages(asked.memory)}
}

// sum is the larger of all that run together, and each init container with the sidecars before it.
func (p *pod) sum(of func(size) int64, needsAll bool) int64 {
	var sidecars, apps, peak int64
	for _, c := range p.containers {
		value := of(c.allocated)
		switch {
		case value == 0 && needsAll && of(p.allocatedLevel) == 0:
			return 0
		case c.kind == report.Sidecar:
			sidecars += value
		case c.kind == report.Init:
			peak = max(peak, sidecars+value)
		default:
			apps += value
		}
	}
	return or(of(p.allocatedLevel), max(peak, sidecars+apps))
}

func (p *pod) requests() (cpu, memory int64) {
	return p.sum(func(s size) int64 { return s.cpuRequest }, false) + p.overhead.cpuRequest,
		p.sum(func(s size) int64 { return s.memoryRequest }, false) + p.overhead.memoryRequest
}

func (p *pod) limits() (cpu, memory int64) {
	if cpu = p.sum(func(s size) int64 { return s.cpuLimit }, true); cpu > 0 {
		cpu += p.overhead.cpuRequest
	}
	if memory = p.sum(func(s size) int64 { return s.memoryLimit }, true); memory > 0 {
		memory += p.overhead.memoryRequest
	}
	return cpu, memory
}

func (p *pod) shares() int64 {
	if p.isBestEffort() {
		return 2
	}
	request, _ := p.requests()
	return sharesOf(request)
}

func (m machine) podFiles(p *pod) files {
	cpu, memory := p.limits()
	if slices.ContainsFunc(p.containers, func(c *container) bool { return m.isExclusive(p, c) }) {
		cpu = 0
	}
	return files{linear(p.shares()), m.written(m.quota(cpu), m.roundsPodQuota), m.pages(memory)}
}

func (p *pod) admit() {
	p.allocatedLevel = p.level
	for _, c := range p.containers {
		c.allocated = c.spec
	}
}

// report has kubelet copy the runtime's records to status.
func (m machine) report(p *pod) {
	p.observed = p.generation
	for _, c := range p.containers {
		old := c.reported
		if c.reported = c.allocated; c.kind == report.Init {
			continue
		}
		if c.reported.cpuRequest != 0 && (c.record.shares > 2 || c.reported.cpuRequest > 2) {
			c.reported.cpuRequest = (c.record.shares*1000 + 1023) / 1024
		}
		if c.allocated.cpuLimit == 0 && c.allocated.memoryLimit == 0 {
			continue
		}
		c.reported.memoryLimit = c.record.memory
		switch {
		case c.record.quota <= 0:
			c.reported.cpuLimit = or(old.cpuLimit, c.reported.cpuLimit)
		case c.record.quota*1000/m.period > 10 || c.reported.cpuLimit > 10:
			c.reported.cpuLimit = c.record.quota * 1000 / m.period
		}
	}
}

func (m machine) create(p *pod) *pod {
	p.generation = 1
	p.admit()
	p.cgroup = m.podFiles(p)
	for i, c := range p.containers {
		c.name = fmt.Sprint("c", i)
		c.created = m.ask(p, c, true)
		m.apply(c, c.created)
	}
	m.report(p)
	return p
}

// resizeSteps returns what happens after a pod's spec has changed, in order. A node can be seen between any two.
func (m machine) resizeSteps(p *pod) []func() {
	p.generation++
	p.deferred = false
	var target files
	steps := []func(){func() { p.admit(); target = m.podFiles(p) }, func() { p.inProgress = true; m.report(p) }}
	for _, memory := range []bool{true, false} {
		steps = append(steps, func() { p.writeCgroup(target, memory, true) })
		for _, c := range p.containers {
			steps = append(steps, func() { m.update(p, c, memory) })
		}
		steps = append(steps, func() { p.writeCgroup(target, memory, false) }, func() { m.report(p) })
	}
	return append(steps, func() { p.inProgress = false })
}

func (m machine) update(p *pod, c *container, memory bool) {
	asked := m.ask(p, c, false)
	created := m.ask(p, c, true)
	if c.kind == report.Init || c.record == asked || c.record == created {
		return
	}
	if memory {
		asked.quota = c.record.quota
		if c.allocated.cpuRequest != 0 {
			asked.shares = c.record.shares
		}
	}
	m.apply(c, asked)
}

// writeCgroup makes the raises, or else the cuts. kubelet knows the shares only as the weight reads back.
func (p *pod) writeCgroup(target files, memory, raising bool) {
	set := func(file *int64, value int64) {
		if value > *file == raising {
			*file = value
		}
	}
	if memory {
		set(&p.cgroup.memory, target.memory)
		return
	}
	set(&p.cgroup.quota, target.quota)
	if (p.cgroup.weight-1)*262142/9999+2 != p.shares() {
		set(&p.cgroup.weight, target.weight)
	}
}

func (m machine) resize(p *pod) {
	for _, step := range m.resizeSteps(p) {
		step()
	}
}
