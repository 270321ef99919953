package integration

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// Each benchmark makes one measurement, and so is run with -benchtime=1x. docs/reference.md has the results.

var span = flag.Duration("span", 10*time.Minute, "how long the benchmarks of CPU and of requests measure")

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func percentile(samples []time.Duration, p int) float64 {
	return milliseconds(slices.Sorted(slices.Values(samples))[(len(samples)*p+99)/100-1])
}

// measured is an agent on a full node. Those that mostly wait are measured side by side.
type measured struct {
	*fullNode
	name  string
	agent *process.Daemon
}

func startMeasured(b *testing.B, name string, args ...string) measured {
	n := newFullNode(b, fakenode.FullNode)
	return measured{fullNode: n, name: name, agent: n.startAsShipped(args...)}
}

// startDrifting is startMeasured for a node with a mismatch on every pod.
func startDrifting(b *testing.B) measured {
	m := startMeasured(b, "mismatch")
	m.setWrongMemory(m.pods...)
	m.awaitState(actuals.Drift)
	return m
}

// reportUsage reports the CPU that each agent uses while a function runs, and its writes to the API.
func reportUsage(b *testing.B, agents []measured, while func()) {
	if len(agents) == 0 {
		while()
		return
	}
	m := agents[0]
	writesBefore := m.writes()
	b.ReportMetric(m.agent.PID().Millicores(func() { reportUsage(b, agents[1:], while) }), m.name+"-millicores")
	b.ReportMetric(float64(m.writes()-writesBefore), m.name+"-writes")
	b.ReportMetric(m.agent.PID().MiB("VmRSS"), m.name+"-MiB")
}

// calmAfter outlasts the two minutes in which changes to the Node are gathered, and the paced Events of a fault on every pod.
const calmAfter = 210 * time.Second

func eachSecond(period time.Duration, do func()) {
	ticks := time.Tick(time.Second)
	for end := time.Now().Add(period); time.Now().Before(end); <-ticks {
		do()
	}
}

// BenchmarkIdle's span takes in two passes over all pods, and one new reading of each runtime record.
func BenchmarkIdle(b *testing.B) {
	writers := filepath.Join(b.TempDir(), "writers.yaml")
	if err := os.WriteFile(writers, []byte("[{name: tuner, fields: [memory.limit]}]"), 0o600); err != nil {
		b.Fatal(err)
	}
	healthy := startMeasured(b, "healthy")
	drifting := startDrifting(b)
	known := startMeasured(b, "known-writer", "--known-writers", writers)
	known.setWrongMemory(known.pods...)
	shrunk := startMeasured(b, "shrunk")
	for _, pod := range shrunk.pods {
		_, err := shrunk.node.Resize(b.Context(), pod, "50m/500m 32Mi/128Mi")
		shrunk.must(err)
	}
	time.Sleep(calmAfter)
	drifting.awaitOnEveryPod(actuals.KernelMismatch)
	known.awaitOnEveryPod(actuals.KernelMismatch)
	known.awaitState(actuals.OK)
	shrunk.awaitOnEveryPod(actuals.Shrunk)
	reportUsage(b, []measured{healthy, drifting, known, shrunk}, func() { time.Sleep(*span) })
}

// BenchmarkLabels changes a label of one pod each second.
func BenchmarkLabels(b *testing.B) {
	healthy := startMeasured(b, "healthy")
	drifting := startDrifting(b)
	time.Sleep(calmAfter)
	reportUsage(b, []measured{healthy, drifting}, func() {
		eachSecond(*span, func() {
			healthy.relabel()
			drifting.relabel()
		})
	})
}

// BenchmarkNodeWrites has a mismatch on every pod, and replaces one more such pod every 10 s, as a CronJob would.
func BenchmarkNodeWrites(b *testing.B) {
	m := startDrifting(b)
	m.awaitOnEveryPod(actuals.KernelMismatch)
	before := len(m.proxy.seen("PATCH /api/v1/nodes"))
	start := time.Now()
	for i := 0; time.Since(start) < *span; i++ {
		job, err := m.node.Run(b.Context(), fakenode.TypicalPod(m.node.Name, fmt.Sprint("job-", i), i))
		m.must(err)
		m.setWrongMemory(job)
		time.Sleep(7 * time.Second)
		m.must(m.node.Remove(b.Context(), job))
		time.Sleep(3 * time.Second)
	}
	b.ReportMetric(float64(len(m.proxy.seen("PATCH /api/v1/nodes"))-before), "writes")
	b.ReportMetric(time.Since(start).Seconds(), "seconds")
}

