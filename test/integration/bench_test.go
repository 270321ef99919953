package integration

import (
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// Each benchmark makes one measurement, and so is run with -benchtime=1x. docs/performance.md has the results.

var span = flag.Duration("span", 10*time.Minute, "how long BenchmarkIdle and BenchmarkChurn measure")

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func percentile(samples []time.Duration, p int) float64 {
	return milliseconds(slices.Sorted(slices.Values(samples))[(len(samples)*p+99)/100-1])
}

// BenchmarkIdle's span takes in two passes over all pods, and one new reading of each runtime record.
func BenchmarkIdle(b *testing.B) {
	n := newFullNode(b, fakenode.FullNode)
	agent := n.startAsShipped()
	time.Sleep(30 * time.Second)
	before := len(n.proxy.seen("")) - len(n.proxy.seen("GET"))
	b.ReportMetric(agent.PID().Millicores(func() { time.Sleep(*span) }), "millicores")
	b.ReportMetric(float64(len(n.proxy.seen(""))-len(n.proxy.seen("GET"))-before), "writes")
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

// BenchmarkLatency times a wrong value from its write to the event on a watch of the Node. Only a burst of three
// writes may go at once, so each agent gets two faults after its first write.
func BenchmarkLatency(b *testing.B) {
	const agents = 100
	n := newFullNode(b, fakenode.FullNode)
	time.Sleep(time.Minute)
	watch, err := plane.Client.CoreV1().Nodes().Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + n.node.Name})
	n.must(err)
	defer watch.Stop()
	awaitMismatches := func(count int) {
		for deadline := time.After(patience); ; {
			select {
			case <-deadline:
				b.Fatalf("the annotation never had %d mismatches", count)
			case event := <-watch.ResultChan():
				node, _ := event.Object.(*corev1.Node)
				if published, err := actuals.Read(node, time.Now()); err == nil && published.Counts[actuals.KernelMismatch] == count {
					return
				}
			}
		}
	}
	var samples []time.Duration
	for range agents {
		agent := n.startAgent("--interval=10s", "--events=false")
		awaitMismatches(0)
		slots := n.random.Perm(len(n.pods))[:2]
		for i, slot := range slots {
			time.Sleep(time.Duration(n.random.IntN(500)) * time.Millisecond)
			start := time.Now()
			n.must(n.node.SetMemory(n.pods[slot], 32*mi))
			awaitMismatches(i + 1)
			samples = append(samples, time.Since(start))
		}
		agent.Signal(syscall.SIGTERM)
		for _, slot := range slots {
			_, err := n.node.Actuate(b.Context(), n.pods[slot])
			n.must(err)
		}
	}
	b.ReportMetric(percentile(samples, 50), "p50-ms")
	b.ReportMetric(percentile(samples, 99), "p99-ms")
	b.ReportMetric(percentile(samples, 100), "max-ms")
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
	small, large := nodes[0].startAsShipped(), nodes[1].startAsShipped()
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
