package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// fullNode is a world with many typical pods, for what is measured.
type fullNode struct {
	*world
	pods   []*corev1.Pod
	random *rand.Rand
	made   int
}

func newFullNode(tb testing.TB, podCount int) *fullNode {
	tb.Helper()
	n := &fullNode{world: newSerialWorld(tb), random: rand.New(rand.NewPCG(1, 0))}
	var err error
	n.pods, err = n.node.Fill(tb.Context(), n.node.Name, podCount)
	n.must(err)
	return n
}

// startAsShipped starts an agent as the chart would, and probes and scrapes it as often as kubelet and Prometheus do.
func (n *fullNode) startAsShipped(args ...string) *process.Daemon {
	agent := n.startAgent(n.listen(append([]string{"--interval=10s", "--state-dir", n.TempDir()}, args...)...)...)
	n.awaitPage("/readyz", "200 ok")
	ctx, cancel := context.WithCancel(n.Context())
	var probes sync.WaitGroup
	for path, every := range map[string]time.Duration{"/readyz": 10 * time.Second, "/healthz": time.Minute, "/metrics": time.Minute} {
		probes.Go(func() {
			for tick := time.Tick(every); ; n.get(path, metricsToken) {
				select {
				case <-ctx.Done():
					return
				case <-tick:
				}
			}
		})
	}
	n.Cleanup(func() { cancel(); probes.Wait() })
	return agent
}

// metric returns the value of a series.
func (n *fullNode) metric(series string) (value float64) {
	n.Helper()
	_, rest, _ := strings.Cut(n.awaitPage("/metrics", "\n"+series+" "), "\n"+series+" ")
	_, err := fmt.Sscan(rest, &value)
	n.must(err)
	return value
}

func (n *fullNode) resize(slot int) {
	size := fixture.Size(fmt.Sprintf("%dm/%dm 64Mi/%dMi", 50+n.random.IntN(200), 300+n.random.IntN(700), 128+n.random.IntN(512)))
	var err error
	n.pods[slot], err = n.node.Resize(n.Context(), n.pods[slot], size)
	n.must(err)
}

// churn changes a pod each second: a third are replaced, and the rest resized.
func (n *fullNode) churn(period time.Duration) {
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(time.Second) {
		slot := n.random.IntN(len(n.pods))
		if n.random.IntN(3) > 0 {
			n.resize(slot)
			continue
		}
		n.must(n.node.Remove(n.Context(), n.pods[slot]))
		n.made++
		var err error
		n.pods[slot], err = n.node.Run(n.Context(), fakenode.TypicalPod(n.node.Name, fmt.Sprint("new-", n.made), slot))
		n.must(err)
	}
}