// BenchmarkFailingReads has six suspects and a pod update each second, while the watches work and every other read fails.
func BenchmarkFailingReads(b *testing.B) {
	const backingOff = 2 * time.Minute
	statuses := []int{http.StatusTooManyRequests, http.StatusInternalServerError}
	var agents []measured
	for _, status := range statuses {
		agents = append(agents, startMeasured(b, fmt.Sprint(status)))
	}
	reads := make([]atomic.Int64, len(agents))
	for i, m := range agents {
		m.proxy.set(func(request *http.Request) int {
			if request.Method != http.MethodGet || request.URL.Query().Has("watch") {
				return 0
			}
			reads[i].Add(1)
			return statuses[i]
		})
		m.setWrongMemory(m.pods[:6]...)
	}
	updatePods := func() {
		for _, m := range agents {
			m.relabel()
		}
	}
	eachSecond(backingOff, updatePods)
	for i, m := range agents {
		b.ReportMetric(float64(reads[i].Swap(0)), m.name+"-reads-in-2-minutes")
	}
	reportUsage(b, agents, func() { eachSecond(*span, updatePods) })
	for i, m := range agents {
		b.ReportMetric(float64(reads[i].Load())/span.Minutes(), m.name+"-later-reads/minute")
		m.proxy.set(nil)
		m.awaitState(actuals.Drift)
	}
}

func BenchmarkChurn(b *testing.B) {
	n := newFullNode(b, fakenode.FullNode)
	agent := n.startAsShipped()
	b.ReportMetric(agent.PID().Millicores(func() { n.churn(*span) }), "millicores")
	for field, unit := range map[string]string{"VmRSS": "resident-MiB", "VmHWM": "peak-MiB", "RssAnon": "anonymous-MiB"} {
		b.ReportMetric(agent.PID().MiB(field), unit)
	}
	if strings.Contains(agent.Log(), "WARN") {
		b.Error("a false alarm")
	}
}

// BenchmarkScale takes turns between a full node and one with ten times the pods, so that both meet the same noise.
func BenchmarkScale(b *testing.B) {
	const changes, rounds = 200, 30
	nodes := []*fullNode{newFullNode(b, fakenode.FullNode), newFullNode(b, 10*fakenode.FullNode)}
	report := func(what string, small, large time.Duration) {
		b.ReportMetric(milliseconds(small), what+"-110-ms")
		b.ReportMetric(milliseconds(large), what+"-1100-ms")
		b.ReportMetric(float64(large)/float64(small), what+"-ratio")
	}

	var cpu, passes [2][]time.Duration
	small := nodes[0].startAsShipped()
	large := nodes[1].startAsShipped()
	time.Sleep(5 * time.Second)
	for range changes {
		for i, agent := range []*process.Daemon{small, large} {
			before := agent.PID().CPUTime()
			nodes[i].resize(nodes[i].random.IntN(len(nodes[i].pods)))
			time.Sleep(300 * time.Millisecond)
			cpu[i] = append(cpu[i], agent.PID().CPUTime()-before)
		}
	}
	report("change-cpu", mean(cpu[0]), mean(cpu[1]))

	for i, agent := range []*process.Daemon{small, large} {
		agent.Signal(syscall.SIGTERM)
		nodes[i].startAsShipped("--interval=2s", "--resync=2s")
	}
	// Each total is the time and the count of passes so far. The first passes also ask for every record.
	total := func(n *fullNode) (seconds, count float64) {
		return n.metric(`actuary_pass_duration_seconds_sum{pods="all"}`), n.metric(`actuary_pass_duration_seconds_count{pods="all"}`)
	}
	time.Sleep(5 * time.Second)
	for range rounds {
		for i, n := range nodes {
			secondsBefore, countBefore := total(n)
			time.Sleep(2500 * time.Millisecond)
			if seconds, count := total(n); count > countBefore {
				passes[i] = append(passes[i], time.Duration((seconds-secondsBefore)/(count-countBefore)*float64(time.Second)))
			}
		}
	}
	report("full-pass", mean(passes[0]), mean(passes[1]))
}

func mean(samples []time.Duration) (sum time.Duration) {
	for _, sample := range samples {
		sum += sample
	}
	return sum / time.Duration(len(samples))
}

func BenchmarkSnapshot(b *testing.B) {
	n := newFullNode(b, fakenode.FullNode)
	file := filepath.Join(b.TempDir(), "node.tar.gz")
	n.expect(0, "recorded 111 pods", "snapshot", "--host-root", n.node.Root, "-f", file)
	var samples []time.Duration
	for range 50 {
		start := time.Now()
		n.must(exec.CommandContext(b.Context(), program, "verify", "--snapshot", file).Run())
		samples = append(samples, time.Since(start))
	}
	b.ReportMetric(percentile(samples, 50), "p50-ms")
}
