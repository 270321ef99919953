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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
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
	// The chart sets these two.
	n.env = []string{"GOMAXPROCS=1", fmt.Sprint("ACTUARY_MEMORY_LIMIT=", 128*mi)}
	var err error
	n.pods, err = n.node.Fill(tb.Context(), n.node.Name, podCount)
	n.must(err)
	return n
}

// startUnprobed starts an agent with the flags that the chart gives it.
func (n *fullNode) startUnprobed(args ...string) *process.Daemon {
	shipped := []string{"--interval=10s", "--pod-conditions=resized", "--state-dir", n.TempDir()}
	return n.startAgent(n.listen(append(shipped, args...)...)...)
}

// startAsShipped also probes and scrapes the agent as often as kubelet and Prometheus do.
func (n *fullNode) startAsShipped(args ...string) *process.Daemon {
	agent := n.startUnprobed(args...)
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

// relabel changes a label of any one pod.
func (n *fullNode) relabel() {
	pod := n.pods[n.random.IntN(len(n.pods))]
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {"turn": "%d"}}}`, n.random.Uint32())
	_, err := plane.Client.CoreV1().Pods(pod.Namespace).Patch(n.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	n.must(err)
}

// setWrongMemory gives pods a memory.max that is too low.
func (n *fullNode) setWrongMemory(pods ...*corev1.Pod) {
	for _, pod := range pods {
		n.must(n.node.SetMemory(pod, 32*mi))
	}
}

// awaitOnEveryPod waits until the annotation has one finding of a reason for each pod.
func (n *fullNode) awaitOnEveryPod(reason actuals.Reason) {
	n.Helper()
	n.await(fmt.Sprint(reason, " on every pod"), func(context.Context) error {
		published, err := actuals.Read(n.object(), time.Now())
		if err == nil && published.Counts[reason] != fakenode.FullNode {
			return fmt.Errorf("the counts are %v", published.Counts)
		}
		return err
	})
}

// writes counts the agent's requests that change something.
func (n *fullNode) writes() int { return len(n.proxy.seen("")) - len(n.proxy.seen("GET")) }

// churn changes a pod each second: a third are replaced, and the rest resized.
func (n *fullNode) churn(period time.Duration) {
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(time.Second) {
		slot := n.random.IntN(len(n.pods))
		if n.random.IntN(3) > 0 {
			n.resize(slot)
			continue
		}
		// A real pod is marked for deletion before its cgroup goes. Without the mark, a slow API server leaves a true fault in sight.
		n.must(plane.Client.CoreV1().Pods(n.node.Name).Delete(n.Context(), n.pods[slot].Name, metav1.DeleteOptions{}))
		n.must(n.node.Remove(n.Context(), n.pods[slot]))
		n.made++
		var err error
		n.pods[slot], err = n.node.Run(n.Context(), fakenode.TypicalPod(n.node.Name, fmt.Sprint("new-", n.made), slot))
		n.must(err)
	}
}
